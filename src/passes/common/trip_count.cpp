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

std::int64_t multiple_of_grid(const ir::Value* value) {
  const ir::Op* product = made_by(value, ir::Opcode::Mul);
  const ir::Value* grid = product != nullptr ? product->operands[0] : value;
  if (made_by(grid, ir::Opcode::NumGroups) == nullptr) return 0;
  return product != nullptr ? ir::constant_integer(product->operands[1]).value_or(0) : 1;
}

}  // namespace lanewise::passes::inline common
