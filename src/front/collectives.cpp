#include "front/collectives.h"

#include "front/arithmetic.h"
#include "front/marks.h"
#include "front/types.h"
#include "ir/constant.h"
#include "support/limits.h"
#include "support/text.h"

namespace lanewise::front {

using namespace ir;

namespace {

using enum Opcode;

Value* count_bools_as_ints(Builder& build, Value* value) {
  return build.cast(value, promote(value->type.scalar, Scalar::Int64));
}

/// Applies an op that takes no bools. A sum of bools is an int; any other result is a bool again.
Value* across(Builder& build, Opcode opcode, Values operands) {
  const bool is_sum = opcode == BlockSum || opcode == SimdSum || opcode == GroupSum;
  const bool gives_bool = operands[0]->type.scalar == Scalar::Bool && !is_sum;
  if (may_have_wrapped(operands[0])) require_fit(build, operands[0], operands[0]->type.scalar);
  operands[0] = count_bools_as_ints(build, operands[0]);
  const Type type = operands[0]->type.element();
  Value* result = build.append(opcode, std::move(operands), {type})->result();
  return gives_bool ? to_mask(build, result) : result;
}

void require_matrix(const Builder& build, const Value* value) {
  if (value->type.is_matrix()) return;
  fail_type(build, concat("a matrix is needed here, not ", describe(value->type)),
            "Make one with lw.simdgroup_matrix or lw.simdgroup_matrix_load.");
}

Values matrix_operands(Builder& build, const MatrixAddress& address) {
  const std::string& name = build.function.name_of(address.buffer);
  const Scalar element = address.buffer->type.scalar;
  if (!is_float(element)) {
    fail_type(build, concat("a matrix holds floats, but '", name, "' holds ", user_name(element)));
  }
  if (made_by(address.buffer, LocalArray) != nullptr) {
    fail_type(build,
              concat("a matrix belongs to a whole SIMD group, but '", name, "' to one thread"),
              "Use lw.shared_memory.");
  }
  require_scalar(build, address.offset, "a matrix's offset");
  require_scalar(build, address.stride, "a matrix's stride");
  return {address.buffer, to_index(build, address.offset, "a matrix's offset"),
          to_index(build, address.stride, "a matrix's stride")};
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

Value* matrix_load(Builder& build, const MatrixAddress& address) {
  const Type type = Type::matrix(computed_type(address.buffer->type.scalar));
  return build.append(MatrixLoad, matrix_operands(build, address), {type})->result();
}

void matrix_store(Builder& build, const MatrixAddress& address, Value* matrix) {
  require_matrix(build, matrix);
  Values operands = matrix_operands(build, address);
  operands.push_back(matrix);
  build.append(MatrixStore, std::move(operands));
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
