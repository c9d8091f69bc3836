#include "analysis/linear_forms.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "analysis/comparisons.h"
#include "analysis/interval.h"
#include "ir/constant.h"
#include "support/limits.h"

namespace lanewise::analysis {

using namespace ir;
using enum Opcode;

namespace {

/// The product of two such numbers, and a sum of a few of those, fits in 64 bits.
constexpr int kFactorBits = 28;
constexpr std::size_t kMostTerms = 16;

bool is_int(const Value* value) {
  return value->type.scalar == Scalar::Int64;
}

Bounds bounds_of_type(Scalar scalar) {
  if (byte_size(scalar) == 8) return {};
  const Interval range = Interval::of(scalar);
  return {static_cast<double>(range.low), static_cast<double>(range.high)};
}

}  // namespace

bool is_modest(const LinearForm& form) {
  const auto is_small = [](std::int64_t number) {
    return number > -(1 << kFactorBits) && number < (1 << kFactorBits);
  };
  return is_small(form.constant) && form.terms.size() <= kMostTerms &&
         std::ranges::all_of(form.terms, [&](const auto& term) { return is_small(term.second); });
}

LinearForm operator+(LinearForm sum, const LinearForm& other) {
  sum.constant += other.constant;
  for (const auto& [unknown, factor] : other.terms) {
    sum.terms[unknown] += factor;
    if (sum.terms[unknown] == 0) sum.terms.erase(unknown);
  }
  return sum;
}

LinearForm operator*(LinearForm form, std::int64_t factor) {
  if (factor == 0) return {};
  form.constant *= factor;
  for (auto& term : form.terms) term.second *= factor;
  return form;
}

LinearForms::LinearForms(const Function& function, std::array<int, 3> threads)
    : threads_(threads), variance_(function, threads), depths_(function.value_count()) {
  for (const int axis : {2, 1, 0}) {
    const Unknown position{.bounds = {0, threads.at(axis) - 1.0}, .role = Unknown::Role::Thread};
    if (threads.at(axis) > 1) local_ids_.at(axis) = fresh(position);
    thread_ = thread_ * threads.at(axis) + local_ids_.at(axis);
  }
  simd_group_ = divide(thread_, kSimdGroupSize)[0];
  visit(*function.body, 0);
}

LinearForm LinearForms::fresh(Unknown unknown) {
  unknowns_.push_back(std::move(unknown));
  return {{{static_cast<int>(unknowns_.size()) - 1, 1}}};
}

Bounds LinearForms::bounds(const LinearForm& form) const {
  Bounds sum{static_cast<double>(form.constant), static_cast<double>(form.constant)};
  for (const auto& [number, factor] : form.terms) {
    const Bounds term = unknowns_[number].bounds;
    sum.low += static_cast<double>(factor) * (factor > 0 ? term.low : term.high);
    sum.high += static_cast<double>(factor) * (factor > 0 ? term.high : term.low);
  }
  return sum;
}

LinearForm LinearForms::of(const Value* value) {
  if (const auto known = forms_.find(value); known != forms_.end()) return known->second;
  LinearForm constant{{}, constant_integer(value).value_or(0)};
  if (value->is_constant && is_modest(constant)) return constant;
  return forms_[value] = fresh(
             {bounds_of_type(value->type.scalar), variance_.varies(value), depths_[value->id]});
}

void LinearForms::visit(const Region& region, int depth) {
  for (const Op* op : region.ops) {
    if (op->is_loop()) enter_loop(*op, depth + 1);
    for (const Region* inner : op->regions) visit(*inner, depth + (op->is_loop() ? 1 : 0));
    int own_depth = op->has(kPure) ? 0 : depth;
    for (const Value* operand : op->operands) own_depth = std::max(own_depth, depths_[operand->id]);
    for (const Value* result : op->results) depths_[result->id] = own_depth;

    if (!op->has(kPure) || !is_integer(op->result()->type.scalar)) continue;
    const std::optional<LinearForm> form = derive(*op);
    forms_[op->result()] = form && is_modest(*form) ? *form : name_expression(*op);
  }
}

void LinearForms::enter_loop(const Op& loop, int depth) {
  for (const Region* region : loop.regions) {
    for (const Value* argument : region->arguments) depths_[argument->id] = depth;
  }
  Bounds count{.low = 0};
  if (loop.is(For)) {
    const LinearForm step = of(loop.step());
    const Bounds distance = bounds(of(loop.stop()) - of(loop.start()));
    if (step.terms.empty() && step.constant != 0) {
      const double length = step.constant > 0 ? distance.high : distance.low;
      count.high = std::max(0.0, std::ceil(length / static_cast<double>(step.constant)) - 1);
    }
  }
  const LinearForm iteration = iterations_[&loop] =
      fresh({count, false, depth, {}, Unknown::Role::Iteration});
  const auto advance = [&](const Value* value, const Value* first, std::int64_t step) {
    const LinearForm form = of(first) + iteration * step;
    if (is_modest(form)) forms_[value] = form;
  };
  if (loop.is(For) && of(loop.step()).terms.empty()) {
    advance(loop.body().arguments[0], loop.start(), of(loop.step()).constant);
  }
  for (std::size_t at = 0; at < loop.results.size(); ++at) {
    const Value* carried = loop.body().carried()[at];
    if (!is_int(carried)) continue;
    if (const auto step = step_of(carried, loop.body().yields[at])) {
      advance(carried, loop.initial()[at], *step);
    }
    if (loop.is(While)) forms_[loop.regions[0]->carried()[at]] = of(carried);
  }
}

/// The loop's body has not been visited yet, so a step that it computes is known only if trivial.
std::optional<std::int64_t> LinearForms::step_of(const Value* carried, const Value* next) {
  const Op* sum = next->producer;
  if (sum == nullptr || !(sum->is(Add) || sum->is(Sub)) || sum->operands[0] != carried) return {};
  const Value* step = sum->operands[1];
  const int sign = sum->is(Add) ? 1 : -1;
  if (const Op* size = made_by(step, GroupSize)) return sign * threads_.at(size->numbers[0]);
  if (!step->is_constant && !forms_.contains(step)) return {};
  const LinearForm form = of(step);
  return form.terms.empty() ? std::optional(sign * form.constant) : std::nullopt;
}

std::optional<LinearForm> LinearForms::derive(const Op& op) {
  if (op.is(Cast) && is_integer(op.operands[0]->type.scalar)) {
    const LinearForm form = of(op.operands[0]);
    const Bounds held = bounds_of_type(op.result()->type.scalar);
    const Bounds given = bounds(form);
    return held.low <= given.low && given.high <= held.high ? std::optional(form) : std::nullopt;
  }
  if (!is_int(op.result())) return {};
  switch (op.opcode) {
    case LocalId: return local_ids_.at(op.numbers[0]);
    case GroupSize: return LinearForm{{}, threads_.at(op.numbers[0])};
    case SimdGroupId: return simd_group_;
    case SimdLaneId: return divide(thread_, kSimdGroupSize)[1];
    case Iota:
      return fresh({.bounds = {0, op.result()->type.lanes - 1.0}, .role = Unknown::Role::Lane});
    case Splat: return of(op.operands[0]);
    case Neg: return of(op.operands[0]) * -1;
    default: return op.form() == Form::Binary ? derive_binary(op) : std::nullopt;
  }
}

std::optional<LinearForm> LinearForms::derive_binary(const Op& op) {
  LinearForm left = of(op.operands[0]);
  LinearForm right = of(op.operands[1]);
  if (op.is(Add)) return left + right;
  if (op.is(Sub)) return left - right;
  if (op.has(kCommutes) && left.terms.empty()) std::swap(left, right);
  if (!right.terms.empty()) return {};
  const std::int64_t constant = right.constant;
  if (op.is(Mul)) return left * constant;
  if (constant < 0) return {};
  if (op.is(Shl) && constant < kFactorBits) return left * (1 << constant);
  if (op.is(Shr) && constant < kFactorBits) return divide(left, 1 << constant)[0];
  if (op.is(And) && std::has_single_bit(static_cast<std::uint64_t>(constant + 1))) {
    return divide(left, constant + 1)[1];
  }
  const bool floors = op.is(FloorDiv) || op.is(Mod) ||
                      ((op.is(TruncDiv) || op.is(TruncRem)) && bounds(left).low >= 0);
  if (!floors || constant == 0) return {};
  return divide(left, constant)[op.is(Mod) || op.is(TruncRem) ? 1 : 0];
}

/// A front end repeats equal ops, and they get one unknown.
LinearForm LinearForms::name_expression(const Op& op) {
  const Scalar scalar = op.result()->type.scalar;
  const bool is_fold = op.form() == Form::Fold;
  std::vector<LinearForm> operands;
  for (const Value* operand : op.operands) {
    if (!is_integer(operand->type.scalar) || operand->type.is_buffer() || is_fold) {
      return of(op.result());
    }
    operands.push_back(of(operand));
  }
  const auto [entry, is_new] = expressions_.try_emplace({op.opcode, scalar, operands, op.numbers});
  if (!is_new) return entry->second;

  Unknown unknown = depending_on(operands);
  unknown.bounds = bounds_of_type(scalar);
  const auto is_natural = [&](const LinearForm& form) { return bounds(form).low >= 0; };
  const bool keeps_sign = op.form() == Form::AxisQuery ||
                          (op.form() == Form::Binary && !op.is(Sub) && is_int(op.result()));
  if (keeps_sign && std::ranges::all_of(operands, is_natural)) unknown.bounds.low = 0;
  entry->second = fresh(unknown);
  if ((op.is(Min) || op.is(Max)) && is_int(op.result())) {
    for (const LinearForm& operand : operands) {
      unknowns_.back().definition.push_back({(operand - entry->second) * (op.is(Min) ? 1 : -1)});
    }
  }
  return entry->second;
}

Unknown LinearForms::depending_on(const std::vector<LinearForm>& forms) const {
  Unknown result{.varies = false};
  for (const LinearForm& form : forms) {
    for (const auto& [number, factor] : form.terms) {
      result.varies |= unknowns_[number].varies;
      result.depth = std::max(result.depth, unknowns_[number].depth);
    }
  }
  return result;
}

std::array<LinearForm, 2> LinearForms::divide(const LinearForm& dividend, std::int64_t divisor) {
  // Whole multiples pass straight through, so that `(t + 256 * k) % 32` is seen to be `t % 32`.
  LinearForm whole{{}, dividend.constant / divisor};
  for (const auto& [number, factor] : dividend.terms) {
    if (factor % divisor == 0) whole.terms[number] = factor / divisor;
  }
  const LinearForm rest = dividend - whole * divisor;
  const Bounds range = bounds(rest);
  const auto size = static_cast<double>(divisor);
  if (range.low >= 0 && range.high < size) return {whole, rest};

  const auto [entry, is_new] = divisions_.try_emplace({rest, divisor});
  auto& [quotient, remainder] = entry->second;
  if (is_new) {
    Unknown unknown = depending_on({rest});
    unknown.bounds = {std::floor(range.low / size), std::floor(range.high / size)};
    quotient = fresh(unknown);
    unknown.bounds = {0, size - 1};
    remainder = fresh(unknown);
    const Constraint definition{rest - quotient * divisor - remainder, true};
    unknowns_.back().definition = unknowns_[unknowns_.size() - 2].definition = {definition};
  }
  return {whole + quotient, remainder};
}

bool LinearForms::assume(const Value* condition, bool holds, Constraints& known) {
  auto [comparisons, is_exact] = comparisons_in(condition, holds);
  for (const auto& [op, is_true] : comparisons) {
    const LinearForm rise = of(op->operands[1]) - of(op->operands[0]);
    if (op->is(Lt) || op->is(Le)) {
      known.push_back({(is_true ? rise : rise * -1) + (op->is(Lt) == is_true ? -1 : 0)});
    } else if (op->is(Eq) == is_true) {
      known.push_back({rise, true});
    } else if (const Bounds range = bounds(rise); range.low == 0 || range.high == 0) {
      known.push_back({(range.low == 0 ? rise : rise * -1) + -1});
    } else {
      is_exact = false;
    }
  }
  return is_exact;
}

bool LinearForms::enter(const Op& loop, Constraints& known) {
  if (loop.is(While)) {
    assume(loop.regions[0]->yields[0], true, known);
    return false;
  }
  const Bounds step = bounds(of(loop.step()));
  if (step.low < 0 && step.high > 0) return false;
  const int sign = step.low >= 0 ? 1 : -1;
  const LinearForm index = of(loop.body().arguments[0]);
  known.push_back({(index - of(loop.start())) * sign});
  known.push_back({(of(loop.stop()) - index) * sign + -1});
  return step.low == step.high && step.low != 0;
}

LinearForm LinearForms::index_of(const Op& access) {
  if (access.form() != Form::MatrixAccess) return of(access.index());
  // Any lane may move any element.
  const LinearForm stride = of(access.operands[2]);
  const Unknown coordinate{.bounds = {0, kMatrixSide - 1}, .role = Unknown::Role::Lane};
  const LinearForm row = stride.terms.empty() ? fresh(coordinate) * stride.constant : fresh({});
  return row + fresh(coordinate) + of(access.operands[1]);
}

}  // namespace lanewise::analysis
