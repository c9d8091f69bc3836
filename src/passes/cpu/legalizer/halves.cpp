#include "passes/cpu/legalizer/halves.h"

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
constexpr std::int64_t kSmallestNormalBits = power_bits(-14);  // of an f16
constexpr std::int64_t kBiasDifference = power_bits(-15);
constexpr int kDroppedByFloat16 = 13;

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

Value* widen_float16(Builder& build, const Words& words, Value* bits) {
  Value* magnitude = words.with(Shl, words.with(And, bits, 0x7fff), kDroppedByFloat16);
  Value* finite = words.with(Lt, magnitude, 31 << 23);
  Value* bias =
      build.select(finite, words.number(kBiasDifference), words.number(kInfinityBits - (31 << 23)));
  // A subnormal gets a leading one and loses it again, since subnormal operands are slow.
  Value* raised = build.bitcast(words.with(Add, magnitude, kSmallestNormalBits), Float32);
  Value* subnormal = build.bitcast(build.sub(raised, build.floating(raised->type, 0x1p-14)), Int32);
  Value* normal = build.add(magnitude, bias);
  Value* widened = build.select(words.with(Lt, magnitude, 1 << 23), subnormal, normal);
  return build.bit_or(widened, words.with(Shl, words.with(And, bits, 0x8000), 16));
}

Value* narrow_to_float16(Builder& build, const Words& words, Value* bits) {
  Value* magnitude = words.with(And, bits, 0x7fffffff);
  // Whatever is too large rounds to an infinity, and a NaN needs one more bit.
  Value* capped = words.with(Min, magnitude, power_bits(16));
  Value* normal = words.round_off(words.with(Sub, capped, kBiasDifference), kDroppedByFloat16);
  Value* is_nan = build.less(words.number(kInfinityBits), magnitude);
  normal = build.bit_or(normal, build.select(is_nan, words.number(0x200), words.number(0)));
  // The last place of 0.5 is the smallest subnormal, so the addition does the rounding.
  Value* absolute = build.bitcast(magnitude, Float32);
  Value* aligned = build.add(absolute, build.floating(absolute->type, 0.5));
  Value* subnormal = words.with(Sub, build.bitcast(aligned, Int32), power_bits(-1));
  Value* narrowed = build.select(words.with(Lt, magnitude, kSmallestNormalBits), subnormal, normal);
  return build.bit_or(narrowed, words.with(And, words.with(Shr, bits, 16), 0x8000));
}

}  // namespace

Value* widen_half(Builder& build, const Target& target, Value* half) {
  const bool is_float16 = half->type.scalar == Float16;
  if (is_float16 && target.has_float16_conversion) return build.cast(half, Float32);
  const Words words(build, half->type);
  Value* bits = build.cast(build.bitcast(half, UInt16), Int32);
  return build.bitcast(is_float16 ? widen_float16(build, words, bits) : words.with(Shl, bits, 16),
                       Float32);
}

Value* narrow_to_half(Builder& build, const Target& target, Value* value, Scalar to) {
  if (to == Float16 && target.has_float16_conversion) return build.cast(value, to);
  const Words words(build, value->type);
  Value* bits = build.bitcast(value, Int32);
  Value* narrowed = nullptr;
  if (to == Float16) {
    narrowed = narrow_to_float16(build, words, bits);
  } else {
    // Rounding could carry a NaN's payload into its sign.
    Value* number = build.select(build.equal(value, value), bits, words.number(0x7fc00000));
    narrowed = words.round_off(number, 16);
  }
  return build.bitcast(build.cast(narrowed, UInt16), to);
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
