#include "front/scalar_values.h"

#include <algorithm>

namespace lanewise::front {

using namespace ir;
using enum Opcode;

ScalarValues::ScalarValues(const Function& function)
    : origins_(function.value_count()), edges_(function.value_count()) {
  connect(*function.body, 0);
  while (!pending_.empty()) {
    const Value* source = pending_.back();
    pending_.pop_back();
    for (const Edge& edge : edges_[source->id]) {
      Origin origin = origins_[source->id];
      if (origin.depth >= edge.ended_depth) origin.depth = kNoLoop;
      merge(edge.into, edge.only_chooses ? Origin{.is_chosen = origin != Origin{}} : origin);
    }
  }
}

bool ScalarValues::is_scalar(const Value* value) const {
  return origins_[value->id] == Origin{};
}

bool ScalarValues::is_made_of_scalars(const Value* value) const {
  return origins_[value->id].depth == kNoLoop;
}

void ScalarValues::add_edge(const Value* source, const Edge& edge) {
  if (!source->is_constant) edges_[source->id].push_back(edge);
}

void ScalarValues::merge(const Value* value, Origin origin) {
  Origin& known = origins_[value->id];
  const Origin merged{std::min(known.depth, origin.depth), known.is_chosen || origin.is_chosen};
  if (merged == known) return;
  known = merged;
  pending_.push_back(value);
}

void ScalarValues::connect(const Region& region, int depth) {
  for (const Op* op : region.ops) {
    for (const Region* inner : op->regions) connect(*inner, depth + (op->is_loop() ? 1 : 0));
    if (op->is_loop()) {
      connect_loop(*op, depth + 1);
      continue;
    }
    const bool chooses = op->is(If) || op->is(Select);
    const bool varies =
        !op->is(If) && op->form() != Form::Array &&
        (!op->has(kPure) || op->has(kPerThread) || op->is(ProgramId) || op->is(Iota));
    for (std::size_t at = 0; at < op->results.size(); ++at) {
      const Value* result = op->results[at];
      if (varies) merge(result, {.depth = 0});
      for (std::size_t operand = 0; operand < op->operands.size(); ++operand) {
        add_edge(op->operands[operand], {result, chooses && operand == 0, kNoLoop});
      }
      for (const Region* side : op->regions) add_edge(side->yields[at], {result, false, kNoLoop});
    }
  }
}

void ScalarValues::connect_loop(const Op& loop, int depth) {
  const Values controls =
      loop.is(For) ? Values{loop.start(), loop.stop(), loop.step()} : loop.regions[0]->yields;
  if (loop.is(For)) {
    const Value* index = loop.body().arguments[0];
    merge(index, {.depth = depth});
    for (const Value* bound : controls) add_edge(bound, {index, false, kNoLoop});
  }
  for (std::size_t at = 0; at < loop.results.size(); ++at) {
    const Value* result = loop.results[at];
    for (const Value* control : controls) add_edge(control, {result, true, depth});
    for (const Region* region : loop.regions) {
      const Value* carried = region->carried()[at];
      if (is_integer(carried->type.scalar)) merge(carried, {.depth = depth});
      add_edge(loop.initial()[at], {carried, false, kNoLoop});
      add_edge(loop.body().yields[at], {carried, false, kNoLoop});
      add_edge(carried, {result, false, depth});
    }
  }
}

}  // namespace lanewise::front
