#include "emit/llvm/control.h"

#include <algorithm>
#include <limits>
#include <span>

#include "ir/constant.h"

namespace lanewise::llvm {
namespace {

using enum ir::Opcode;
using Operands = std::vector<Operand>;

/// The values that one block hands to the next.
struct Edge {
  Label from;
  Operands values;
};

Edge edge(Writer& out, std::span<ir::Value* const> values) {
  Edge leaving{out.current_block(), {}};
  for (const ir::Value* value : values) leaving.values.push_back(out.operand(value));
  return leaving;
}

Operands name_all(Writer& out, std::span<ir::Value* const> values) {
  Operands names;
  for (const ir::Value* value : values) {
    names.push_back(out.fresh(type_of(value->type)));
    out.bind(value, names.back());
  }
  return names;
}

std::string phis(const Operands& names, const Edge& first, const Edge& second) {
  std::string text;
  for (std::size_t index = 0; index < names.size(); ++index) {
    text += concat("  ", names[index].name, " = phi ", names[index].type, " [",
                   first.values[index].name, ", ", first.from, "], [", second.values[index].name,
                   ", ", second.from, "]\n");
  }
  return text;
}

void join(Writer& out, const ir::Op& op, Label after, const Edge& first, const Edge& second) {
  out.start_block(after);
  out.insert(out.place(), phis(name_all(out, op.results), first, second));
}

bool is_cold(const ir::Region& region) {
  return std::ranges::any_of(region.ops, [](const ir::Op* op) { return op->is(Fail); });
}

void emit_if(Writer& out, const ir::Op& op, const EmitRegion& emit_region) {
  const Label if_true = out.new_label();
  const Label if_false = out.new_label();
  const Label after = out.new_label();
  Expect expect = Expect::Either;
  if (is_cold(*op.regions[0])) expect = Expect::False;
  if (is_cold(*op.regions[1])) expect = Expect::True;
  out.branch(out.operand(op.operands[0]), if_true, if_false, expect);
  const auto emit_branch = [&](Label label, const ir::Region& region) {
    out.start_block(label);
    emit_region(region);
    out.jump(after);
    return edge(out, region.yields);
  };
  const Edge first = emit_branch(if_true, *op.regions[0]);
  const Edge second = emit_branch(if_false, *op.regions[1]);
  join(out, op, after, first, second);
}

/// Whether the step is a constant that cannot carry the index around the end of its type.
bool never_wraps(const ir::Op& loop) {
  using Limits = std::numeric_limits<std::int64_t>;
  const auto step = ir::constant_integer(loop.step());
  const auto stop = ir::constant_integer(loop.stop());
  if (step == 1 || step == -1) return true;
  if (!step || !stop || step == 0) return false;
  return *step > 0 ? *stop <= Limits::max() - *step : *stop >= Limits::min() - *step;
}

/// How a loop tells whether it runs, and whether it runs again. One whose index might wrap counts
/// down the unsigned distance that is left.
struct Bounds {
  Operand entered;
  std::string_view before_stop;  ///< The comparison, for an index that never wraps.
  Operand distance;
  Operand stride;
};

Bounds bounds_of(Writer& out, const ir::Op& loop) {
  const Operand start = out.operand(loop.start());
  const Operand stop = out.operand(loop.stop());
  const Operand step = out.operand(loop.step());
  if (never_wraps(loop)) {
    const std::string_view test = ir::constant_integer(loop.step()) > 0 ? "icmp slt" : "icmp sgt";
    return {.entered = out.compare(test, start, stop), .before_stop = test};
  }
  const Operand rises = out.compare("icmp sgt", step, out.int64(0));
  const Operand low = out.select(rises, start, stop);
  const Operand high = out.select(rises, stop, start);
  const Operand moves = out.compare("icmp ne", step, out.int64(0));
  return {.entered = out.binary("and", moves, out.compare("icmp slt", low, high)),
          .distance = out.binary("sub", high, low),
          .stride = out.select(rises, step, out.binary("sub", out.int64(0), step))};
}

/// The test stands at the loop's end, so that an iteration takes one branch.
void emit_for(Writer& out, const ir::Op& op, const EmitRegion& emit_region) {
  const Label head = out.new_label();
  const Label after = out.new_label();
  const Bounds bounds = bounds_of(out, op);
  const Edge skipped = edge(out, op.initial());
  out.branch(bounds.entered, head, after);

  out.start_block(head);
  const std::size_t top = out.place();
  const Operands carried = name_all(out, op.body().carried());
  const Operand index = name_all(out, std::span(op.body().arguments).first(1)).front();
  emit_region(op.body());

  const Edge repeated = edge(out, op.body().yields);
  const auto counter = [&](const Operand& name, const Operand& first, const Operand& next) {
    out.insert(top, phis({name}, {skipped.from, {first}}, {repeated.from, {next}}));
  };
  const Operand next = out.binary("add", index, out.operand(op.step()));
  counter(index, out.operand(op.start()), next);
  if (!bounds.before_stop.empty()) {
    out.branch(out.compare(bounds.before_stop, next, out.operand(op.stop())), head, after);
  } else {
    const Operand left = out.fresh(index.type);
    counter(left, bounds.distance, out.binary("sub", left, bounds.stride));
    out.branch(out.compare("icmp ugt", left, bounds.stride), head, after);
  }
  out.insert(top, phis(carried, skipped, repeated));
  join(out, op, after, skipped, repeated);
}

void emit_while(Writer& out, const ir::Op& op, const EmitRegion& emit_region) {
  const Label head = out.new_label();
  const Label body = out.new_label();
  const Label after = out.new_label();
  const Edge entered = edge(out, op.initial());
  out.jump(head);

  out.start_block(head);
  const std::size_t top = out.place();
  const Operands carried = name_all(out, op.regions[0]->arguments);
  emit_region(*op.regions[0]);
  out.branch(out.operand(op.regions[0]->yields[0]), body, after);

  out.start_block(body);
  for (std::size_t index = 0; index < carried.size(); ++index) {
    out.bind(op.body().arguments[index], carried[index]);
    out.bind(op.results[index], carried[index]);
  }
  emit_region(op.body());
  out.jump(head);
  out.insert(top, phis(carried, entered, edge(out, op.body().yields)));
  out.start_block(after);
}

}  // namespace

void emit_control(Writer& out, const ir::Op& op, const EmitRegion& emit_region) {
  if (op.is(If)) emit_if(out, op, emit_region);
  if (op.is(For)) emit_for(out, op, emit_region);
  if (op.is(While)) emit_while(out, op, emit_region);
}

}  // namespace lanewise::llvm
