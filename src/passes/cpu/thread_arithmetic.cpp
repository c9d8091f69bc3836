#include "passes/cpu/thread_arithmetic.h"

#include <bit>

#include "ir/constant.h"

namespace lanewise::passes::cpu {

using namespace ir;
using analysis::Affine;
using analysis::Interval;
using enum Opcode;

namespace {

constexpr int kDeepestRange = 32;
constexpr int kDivisorBits = 27;

Interval compute(Opcode opcode, Interval a, Interval b) {
  return analysis::result_interval(opcode, Scalar::Int64, a, b);
}

/// The terms that are multiples of the divisor, divided by it.
Affine whole_part(const Affine& dividend, std::int64_t divisor) {
  Affine part;
  for (const auto& [number, factor] : dividend.terms) {
    if (factor % divisor == 0) part.terms[number] = factor / divisor;
  }
  return part;
}

}  // namespace

std::int64_t constant_divisor(const Op& op) {
  if (op.form() != Form::Binary || op.result()->type != kInt) return 0;
  const std::int64_t constant = constant_integer(op.operands[1]).value_or(-1);
  if (constant < 0 || constant >= 1 << kDivisorBits) return 0;
  if (op.is(Shr)) return constant < kDivisorBits ? std::int64_t{1} << constant : 0;
  if (op.is(And)) return std::has_single_bit(op.operands[1]->bits + 1) ? constant + 1 : 0;
  return op.is(FloorDiv) || op.is(Mod) ? constant : 0;
}

Interval ThreadArithmetic::range(Value* value) {
  return value->type == kInt ? range(form(value)) : Interval::of(value->type.scalar);
}

Interval ThreadArithmetic::range(const Affine& form) {
  Interval total = Interval::exactly(form.constant);
  for (const auto& [number, factor] : form.terms) {
    const Interval term = range_of_unknown(unknown(number));
    total = compute(Add, total, compute(Mul, term, Interval::exactly(factor)));
  }
  return total;
}

Interval ThreadArithmetic::range_of_unknown(Value* value) {
  if (const auto known = ranges_.find(value); known != ranges_.end()) return known->second;
  const Op* op = value->producer;
  Interval found;
  if (++depth_ > kDeepestRange) {
    found = {};
  } else if (const Op* loop = loop_of_index(value)) {
    found =
        analysis::index_interval(range(loop->start()), range(loop->stop()), range(loop->step()));
  } else if (op != nullptr && op->is(LocalId)) {
    found = {0, threads.at(op->numbers[0]) - 1};
  } else if (op != nullptr && op->is(ThreadIndex)) {
    found = {0, threads[0] * threads[1] * threads[2] - 1};
  } else if (op != nullptr && (op->form() == Form::Binary || op->is(Cast))) {
    const bool is_whole = is_integer(op->operands[0]->type.scalar);
    if (is_whole) found = compute(op->opcode, range(op->operands[0]), range(op->operands.back()));
  }
  --depth_;
  return ranges_[value] = found.is_empty() ? Interval{} : found;
}

Value* ThreadArithmetic::sum(const Affine& form) {
  Value* total = build.integer(0);
  for (const auto& [number, factor] : form.terms)
    total = build.add(total, build.mul(unknown(number), build.integer(factor)));
  return build.add(total, build.integer(form.constant));
}

std::optional<Affine> ThreadArithmetic::sole_quotient(const Affine& dividend, std::int64_t divisor,
                                                      std::int64_t greatest_rest) {
  const Affine whole = whole_part(dividend, divisor);
  const Interval rest = range(dividend - whole * divisor);
  if (!rest.fits_int32() || !range(dividend).is_modest()) return std::nullopt;
  const Interval choices =
      compute(FloorDiv, {rest.low - greatest_rest + divisor - 1, rest.high + divisor},
              Interval::exactly(divisor));
  if (choices.low < choices.high - 1) return std::nullopt;
  return whole + (choices.high - 1);
}

Affine ThreadArithmetic::floor_div(const Affine& dividend, std::int64_t divisor) {
  if (auto known = sole_quotient(dividend, divisor, divisor - 1)) return *known;
  const Affine whole = range(dividend).is_modest() ? whole_part(dividend, divisor) : Affine{};
  return whole + form(build.floor_div(sum(dividend - whole * divisor), build.integer(divisor)));
}

/// Null if it may go either way.
Value* ThreadArithmetic::decide(Opcode comparison, Value* left, Value* right) {
  if (!range(left).is_modest() || !range(right).is_modest()) return nullptr;
  const Interval gap = range(form(right) - form(left));
  if (comparison == Eq || comparison == Ne) {
    const bool differ = gap.low > 0 || gap.high < 0;
    return differ || gap.is_exact() ? build.boolean(differ == (comparison == Ne)) : nullptr;
  }
  const std::int64_t least = comparison == Lt ? 1 : 0;
  return gap.low >= least || gap.high < least ? build.boolean(gap.low >= least) : nullptr;
}

Value* ThreadArithmetic::make(const Op& like, Values operands) {
  if (const std::int64_t divisor = constant_divisor(like)) {
    const Affine dividend = form(operands[0]);
    if (const auto quotient = sole_quotient(dividend, divisor, divisor - 1))
      return sum(takes_remainder(like) ? dividend - *quotient * divisor : *quotient);
  }
  if (like.form() == Form::Compare && operands[0]->type == kInt) {
    if (Value* known = decide(like.opcode, operands[0], operands[1])) return known;
  }
  Value* result = build.make(like.opcode, like.result()->type, std::move(operands), like.numbers);
  return result->type == kInt ? sum(form(result)) : result;
}

}  // namespace lanewise::passes::cpu
