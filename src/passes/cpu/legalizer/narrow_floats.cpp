#include "passes/cpu/legalizer/narrow_floats.h"

namespace lanewise::passes::cpu::legalizer {
namespace {

using namespace ir;
using enum Opcode;
using enum Scalar;

/// The bits of the f32 that is 2^exponent.
constexpr std::int64_t power_bits(int exponent) {
  return std::int64_t{127 + exponent} << 23;
}
constexpr std::int64_t kInfinityBits = power_bits(128);

/// Arithmetic with constants on the i32 that holds a float's bits.
class Words {
 public:
  Words(Builder& build, Type like) : build_(build), type_(like.with(Int32)) {}

  Value* number(std::int64_t value) const { return build_.integer(type_, value); }
  Value* with(Opcode opcode, Value* word, std::int64_t value) const {
    return build_.apply(opcode, {word, number(value)});
  }
  /// Drops that many low bits, rounding to nearest even.
  Value* round_off(Value* word, int bits) const {
    Value* odd = with(And, with(Shr, word, bits), 1);
    return with(Shr, with(Add, build_.add(word, odd), (1 << (bits - 1)) - 1), bits);
  }

 private:
  Builder& build_;
  Type type_;
};

Value* widen_bits(Builder& build, const Words& words, FloatFormat format, Value* bits) {
  const int dropped = 23 - format.fraction_bits;
  Value* magnitude = words.with(Shl, words.with(And, bits, format.sign_bit() - 1), dropped);
  Value* finite = words.with(Lt, magnitude, format.overflow() << dropped);
  Value* bias = build.select(finite, words.number(power_bits(-format.bias())),
                             words.number(power_bits(-2 * format.bias() + 127)));
  // A subnormal gets a leading one and loses it again, since subnormal operands are slow.
  const std::int64_t least_normal = power_bits(1 - format.bias());
  Value* raised = build.bitcast(words.with(Add, magnitude, least_normal), Float32);
  Value* lowered = build.sub(raised, build.bitcast(words.number(least_normal), Float32));
  Value* widened = build.select(words.with(Lt, magnitude, 1 << 23), build.bitcast(lowered, Int32),
                                build.add(magnitude, bias));
  Value* sign = words.with(And, bits, format.sign_bit());
  return build.bit_or(widened, words.with(Shl, sign, 32 - format.bits()));
}

Value* narrow_bits(Builder& build, const Words& words, FloatFormat format, Value* bits) {
  const int dropped = 23 - format.fraction_bits;
  const std::int64_t rebias = power_bits(-format.bias());
  Value* magnitude = words.with(And, bits, 0x7fffffff);
  // Whatever is too large overflows, and a NaN may need one more bit.
  Value* capped = words.with(Min, magnitude, (format.overflow() << dropped) + rebias);
  Value* normal = words.round_off(words.with(Sub, capped, rebias), dropped);
  Value* is_nan = build.less(words.number(kInfinityBits), magnitude);
  normal = build.bit_or(normal, build.select(is_nan, words.number(format.nan() - format.overflow()),
                                             words.number(0)));
  // This number's last place is the least subnormal, so the addition does the rounding.
  const std::int64_t aligner = power_bits(1 - format.bias() + dropped);
  Value* aligned =
      build.add(build.bitcast(magnitude, Float32), build.bitcast(words.number(aligner), Float32));
  Value* subnormal = words.with(Sub, build.bitcast(aligned, Int32), aligner);
  Value* is_subnormal = words.with(Lt, magnitude, power_bits(1 - format.bias()));
  Value* sign = words.with(And, words.with(Shr, bits, 32 - format.bits()), format.sign_bit());
  return build.bit_or(build.select(is_subnormal, subnormal, normal), sign);
}

}  // namespace

Value* widen_float(Builder& build, const Target& target, Value* narrow) {
  const Scalar from = narrow->type.scalar;
  if (from == Float16 && target.has_float16_conversion) return build.cast(narrow, Float32);
  const Words words(build, narrow->type);
  Value* stored = build.bitcast(narrow, integer_of_size(byte_size(from), false));
  // It is the upper byte of a Float16.
  if (from == Float8E5M2 && target.has_float16_conversion) {
    Value* wide = build.cast(stored, UInt16);
    Value* shifted = build.apply(Shl, {wide, build.integer(wide->type, 8)});
    return build.cast(build.bitcast(shifted, Float16), Float32);
  }
  Value* bits = build.cast(stored, Int32);
  return build.bitcast(from == BFloat16 ? words.with(Shl, bits, 16)
                                        : widen_bits(build, words, format_of(from), bits),
                       Float32);
}

Value* narrow_float(Builder& build, const Target& target, Value* value, Scalar to) {
  if (to == Float16 && target.has_float16_conversion) return build.cast(value, to);
  const Words words(build, value->type);
  Value* bits = build.bitcast(value, Int32);
  if (to == BFloat16) {
    // Rounding could carry a NaN's payload into its sign.
    bits = words.round_off(build.select(build.equal(value, value), bits, words.number(0x7fc00000)),
                           16);
  } else {
    bits = narrow_bits(build, words, format_of(to), bits);
  }
  return build.bitcast(build.cast(bits, integer_of_size(byte_size(to), false)), to);
}

Value* round_to_odd(Builder& build, Value* value) {
  const Words words(build, value->type);
  Value* nearest = build.cast(value, Float32);
  Value* got = build.apply(Abs, {build.cast(nearest, Float64)});
  Value* wanted = build.apply(Abs, {value});
  Value* toward_zero =
      build.sub(build.bitcast(nearest, Int32), build.cast(build.less(wanted, got), Int32));
  Value* inexact = build.cast(build.not_equal(wanted, got), Int32);
  return build.bitcast(build.bit_or(toward_zero, inexact), Float32);
}

}  // namespace lanewise::passes::cpu::legalizer
