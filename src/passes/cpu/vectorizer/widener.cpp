#include "passes/cpu/vectorizer/widener.h"

#include <algorithm>

#include "analysis/uniformity.h"
#include "ir/constant.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

namespace {

constexpr int kDeepestTie = 4;

}  // namespace

bool Mask::is_full() const {
  return std::ranges::all_of(lanes, [](const Piece& piece) { return is_true(piece.value); });
}

Widener::Widener(Builder& builder, const Widening& widening, BundleShape shape,
                 const Interior* interior)
    : Rewriter(builder),
      bundles(builder, widening.target, shape),
      mask{bundles.uniform(builder.boolean(true))},
      widening_(widening),
      facts_(widening.facts),
      interior_(interior) {}

Bundle Widener::get(Value* old) {
  const auto found = varying_.find(old);
  return found != varying_.end() ? found->second : bundles.uniform(lookup(old));
}

Widener::Bundles Widener::get(std::span<Value* const> old) {
  Bundles values;
  for (Value* value : old) values.push_back(get(value));
  return values;
}

void Widener::set(const Value* old, Bundle bundle) {
  if (Value* same = old->type.is_matrix() ? bundle[0].value : uniform_value(bundle)) {
    varying_.erase(old);
    bind(old, same);
  } else {
    varying_[old] = std::move(bundle);
  }
}

void Widener::set(std::span<Value* const> old, const Bundles& values) {
  for (std::size_t at = 0; at < old.size(); ++at) set(old[at], values[at]);
}

Bundle Widener::evaluate_early(Value* old, const Region& region) {
  if (old->producer != nullptr && is_defined_in(old, region) && !settled_.contains(old)) {
    for (Value* operand : old->producer->operands) evaluate_early(operand, region);
    rewrite(*old->producer);
    settled_.insert(old);
  }
  return get(old);
}

void Widener::settle(const Value* old, Bundle bundle) {
  set(old, std::move(bundle));
  settled_.insert(old);
}

void Widener::widen(const Region& region) {
  // Lanes in lock step would wait for ever on a lock that one of them holds. So whatever stands
  // between two lock-step ops and holds a spin loop runs for one lane after another.
  const auto must_stay = [](const Op* op) {
    return op->form() == Form::Array || contains(*op, analysis::needs_lock_step);
  };
  const bool may_spin = widening_.uniformity.spins();
  std::span<Op* const> rest = region.ops;
  while (!rest.empty()) {
    if (const std::size_t count = scatter_together(rest); count > 0) {
      rest = rest.subspan(count);
      continue;
    }
    std::span<Op* const> run = rest.first(1);
    if (may_spin && !must_stay(rest[0]))
      run = {rest.begin(), std::ranges::find_if(rest, must_stay)};
    rest = rest.subspan(run.size());
    const auto spins = [](const Op* op) { return analysis::may_spin(*op); };
    if (may_spin && !must_stay(run[0]) && std::ranges::any_of(run, spins)) {
      run_lane_by_lane(run);
      continue;
    }
    for (const Op* op : run) {
      build.location = op->location;
      if (op->results.empty() || !settled_.contains(op->result())) rewrite(*op);
    }
  }
}

void Widener::rewrite(const Op& op) {
  if (op.is(If) && widen_if_owned(op)) return;
  if (op.is(If)) return widen_if(op);
  if (op.is(For)) return widen_for(op);
  if (op.is(While)) return widen_while(op);
  if (touches_matrices(op)) return widen_matrix_op(op);
  switch (op.form()) {
    case Form::Array: return widen_array(op);
    case Form::Access: return widen_access(op);
    case Form::Barrier: return;
    case Form::Collective: return widen_collective(op);
    case Form::Exchange: return widen_exchange(op);
    case Form::Report: return op.is(Report) ? run_lane_by_lane(std::array{&op}) : widen_check(op);
    default: break;
  }
  if (is_elementwise(op.opcode)) return widen_elementwise(op);
  ensure(op.has(kPure) &&
             std::ranges::all_of(op.operands, [&](const Value* used) { return is_uniform(used); }),
         "the vectoriser met an op that it does not know");
  copy(op);
}

/// What a test or a whole number is in the lanes where a float equals a uniform one. Null unless
/// that is uniform.
Value* Widener::on_tie(Value* old, const Op& tie, int depth) {
  const std::size_t side = is_uniform(tie.operands[0]) ? 0 : 1;
  if (old == tie.operands[1 - side] && depth > 0) old = tie.operands[side];
  if (is_uniform(old)) return lookup(old);
  const Op* op = old->producer;
  if (op == nullptr || depth == kDeepestTie || is_float(old->type.scalar) || op->is(Bitcast) ||
      !is_elementwise(op->opcode)) {
    return nullptr;
  }
  Values operands;
  for (Value* operand : op->operands) {
    operands.push_back(on_tie(operand, tie, depth + 1));
    if (operands.back() == nullptr) return nullptr;
  }
  return build.make(op->opcode, old->type, operands);
}

void Widener::widen_elementwise(const Op& op) {
  if (Value* known = interior_ != nullptr ? interior_->outcome(build.function, op) : nullptr) {
    return set(op.result(), get(known));
  }
  // A narrowing cast that loses nothing, and its way back, keep an index affine.
  const Op* inner = op.is(Cast) ? made_by(op.operands[0], Cast) : nullptr;
  if (inner != nullptr && op.result()->type == kInt && inner->operands[0]->type == kInt &&
      is_integer(inner->result()->type.scalar) &&
      is_defined_in(inner->result(), *op.result()->region) &&
      facts_.range(inner->operands[0])
          .within(analysis::Interval::of(inner->result()->type.scalar))) {
    return set(op.result(), get(inner->operands[0]));
  }
  // That is how a float is compared with an integer, without rounding either.
  const Op* tie =
      op.is(Select) && op.result()->type == kBool ? made_by(op.operands[0], Eq) : nullptr;
  if (tie != nullptr && is_float(tie->operands[0]->type.scalar) &&
      is_uniform(tie->operands[0]) != is_uniform(tie->operands[1])) {
    if (Value* tied = on_tie(op.operands[1], *tie))
      return set(op.result(),
                 blend(get(op.operands[0]), bundles.uniform(tied), get(op.operands[2])));
  }
  OperandRanges ranges{.result = facts_.range(op.result())};
  for (std::size_t at = 0; at < op.operands.size(); ++at)
    ranges.operands.at(at) = facts_.range(op.operands[at]);
  if ((op.is(Lt) || op.is(Le)) && op.operands[0]->type == kInt &&
      ranges.operands[0].high < ranges.operands[1].low) {
    return set(op.result(), bundles.uniform(build.boolean(true)));
  }
  set(op.result(), bundles.apply(op.opcode, op.result()->type.scalar, get(op.operands), ranges));
}

/// Each lane gets a column, so that lanes at one index are neighbours.
void Widener::widen_array(const Op& op) {
  private_arrays_.insert(op.result());
  const std::int64_t length = op.numbers[0] * bundles.shape.width();
  bind(op.result(), build.array(op.opcode, op.result()->type.scalar, length, op.text));
}

Mask Widener::narrowed(const Bundle& condition) {
  if (Value* same = uniform_value(condition); same != nullptr && is_true(same)) return mask;
  return {bundles.apply(And, {mask.lanes, condition}), false};
}

Value* Widener::any_lane(const Mask& lanes) {
  return lanes.never_empty ? build.boolean(true) : bundles.any(lanes.lanes);
}

Value* Widener::first_running(const Bundle& bundle) {
  return bundles.extract(bundle, bundles.first_lane(mask.lanes));
}

Bundle Widener::blend(const Bundle& condition, const Bundle& if_true, const Bundle& if_false,
                      const Value* old) {
  if (if_true == if_false) return if_true;
  if (!is_matrix(if_true)) {
    const analysis::Interval range = old != nullptr ? facts_.range(old) : analysis::Interval{};
    return bundles.apply(Select, if_true[0].scalar(), {condition, if_true, if_false},
                         {{range, range, range}, range});
  }
  return bundles.uniform(choose_matrix(condition, if_true[0].value, if_false[0].value));
}

}  // namespace lanewise::passes::cpu::vectorizer
