#include "front/folding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "ir/constant.h"

namespace lanewise::front {
namespace {

using namespace ir;
using enum Opcode;

/// It leaves room for the rounding of the bounds, which are doubles.
constexpr double kGreatestSafeInteger = 0x1p62;
constexpr double kUnbounded = std::numeric_limits<double>::infinity();

/// The constants to which a value may fold.
struct Folds {
  double low = -kUnbounded;
  double high = kUnbounded;
  bool is_approximate = false;  ///< Python's math and a device's may differ in the last bit.

  double magnitude() const { return std::max(-low, high); }
  bool may_be(bool truth) const { return truth ? high > 0 : low <= 0; }
};
/// Empty for a value that never folds.
using MaybeFolds = std::optional<Folds>;

Folds spanning(std::initializer_list<double> ends) {
  if (std::ranges::any_of(ends, [](double end) { return std::isnan(end); })) return {};
  return {std::min(ends), std::max(ends)};
}

MaybeFolds either(const MaybeFolds& a, const MaybeFolds& b) {
  if (!a || !b) return a ? a : b;
  return Folds{std::min(a->low, b->low), std::max(a->high, b->high),
               a->is_approximate || b->is_approximate};
}

Folds truths(bool may_be_false, bool may_be_true) {
  return {may_be_false ? 0.0 : 1.0, may_be_true ? 1.0 : 0.0};
}

Folds fold_division(Opcode opcode, const Folds& a, const Folds& b) {
  if (b.low <= 0 && b.high >= 0) {
    return opcode == TruncDiv ? spanning({-a.magnitude(), a.magnitude()}) : Folds{};
  }
  const Folds exact = spanning({a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high});
  return opcode == Div ? exact : spanning({std::floor(exact.low), std::ceil(exact.high)});
}

Folds fold_op(const Op& op, const Folds& a, const Folds& b) {
  const auto within = [](double size) { return spanning({-size, size}); };
  const bool gives_bool = op.result()->type.scalar == Scalar::Bool;
  const bool may_be_equal = a.low <= b.high && b.low <= a.high;
  switch (op.opcode) {
    case Add: return spanning({a.low + b.low, a.high + b.high});
    case Sub: return spanning({a.low - b.high, a.high - b.low});
    case Mul: return spanning({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
    case Div:
    case FloorDiv:
    case TruncDiv: return fold_division(op.opcode, a, b);
    case Mod:
    case Fmod:
    case TruncRem: return within(b.magnitude());
    case Neg: return spanning({-a.high, -a.low});
    case Abs: return spanning({std::max(a.low, 0.0), a.magnitude()});
    case Min: return spanning({std::min(a.low, b.low), std::min(a.high, b.high)});
    case Max: return spanning({std::max(a.low, b.low), std::max(a.high, b.high)});
    case Sqrt: return spanning({0, std::sqrt(a.magnitude())});
    case Shl: return within(a.magnitude() * std::exp2(b.high));
    case Shr: return spanning({std::floor(a.low / std::exp2(b.high)), a.low, a.high, 0});
    case Pow: return b.low < 0 ? Folds{} : within(std::pow(std::max(a.magnitude(), 1.0), b.high));
    case Lt: return truths(a.high >= b.low, a.low < b.high);
    case Le: return truths(a.high > b.low, a.low <= b.high);
    case Eq: return truths(true, may_be_equal);
    case Ne: return truths(may_be_equal, true);
    case Not:
      return gives_bool ? truths(a.may_be(true), a.may_be(false)) : within(a.magnitude() + 1);
    case And:
      if (gives_bool) return spanning({a.low * b.low, a.high * b.high});
      [[fallthrough]];
    case Or:
    case Xor: return gives_bool ? truths(true, true) : within(2 * (a.magnitude() + b.magnitude()));
    case Cast:
    case Floor:
    case Ceil:
    case Round:
    case Trunc: return spanning({std::floor(a.low), std::ceil(a.high)});
    default: return {};
  }
}

/// Follows the parameters through the draft, for one range of them.
class Folder {
 public:
  Folder(const Function& draft, Folds parameters) : folds_(draft.value_count()) {
    for (const Parameter& parameter : draft.parameters) {
      if (parameter.value->type == kInt) folds_[parameter.value->id] = parameters;
    }
    visit(*draft.body);
  }

  bool is_exact() const { return is_exact_; }

  bool may_fold_to(std::span<Value* const> control, bool truth) const {
    const MaybeFolds first = of(control[0]);
    if (control.size() == 1) return first && first->may_be(truth);
    const MaybeFolds stop = of(control[1]);
    const MaybeFolds step = of(control[2]);
    if (!first || !stop || !step) return false;
    const bool runs =
        (step->low > 0 && first->high < stop->low) || (step->high < 0 && first->low > stop->high);
    return truth || !runs;
  }

 private:
  MaybeFolds of(const Value* value) const {
    if (!value->is_constant) return folds_[value->id];
    const std::uint64_t bits =
        evaluate(Cast, value->type.scalar, Scalar::Float64, {&value->bits, 1});
    return spanning({bits_to_float(Scalar::Float64, bits)});
  }

  MaybeFolds choose(Value* condition, const Value* if_true, const Value* if_false) const {
    return either(may_fold_to({&condition, 1}, true) ? of(if_true) : std::nullopt,
                  may_fold_to({&condition, 1}, false) ? of(if_false) : std::nullopt);
  }

  MaybeFolds fold_elementwise(const Op& op) {
    const Scalar scalar = op.result()->type.scalar;
    if (op.is(Select)) return choose(op.operands[0], op.operands[1], op.operands[2]);
    if (!std::ranges::all_of(op.operands,
                             [&](const Value* each) { return of(each).has_value(); })) {
      // One side of an `and` or an `or` may settle it.
      const bool settles = op.is(Or);
      const auto may_settle = [&](Value* side) { return may_fold_to({&side, 1}, settles); };
      const bool is_logic = scalar == Scalar::Bool && (op.is(And) || op.is(Or));
      if (!is_logic || std::ranges::none_of(op.operands, may_settle)) return std::nullopt;
      return truths(!settles, settles);
    }
    const Folds a = of(op.operands.front()).value_or(Folds{});
    const Folds b = of(op.operands.back()).value_or(Folds{});
    Folds result = fold_op(op, a, b);
    result.is_approximate =
        a.is_approximate || b.is_approximate || (op.has(kMath) && is_float(scalar) && !op.is(Fmod));
    const bool rounds = op.is(Floor) || op.is(Ceil) || op.is(Round) || op.is(Trunc);
    if (result.is_approximate && (rounds || !is_float(scalar))) is_exact_ = false;
    if (scalar == Scalar::Int64 && result.magnitude() > kGreatestSafeInteger) is_exact_ = false;
    // A constant of any other type is folded by the rules that hold at run time.
    const bool is_pythons = is_float(scalar) || scalar == Scalar::Int64 || scalar == Scalar::Bool;
    return is_pythons ? MaybeFolds(result) : std::nullopt;
  }

  void visit(const Region& region) {
    for (const Op* op : region.ops) {
      for (const Region* inner : op->regions) visit(*inner);
      for (std::size_t at = 0; at < op->results.size(); ++at) {
        MaybeFolds& result = folds_[op->results[at]->id];
        if (is_elementwise(op->opcode)) {
          result = fold_elementwise(*op);
        } else if (op->is(If)) {
          result = choose(op->operands[0], op->regions[0]->yields[at], op->regions[1]->yields[at]);
        } else if (op->is(For) && may_fold_to(op->controls(), false)) {
          result = of(op->initial()[at]);
        }
      }
    }
  }

  std::vector<MaybeFolds> folds_;
  bool is_exact_ = true;
};

}  // namespace

std::optional<std::pair<std::int64_t, std::int64_t>> find_range_like_constants(
    const Function& draft, std::span<const Retyping> retypings) {
  for (const int bits : {60, 40, 30, 20, 15, 12, 10}) {
    const std::int64_t high = std::int64_t{1} << bits;
    for (const std::int64_t low : std::array<std::int64_t, 7>{-high, 0, 1, 2, 8, 32, 128}) {
      const Folder folder(draft, {static_cast<double>(low), static_cast<double>(high)});
      const auto may_be_left = [&](const Retyping& retyping) {
        return folder.may_fold_to(retyping.control, retyping.is_on_true_path);
      };
      if (folder.is_exact() && std::ranges::none_of(retypings, may_be_left)) return {{low, high}};
    }
  }
  return std::nullopt;
}

}  // namespace lanewise::front
