#include "passes/cpu/legalizer/division.h"

#include <bit>

#include "ir/constant.h"
#include "passes/cpu/legalizer/conversions.h"

namespace lanewise::passes::cpu::legalizer {
namespace {

using namespace ir;
using enum Opcode;
using enum Scalar;

/// Below 2^this, operands leave a double's rounding errors well under the half that
/// `through_floats` adds.
constexpr int kSmallBits = 47;

/// The low 64 bits of 2^64 * numerator / denominator, for a numerator below the denominator.
std::uint64_t binary_fraction(std::uint64_t numerator, std::uint64_t denominator) {
  __extension__ using Wide = unsigned __int128;
  return static_cast<std::uint64_t>((Wide{numerator} << 64) / denominator);
}

class Division {
 public:
  Division(Builder& build, const Target& target, Opcode opcode, Value* dividend, Value* divisor)
      : build_(build),
        target_(target),
        opcode_(opcode),
        dividend_(dividend),
        divisor_(divisor),
        type_(dividend->type),
        floors_(is_signed(type_.scalar) && (opcode == FloorDiv || opcode == Mod)),
        wants_quotient_(opcode == FloorDiv || opcode == TruncDiv) {}

  Value* lower() {
    if (divisor_->is_constant) return by_constant();
    if (!type_.is_vector()) return by_machine();
    Value* small = byte_size(type_.scalar) < 8 ? build_.boolean(true) : operands_are_small();
    return build_.branch(
        small, [&] { return Values{through_floats()}; }, [&] { return Values{lane_by_lane()}; })[0];
  }

 private:
  Value* number(std::int64_t value) { return build_.integer(type_, value); }
  Value* shift_right(Value* value, int distance) {
    return build_.apply(Shr, {value, build_.integer(value->type, distance)});
  }
  /// All ones where `value` is negative.
  Value* sign_mask(Value* value) { return shift_right(value, bit_size(type_.scalar) - 1); }
  Value* flip(Value* value, Value* mask) { return build_.apply(Xor, {value, mask}); }

  Value* from_quotient(Value* quotient) {
    return wants_quotient_ ? quotient : build_.sub(dividend_, build_.mul(quotient, divisor_));
  }

  /// From a truncating division by a divisor that the machine takes.
  Value* from_truncated(Value* quotient, Value* divisor) {
    if (wants_quotient_ && !floors_) return quotient;
    Value* remainder = build_.sub(dividend_, build_.mul(quotient, divisor));
    if (!floors_) return remainder;
    Value* overshot = build_.bit_and(build_.not_equal(remainder, number(0)),
                                     build_.less(flip(remainder, divisor), number(0)));
    if (wants_quotient_) return build_.sub(quotient, build_.cast(overshot, type_.scalar));
    return build_.add(remainder, build_.select(overshot, divisor, number(0)));
  }

  Value* by_machine() {
    // The quotient by 0, 1 or -1 is the product.
    Value* trivial = build_.equal(divisor_, number(0));
    if (is_signed(type_.scalar)) {
      Value* raised = build_.bits_of(build_.add(divisor_, number(1)));
      trivial = build_.less_equal(raised, build_.integer(raised->type, 1));
    }
    Value* safe = build_.select(trivial, number(1), divisor_);
    Value* result = from_truncated(build_.apply(TruncDiv, {dividend_, safe}), safe);
    if (!wants_quotient_) return result;
    return build_.select(trivial, build_.mul(dividend_, divisor_), result);
  }

  Value* by_constant() {
    const std::uint64_t bits = divisor_->bits;
    const bool negative = is_signed(type_.scalar) && static_cast<std::int64_t>(bits) < 0;
    const std::uint64_t magnitude = negative ? 0 - bits : bits;
    if (magnitude <= 1) return wants_quotient_ ? build_.mul(dividend_, divisor_) : number(0);
    if (std::has_single_bit(bits) && !negative && (floors_ || is_unsigned(type_.scalar))) {
      if (wants_quotient_) return shift_right(dividend_, std::countr_zero(bits));
      return build_.bit_and(dividend_, build_.sub(divisor_, number(1)));
    }
    Value* narrow = before_widening(dividend_);
    if (narrow != dividend_ && !negative && bits <= greatest_bits(narrow->type.scalar)) {
      Value* divisor = build_.function.constant(narrow->type, bits);
      return build_.cast(legal_division(build_, target_, opcode_, narrow, divisor), type_.scalar);
    }
    if (is_unsigned(type_.scalar)) return from_quotient(unsigned_quotient(dividend_, magnitude));
    Value* sign = sign_mask(dividend_);
    if (floors_ && !negative) {
      // Below zero, x // d is ~(~x // d).
      return from_quotient(flip(unsigned_quotient(flip(dividend_, sign), magnitude), sign));
    }
    if (!needs_own_product(magnitude)) {
      return from_truncated(build_.apply(TruncDiv, {dividend_, divisor_}), divisor_);
    }
    if (negative) sign = build_.bit_not(sign);
    Value* quotient = unsigned_quotient(build_.apply(Abs, {dividend_}), magnitude);
    return from_truncated(build_.sub(flip(quotient, sign), sign), divisor_);
  }

  /// LLVM multiplies 64-bit lanes one by one, which is as good only where a register holds two.
  bool needs_own_product(std::uint64_t divisor) const {
    return byte_size(type_.scalar) == 8 && type_.lanes >= 4 && target_.vector_bytes >= 32 &&
           !std::has_single_bit(divisor);
  }

  /// Reads `value` as unsigned. The divisor is above 1.
  Value* unsigned_quotient(Value* value, std::uint64_t divisor) {
    value = build_.bits_of(value);
    if (!needs_own_product(divisor)) {
      Value* constant = build_.function.constant(value->type, divisor);
      return build_.bitcast(build_.apply(TruncDiv, {value, constant}), type_.scalar);
    }
    // Granlund and Montgomery's multiplier has 65 bits. The addition stands for the top one.
    const int width = static_cast<int>(std::bit_width(divisor));
    const std::uint64_t excess = (width == 64 ? 0 : std::uint64_t{1} << width) - divisor;
    Value* high = high_product(value, binary_fraction(excess, divisor) + 1);
    Value* mean = build_.add(high, shift_right(build_.sub(value, high), 1));
    return build_.bitcast(shift_right(mean, width - 1), type_.scalar);
  }

  /// The high half of a 128-bit product, from four products of 32 bits.
  Value* high_product(Value* value, std::uint64_t factor) {
    const auto low_half = [&](Value* whole) {
      return build_.bit_and(whole, build_.integer(whole->type, 0xffffffff));
    };
    Value* low = low_half(value);
    Value* high = shift_right(value, 32);
    Value* factor_low = build_.function.constant(value->type, factor & 0xffffffff);
    Value* factor_high = build_.function.constant(value->type, factor >> 32);
    Value* first =
        build_.add(build_.mul(high, factor_low), shift_right(build_.mul(low, factor_low), 32));
    Value* second = build_.add(build_.mul(low, factor_high), low_half(first));
    return build_.add(build_.mul(high, factor_high),
                      build_.add(shift_right(first, 32), shift_right(second, 32)));
  }

  Value* is_small(Value* value) {
    const Op* splat = made_by(value, Splat);
    if (splat != nullptr) value = splat->operands[0];
    if (before_widening(value) != value) return build_.boolean(true);
    if (is_signed(type_.scalar)) {
      value = build_.add(value, build_.integer(value->type, std::int64_t{1} << (kSmallBits - 1)));
    }
    Value* excess = shift_right(build_.bitcast(value, UInt64), kSmallBits);
    return build_.all(build_.equal(excess, build_.zero(excess->type)));
  }

  Value* operands_are_small() {
    Value* small_dividend = is_small(dividend_);
    return build_.bit_and(small_dividend, is_small(divisor_));
  }

  /// Adding this float to a small one rounds it to an integer, which the sum's low bits then hold.
  Value* rounder(Scalar real) {
    return build_.floating(type_.with(real), real == Float32 ? 0x1.8p23 : 0x1.8p52);
  }

  Value* small_to_float(Value* value, Scalar real) {
    value = before_widening(value);
    const Scalar scalar = value->type.scalar;
    if (byte_size(scalar) < 8 || target_.vector_bytes == 64) return build_.cast(value, real);
    Value* sum = build_.add(value, build_.bitcast(rounder(real), scalar));
    return build_.sub(build_.bitcast(sum, real), rounder(real));
  }

  /// With half added to the dividend the quotient is never near an integer, so a reciprocal is
  /// exact enough, and that of a divisor which a loop does not change is taken only once.
  Value* through_floats() {
    const Scalar real = byte_size(type_.scalar) <= 2 ? Float32 : Float64;
    const Type type = type_.with(real);
    Value* dividend = small_to_float(dividend_, real);
    Value* reciprocal =
        build_.apply(Div, {build_.floating(type, 1), small_to_float(divisor_, real)});
    // The further -0.5 makes rounding to nearest round down.
    Value* bias = build_.apply(MulAdd, {build_.apply(Abs, {reciprocal}), build_.floating(type, 0.5),
                                        build_.floating(type, -0.5)});
    Value* biased = nullptr;
    if (floors_ || is_unsigned(type_.scalar)) {
      biased = build_.apply(MulAdd, {dividend, reciprocal, bias});
    } else {
      Value* ratio = build_.mul(dividend, reciprocal);
      biased = build_.sub(ratio, build_.apply(CopySign, {bias, ratio}));
    }
    const Scalar bits = integer_of_size(byte_size(real), true);
    Value* whole = build_.bitcast(build_.add(biased, rounder(real)), bits);
    whole = build_.cast(build_.sub(whole, build_.bitcast(rounder(real), bits)), type_.scalar);
    return build_.select(build_.equal(divisor_, number(0)), number(0), from_quotient(whole));
  }

  Value* lane_by_lane() {
    const auto spill = [&](Value* vector) {
      Value* array = build_.array(LocalArray, type_.scalar, type_.lanes);
      build_.store(array, build_.integer(0), vector);
      return array;
    };
    Value* results = spill(dividend_);
    Value* divisors = spill(divisor_);
    build_.for_each(
        build_.integer(0), build_.integer(type_.lanes), build_.integer(1), [&](Value* lane) {
          Value* dividend = build_.load(results, lane);
          Value* divisor = build_.load(divisors, lane);
          build_.store(results, lane, legal_division(build_, target_, opcode_, dividend, divisor));
        });
    return build_.load(results, build_.integer(0), nullptr, number(0));
  }

  Builder& build_;
  const Target& target_;
  Opcode opcode_;
  Value* dividend_;
  Value* divisor_;
  Type type_;
  bool floors_;  ///< Whether it differs from truncating.
  bool wants_quotient_;
};

}  // namespace

Value* legal_division(Builder& build, const Target& target, Opcode opcode, Value* dividend,
                      Value* divisor) {
  const Op* uniform_dividend = made_by(dividend, Splat);
  const Op* uniform_divisor = made_by(divisor, Splat);
  if (uniform_dividend != nullptr && uniform_divisor != nullptr) {
    Value* once = legal_division(build, target, opcode, uniform_dividend->operands[0],
                                 uniform_divisor->operands[0]);
    return build.splat(once, dividend->type.lanes);
  }
  return Division(build, target, opcode, dividend, divisor).lower();
}

}  // namespace lanewise::passes::cpu::legalizer
