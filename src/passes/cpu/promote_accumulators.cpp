#include "passes/cpu/promote_accumulators.h"

#include <algorithm>

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "ir/written_buffers.h"
#include "passes/common/trip_count.h"
#include "support/lists.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

/// Each candidate is compared with every access, so long bodies are left alone.
constexpr std::size_t kLongestBody = 512;

bool same_element(const Op& first, const Op& second) {
  return first.buffer() == second.buffer() && std::ranges::equal(first.indices(), second.indices());
}

bool is_plain_access(const Op& op) {
  return (op.is(Load) || op.is(Store)) && is_true(op.mask()) && !op.value()->type.is_vector();
}

/// Whether the loop touches the memory of `load` only at that element, and always stores to it.
bool accumulates(const Function& function, const Op& loop, const Op& load) {
  const Region& body = loop.body();
  const auto varies = [&](const Value* index) { return is_defined_in(index, body); };
  if (!load.is(Load) || !is_plain_access(load) || std::ranges::any_of(load.indices(), varies)) {
    return false;
  }
  const auto may_touch = [&](const Op& op) {
    return op.has(kReads | kWrites) && may_share_memory(function, op.buffer(), load.buffer());
  };
  const Op* first = nullptr;
  bool is_stored = false;
  for (const Op* op : body.ops) {
    if (!contains(*op, may_touch)) continue;
    if (!is_plain_access(*op) || !same_element(*op, load)) return false;
    if (first == nullptr) first = op;
    is_stored |= op->is(Store);
  }
  return first == &load && is_stored;
}

/// The first load of each element that the loop accumulates in.
std::vector<const Op*> find_accumulators(const Function& function, const Op& loop) {
  if (!loop.is(For) || loop.loop_kind() != LoopKind::Sequential ||
      loop.body().ops.size() > kLongestBody) {
    return {};
  }
  std::vector<const Op*> loads;
  for (const Op* op : loop.body().ops) {
    if (accumulates(function, loop, *op)) loads.push_back(op);
  }
  // Another thread may look after a barrier or an atomic, and a return would lose the last store.
  if (!loads.empty() && contains(loop, having(kEffect | kAtomic | kSimdWide))) return {};
  return loads;
}

class Promoter : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Op& op) override {
    const std::vector<const Op*> loads = find_accumulators(build.function, op);
    if (loads.empty()) return copy(op);
    // A loop of no iterations touches nothing, so its index may be out of bounds.
    Value* trips = trip_count(build, lookup(op.start()), lookup(op.stop()), lookup(op.step()));
    const auto promoted = [&] { return promote(op, loads); };
    const auto skipped = [&] { return lookup(op.initial()); };
    bind(op.results, build.branch(build.less(build.integer(0), trips), promoted, skipped));
  }

  Values promote(const Op& loop, const std::vector<const Op*>& loads) {
    Values initial = lookup(loop.initial());
    for (const Op* load : loads) {
      build.location = load->location;
      // Its value for a false mask is never used, and may come from within the loop.
      Values operands = load->operands;
      operands[2] = build.zero(load->result()->type);
      copy(*load, lookup(operands));
      initial.push_back(lookup(load->result()));
    }
    std::vector<const Op*> stores(loads.size());
    const auto body = [&](Value* index, const Values& carried) {
      const Region& old = loop.body();
      bind(old.arguments[0], index);
      bind(old.carried(), std::span(carried).first(loop.results.size()));
      Values elements(carried.end() - std::ssize(loads), carried.end());
      for (const Op* op : old.ops) rewrite_in_body(*op, loads, elements, stores);
      return chained(lookup(old.yields), elements);
    };
    build.location = loop.location;
    Values results = build.for_loop(lookup(loop.start()), lookup(loop.stop()), lookup(loop.step()),
                                    initial, body);
    for (std::size_t at = 0; at < stores.size(); ++at) {
      Values operands = lookup(stores[at]->operands);
      operands[2] = results[loop.results.size() + at];
      build.location = stores[at]->location;
      copy(*stores[at], operands);
    }
    results.resize(loop.results.size());
    return results;
  }

  void rewrite_in_body(const Op& op, const std::vector<const Op*>& loads, Values& elements,
                       std::vector<const Op*>& stores) {
    build.location = op.location;
    const auto found = std::ranges::find_if(
        loads, [&](const Op* load) { return is_plain_access(op) && same_element(op, *load); });
    if (found == loads.end()) return rewrite(op);
    const auto at = found - loads.begin();
    if (op.is(Load)) return bind(op.result(), elements[at]);
    elements[at] = lookup(op.value());
    stores[at] = &op;
  }
};

}  // namespace

void promote_accumulators(Function& function) {
  const auto has_any = [&](const Op& op) { return !find_accumulators(function, op).empty(); };
  if (!contains(*function.body, has_any)) return;
  ir::Simplifier builder(function);
  Promoter(builder).run();
}

}  // namespace lanewise::passes::cpu
