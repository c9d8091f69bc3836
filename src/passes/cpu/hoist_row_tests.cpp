#include "passes/cpu/hoist_row_tests.h"

#include <algorithm>
#include <deque>

#include "analysis/work.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/cpu/ownership.h"
#include "passes/cpu/row_queue.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

class Hoister : public Rewriter {
 public:
  using Rewriter::Rewriter;

  void hoist_function() {
    const Region& old = build.begin_body();
    walk(old, [&](const Op& op) {
      if (std::optional<RowLoop> row = RowLoop::read(op))
        queues_.emplace_back(build, std::move(*row), old,
                             [this](Value* value) { return lookup(value); });
    });
    inline_region(old);
    for (RowQueue& queue : queues_) queue.drain();
  }

 private:
  /// The values of the loop's body in its first iteration, and in its last.
  struct Ends {
    const RowLoop& row;
    Bindings first;
    Bindings last;
  };

  void rewrite(const Op& op) override {
    const auto queue =
        std::ranges::find(queues_, &op, [](RowQueue& each) { return &each.row().loop; });
    if (queue == queues_.end()) return copy(op);
    build.when(build.less(lookup(op.start()), lookup(op.stop())), [&] { hoist(*queue); });
  }

  Value* word(Value* value) { return build.cast(value, Scalar::UInt64); }

  Value* evaluate(const RowLoop& row, Bindings& iteration, Value* old) {
    return recompute(build, old, iteration, [&](Value* value) {
      return is_defined_in(value, row.loop.body()) ? nullptr : lookup(value);
    });
  }

  /// The least and the greatest index in all the iterations.
  std::pair<Value*, Value*> span_of(Ends& ends, const RowLoop::Stretch& stretch) {
    Value* least = evaluate(ends.row, ends.first, stretch.base);
    Value* greatest = evaluate(ends.row, ends.last, stretch.base);
    if (ends.row.slope(stretch.base) < 0) std::swap(least, greatest);
    return {build.add(least, build.integer(stretch.low)),
            build.add(greatest, build.integer(stretch.high))};
  }

  /// Makes each look-up too, once the checks before it have passed.
  Value* passes_checks(Ends& ends) {
    Value* passes = build.boolean(true);
    for (const Op* op : ends.row.steps) {
      if (ends.row.is_look_up(*op)) {
        Value* index = evaluate(ends.row, ends.first, op->index());
        ends.first[op->result()] = ends.last[op->result()] =
            build.load(op->buffer(), index, passes);
      }
      if (!op->is(If)) continue;
      const auto& [failure, indices] = ends.row.checks.at(op);
      if (failure != nullptr)
        passes = build.bit_and(passes, build.bit_not(evaluate(ends.row, ends.first, failure)));
      for (const RowLoop::Stretch& stretch : indices) {
        const auto [least, greatest] = span_of(ends, stretch);
        Value* limit = evaluate(ends.row, ends.first, stretch.subject);
        for (Value* end : {least, greatest})
          passes = build.bit_and(passes, build.less(word(end), limit));
      }
    }
    return passes;
  }

  void hoist(RowQueue& queue) {
    const RowLoop& row = queue.row();
    const Op& loop = row.loop;
    Value* start = lookup(loop.start());
    Value* reach = word(build.sub(build.sub(lookup(loop.stop()), start), build.integer(1)));
    Value* strides = build.cast(build.apply(TruncDiv, {reach, word(loop.step())}), Scalar::Int64);
    Value* index = loop.body().arguments[0];
    Ends ends{row, {{index, start}}, {{index, build.add(start, build.mul(strides, loop.step()))}}};
    Value* is_plain = passes_checks(ends);

    Value* is_mine = owns(build, span_of(ends, row.stores[0]).first);
    Value* has_one_owner = build.boolean(true);
    for (const RowLoop::Stretch& stretch : row.stores) {
      const auto [least, greatest] = span_of(ends, stretch);
      Value* differing = word(build.apply(Xor, {least, greatest}));
      Value* is_one_run = build.less(differing, word(build.integer(1 << kOwnedRunBits)));
      Value* agrees = build.equal(owns(build, least), is_mine);
      has_one_owner = build.bit_and(has_one_owner, build.bit_and(is_one_run, agrees));
    }
    Value* owners = build.make(TaskOwners, kInt);
    for (Value* needed : {build.less(build.integer(0), owners),
                          build.less(reach, word(build.integer(RowLoop::kLongest))),
                          build.bit_or(has_one_owner, build.equal(owners, build.integer(1)))}) {
      is_plain = build.bit_and(is_plain, needed);
    }
    const auto at_first = [&](Value* old) { return evaluate(row, ends.first, old); };
    build.when(is_plain, [&] { queue.push(is_mine, at_first); }, [&] { copy(loop); });
  }

  std::deque<RowQueue> queues_;
};

}  // namespace

void hoist_row_tests(Function& function) {
  if (!contains(*function.body, analysis::asks_for_sole_owner)) return;
  Simplifier builder(function);
  Hoister(builder).hoist_function();
}

}  // namespace lanewise::passes::cpu
