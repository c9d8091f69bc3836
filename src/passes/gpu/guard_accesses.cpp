#include "passes/gpu/guard_accesses.h"

#include <map>
#include <utility>

#include "analysis/uniformity.h"
#include "ir/builder.h"
#include "ir/constant.h"

namespace lanewise::passes::gpu {
namespace {

using namespace ir;
using enum Opcode;

bool may_stop(const Function& function) {
  return contains(*function.body, [](const Op& op) {
    return op.is(Poll) || (op.is(Check) && !is_true(op.operands[0]));
  });
}

class Guard {
 public:
  Guard(Function& function, const analysis::LaunchFacts& facts, bool goes_on)
      : build_(function),
        facts_(facts),
        goes_on_(goes_on),
        drops_all_(function.bounds == BoundsMode::Off && !(goes_on && may_stop(function))) {}

  void visit(Region& region) {
    Pending pending;
    std::vector<Key> made_here;
    for (Op* op : std::exchange(region.ops, {})) {
      for (Region* inner : op->regions) visit(*inner);
      build_.region = &region;
      build_.location = op->location;
      if (op->is(CheckIndex)) {
        if (pending.access != nullptr || !pending.is_for(*op)) pending = {.check = op};
        if (drops_all_ || facts_.in_bounds(op->numbers[0])) continue;
        pending.failures.push_back(check(*op, made_here));
        continue;
      }
      if (op->is(Check) && is_true(op->operands[0])) continue;
      if (goes_on_ && op->form() == Form::Access && pending.is_for(*op)) mask(*op, pending);
      region.ops.push_back(op);
    }
    for (const Key& key : made_here) failures_.erase(key);
  }

 private:
  using Key = std::array<const Value*, 3>;

  /// The checks of one access. An atomic on a local array has become two, which share them.
  struct Pending {
    const Op* check = nullptr;
    const Op* access = nullptr;
    Values failures;

    bool is_for(const Op& op) const {
      if (check == nullptr || check->location != op.location) return false;
      return access == nullptr ||
             (op.buffer() == access->buffer() && op.index() == access->index());
    }
  };

  Value* both(Value* mask, Value* condition) {
    return is_true(mask) ? condition : build_.bit_and(mask, condition);
  }

  /// Gives whether the check fails.
  Value* check(const Op& op, std::vector<Key>& made_here) {
    Value* index = op.operands[1];
    Value* limit = op.operands[2];
    const Key key{op.operands[0], index, limit};
    Value*& fails = failures_[key];
    if (fails != nullptr) return fails;
    made_here.push_back(key);

    // As unsigned numbers, negative indices are too great.
    const bool is_narrow = facts_.range(index).fits_int32() && facts_.range(limit).fits_int32();
    const Scalar word = is_narrow ? Scalar::UInt32 : Scalar::UInt64;
    Value* position = build_.cast(index, word);
    fails = both(op.operands[0], build_.less_equal(build_.cast(limit, word), position));
    Values operands = op.operands;
    operands[0] = build_.bit_not(fails);
    build_.append(Check, operands, {}, op.numbers);
    return fails;
  }

  void mask(Op& access, Pending& pending) {
    pending.access = &access;
    for (Value* fails : pending.failures) {
      access.operands[1] = both(access.mask(), build_.bit_not(fails));
    }
  }

  Builder build_;
  const analysis::LaunchFacts& facts_;
  bool goes_on_;
  bool drops_all_;
  std::map<Key, Value*> failures_;
};

}  // namespace

void guard_accesses(Function& function, const analysis::LaunchFacts& facts, bool goes_on) {
  Guard(function, facts, goes_on).visit(*function.body);
}

void insert_polls(Function& function, const analysis::LaunchFacts& facts) {
  walk(*function.body, [&](const Op& op) {
    if (!analysis::may_be_cut_short(op) || (op.is(For) && facts.is_brief(op))) return;
    std::vector<Op*>& ops = op.body().ops;
    ops.insert(ops.begin(), function.new_op(Poll, op.location));
  });
}

}  // namespace lanewise::passes::gpu
