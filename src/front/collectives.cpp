#include "front/collectives.h"

#include "front/arithmetic.h"
#include "front/marks.h"
#include "front/types.h"
#include "ir/constant.h"
#include "support/limits.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::front {

using namespace ir;

namespace {

using enum Opcode;

Value* count_bools_as_ints(Builder& build, Value* value) {
  return build.cast(value, promote(value->type.scalar, Scalar::Int64));
}

bool is_sum(Opcode opcode) {
  return info(opcode).form != Form::Exchange && combiner(opcode) == Add;
}

/// The op, with `value` in place of the first of `operands`.
Value* emit(Builder& build, Opcode opcode, Values operands, Value* value,
            const Numbers& axis = {}) {
  operands[0] = value;
  const int divisor = axis.empty()          ? value->type.lanes
                      : opcode == PrefixSum ? 1
                                            : static_cast<int>(axis[0]);
  const Type type = value->type.with_lanes(value->type.lanes / divisor);
  return build.append(opcode, std::move(operands), {type}, axis)->result();
}

/// Each thread has an unsigned number, or an int which that type may not hold.
Value* across_maybe_ints(Builder& build, Opcode opcode, const Values& operands) {
  Value* value = operands[0];
  const Scalar type = value->type.scalar;
  const bool is_exchange = operands.size() > 1;
  const bool is_extreme = !is_exchange && !is_sum(opcode);
  if (is_extreme && type == Scalar::UInt64) {
    Value* is_negative = front::apply(build, Lt, {value, build.integer(0)});
    build.append(Assert, {build.bit_not(is_negative)}, {}, {},
                 "this is a negative int in one thread and may be a UInt64 in another, and no type "
                 "holds both; convert it with int(...) or lw.cast");
    return emit(build, opcode, operands, value);
  }
  Value* whole = emit(build, opcode, operands, convert(build, value, kInt));
  Value* wrapped = build.cast(whole, type);
  Value* is_unsigned_here = build.cast(build.bit_not(is_int_flag(build, value)), Scalar::Int64);
  Value* is_int = nullptr;
  if (is_extreme) {
    // The winner's flag comes along as the lowest bit of a key. Clamping keeps the order of all
    // that might be unsigned.
    Value* number = build.apply(Max, {convert(build, value, kInt), build.integer(-1)});
    number = build.apply(Min, {number, build.integer(std::int64_t{1} << 32)});
    Value* key = build.add(build.mul(number, build.integer(2)), is_unsigned_here);
    Value* lowest = build.apply(And, {emit(build, opcode, operands, key), build.integer(1)});
    is_int = build.equal(lowest, build.integer(0));
  } else {
    is_int = build.equal(emit(build, opcode, operands, is_unsigned_here), build.integer(0));
  }
  return mark(build, {wrapped, is_int, whole}, marked_facts(value));
}

/// Applies an op that takes no bools. A sum of bools is an int; any other result is a bool again.
Value* across(Builder& build, Opcode opcode, const Values& operands, const Numbers& axis = {}) {
  Value* value = operands[0];
  if (may_have_wrapped(value)) return across_maybe_ints(build, opcode, operands);
  const Facts facts = is_float(value->type.scalar) ? marked_facts(value) & ~kOfWholeInts : 0;
  const Facts shown = kUnfitForSingle | kRunTimeInt | kBeyondDouble;
  if ((facts & (is_sum(opcode) ? shown : shown | kBeyondSingle)) != 0) {
    Value* exact =
        emit(build, opcode, operands, with_all_digits(build, value, Scalar::WeakFloat), axis);
    return mark(build, exact, exact->type.with(value->type.scalar),
                facts | (is_sum(opcode) ? kComputed : 0));
  }
  Value* result = emit(build, opcode, operands, count_bools_as_ints(build, value), axis);
  return value->type.scalar == Scalar::Bool && !is_sum(opcode) ? to_mask(build, result) : result;
}

void require_matrix(const Builder& build, const Value* value) {
  if (value->type.is_matrix()) return;
  fail_type(build, concat("a matrix is needed here, not ", describe(value->type)),
            "Make one with lw.simdgroup_matrix or lw.simdgroup_matrix_load.");
}

Values matrix_operands(Builder& build, Value* buffer, Value* offset, Value* stride) {
  const std::string& name = build.function.name_of(buffer);
  const Scalar element = buffer->type.scalar;
  if (!is_float(element)) {
    fail_type(build, concat("a matrix holds floats, but '", name, "' holds ", user_name(element)));
  }
  if (made_by(buffer, LocalArray) != nullptr) {
    fail_type(build,
              concat("a matrix belongs to a whole SIMD group, but '", name, "' to one thread"),
              "Use lw.shared_memory.");
  }
  require_scalar(build, offset, "a matrix's offset");
  require_scalar(build, stride, "a matrix's stride");
  return {buffer, to_index(build, offset, "a matrix's offset"),
          to_index(build, stride, "a matrix's stride")};
}

}  // namespace

Value* arange(Builder& build, Value* start, std::int64_t length) {
  if (length < 1 || length > kMaxBlockLength) {
    fail_value(build, concat("a block has from 1 to ", kMaxBlockLength, " elements, not ", length),
               length < 1 ? "" : "Loop over shorter blocks.");
  }
  if (length == 1) return start;
  Value* iota = build.make(Iota, kInt.with_lanes(static_cast<int>(length)));
  return constant_integer(start) == 0 ? iota : front::apply(build, Add, {start, iota});
}

Value* reduce_block(Builder& build, Opcode opcode, Value* block) {
  require_number(build, block, "what is reduced");
  if (block->type.is_vector()) return across(build, opcode, {block});
  return opcode == BlockSum ? count_bools_as_ints(build, block) : block;
}

Value* along_axis(Builder& build, Opcode opcode, Value* block, std::int64_t length,
                  std::int64_t inner) {
  require_number(build, block, "what is reduced");
  if (length == 1) return is_sum(opcode) ? count_bools_as_ints(build, block) : block;
  if (opcode == PrefixSum || length < block->type.lanes)
    return across(build, opcode, {block}, {length, inner});
  return across(build,
                opcode == AxisSum   ? BlockSum
                : opcode == AxisMax ? BlockMax
                                    : BlockMin,
                {block});
}

Value* collective(Builder& build, Opcode opcode, Value* value) {
  require_scalar(build, value, concat("the value of ", info(opcode).mnemonic));
  return across(build, opcode, {value});
}

Value* exchange(Builder& build, Opcode opcode, Value* value, Value* lane) {
  require_scalar(build, value, concat("the value of ", info(opcode).mnemonic));
  require_scalar(build, lane, "a lane or distance");
  return across(build, opcode, {value, to_index(build, lane, "a lane or distance")});
}

Value* matrix_fill(Builder& build, Value* fill, Scalar element) {
  require_scalar(build, fill, "a matrix's fill");
  if (!is_float(element)) {
    fail_type(build, concat("a matrix holds floats, not ", user_name(element)));
  }
  Value* rounded = front::cast(build, fill, element);
  return build.make(Splat, Type::matrix(rounded->type.scalar), {rounded});
}

Value* matrix_load(Builder& build, Value* buffer, Value* offset, Value* stride) {
  const Type type = Type::matrix(computed_type(buffer->type.scalar));
  return build.append(MatrixLoad, matrix_operands(build, buffer, offset, stride), {type})->result();
}

void matrix_store(Builder& build, Value* buffer, Value* offset, Value* stride, Value* matrix) {
  require_matrix(build, matrix);
  build.append(MatrixStore, chained(matrix_operands(build, buffer, offset, stride), {matrix}));
}

Value* matrix_mac(Builder& build, Values operands) {
  Scalar element = Scalar::Float32;
  for (const Value* operand : operands) {
    require_matrix(build, operand);
    element = promote(element, operand->type.scalar);
  }
  for (Value*& operand : operands) operand = build.cast(operand, element);
  return build.make(MatrixMac, Type::matrix(element), std::move(operands));
}

}  // namespace lanewise::front
