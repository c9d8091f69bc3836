#include "passes/common/trip_count.h"

#include "ir/constant.h"

namespace lanewise::passes::inline common {

using namespace ir;

Value* trip_count(Builder& build, Value* start, Value* stop, Value* step) {
  Value* zero = build.zero(start->type);
  if (start == zero && constant_integer(step) == 1) return build.max(stop, zero);

  Value* rises = build.less(zero, step);
  Value* low = build.select(rises, start, stop);
  Value* high = build.select(rises, stop, start);
  Value* enters = build.bit_and(build.less(low, high), build.not_equal(step, zero));
  // As unsigned numbers, the distance and the stride cannot overflow.
  const Type word = start->type.with(Scalar::UInt64);
  Value* distance = build.cast(build.sub(high, low), word.scalar);
  Value* stride = build.cast(build.apply(Opcode::Abs, {step}), word.scalar);
  Value* one = build.integer(word, 1);
  Value* count = build.add(build.floor_div(build.sub(distance, one), build.max(stride, one)), one);
  Value* capped = build.min(count, build.function.constant(word, greatest_bits(kInt.scalar)));
  return build.select(enters, build.cast(capped, kInt.scalar), zero);
}

}  // namespace lanewise::passes::inline common
