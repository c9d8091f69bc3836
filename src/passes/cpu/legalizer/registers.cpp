#include "passes/cpu/legalizer/registers.h"

#include <algorithm>
#include <functional>

namespace lanewise::passes::cpu::legalizer {
namespace {

using namespace ir;
using enum Opcode;

/// `count` lanes of `first` followed by `second`, from lane `start`. Past the end they repeat.
Value* take_lanes(Builder& build, Value* first, Value* second, int start, int count) {
  if (!first->type.is_vector()) return build.splat(first, count);
  if (count == 1) return build.extract(first, build.integer(start));
  Numbers lanes;
  for (int lane = 0; lane < count; ++lane)
    lanes.push_back((start + lane) % (2 * first->type.lanes));
  return build.shuffle(first, second, std::move(lanes));
}

/// Applies an element-wise `operation` that takes only `width` lanes, by halving or padding.
Value* at_width(Builder& build, int width, const Values& operands,
                const std::function<Value*(const Values&)>& operation) {
  const int lanes = operands[0]->type.lanes;
  if (lanes == width) return operation(operands);
  const auto part = [&](int start, int count) {
    Values pieces;
    for (Value* each : operands) pieces.push_back(take_lanes(build, each, each, start, count));
    return at_width(build, width, pieces, operation);
  };
  Value* low = part(0, std::max(width, lanes / 2));
  Value* high = lanes > width ? part(lanes / 2, lanes / 2) : low;
  return take_lanes(build, low, high, 0, lanes);
}

}  // namespace

Value* in_whole_registers(Builder& build, const Target& target, Opcode opcode,
                          const Values& operands) {
  ensure(is_narrow_dot(opcode) || (opcode == Scale ? target.has_scale : target.has_estimate),
         "this target lacks an op");
  const Type type = operands[0]->type;
  const int bytes = byte_size(type.scalar);
  const int width = std::clamp(type.lanes, 16 / bytes, target.vector_bytes / bytes);
  // Appended, since a simplifying builder would turn the op on splats back into a scalar one.
  return at_width(build, width, operands, [&](const Values& parts) {
    return build.append(opcode, parts, {parts[0]->type})->result();
  });
}

Value* legal_permute(Builder& build, const Target& target, Value* table, Value* indices) {
  const Type type = table->type;
  if (target.has_permute && type.lanes == target.lanes() && byte_size(type.scalar) == 4) {
    return at_width(build, type.lanes, {indices}, [&](const Values& operands) {
      return build.make(Permute, type, {table, operands[0]});
    });
  }
  Value* array = build.array(LocalArray, type.scalar, type.lanes);
  build.store(array, build.integer(0), table);
  Value* low_bits = build.bit_and(indices, build.integer(indices->type, type.lanes - 1));
  return build.load(array, build.cast(low_bits, Scalar::Int64));
}

}  // namespace lanewise::passes::cpu::legalizer
