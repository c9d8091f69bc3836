#include <algorithm>
#include <array>
#include <numeric>

#include "ir/constant.h"
#include "ir/identities.h"

namespace lanewise::ir {
namespace {

using namespace ir;
using enum Opcode;

/// Longer vectors are users' blocks, whose lanes must not be spelled out.
constexpr int kMaxSpelledLanes = 64;

/// The scalar that every lane holds, or null.
Value* splatted(Builder& build, Value* value) {
  if (!value->type.is_vector()) return value;
  if (value->is_constant) return build.function.constant(value->type.element(), value->bits);
  const Op* splat = made_by(value, Splat);
  return splat != nullptr ? splat->operands[0] : nullptr;
}

Value* compute_once(Builder& build, const Expression& expression) {
  Values scalars;
  for (Value* operand : expression.operands) {
    scalars.push_back(splatted(build, operand));
    if (scalars.back() == nullptr) return nullptr;
  }
  Value* scalar = build.make(expression.opcode, expression.type.element(), scalars);
  return build.make(Splat, expression.type, {scalar});
}

Value* fold_lanes(Builder& build, const Expression& expression) {
  // Math is left to run, so that a lane's result never depends on how it was reached.
  if (has(expression.opcode, kMath) || expression.opcode == MulAdd) return nullptr;
  std::vector<Numbers> operands;
  for (const Value* operand : expression.operands) {
    auto lanes = constant_lanes(operand);
    if (!lanes || operand->type.lanes != expression.type.lanes) return nullptr;
    operands.push_back(std::move(*lanes));
  }
  const Scalar from = expression.operands.back()->type.scalar;
  Numbers result(expression.type.lanes);
  for (std::size_t lane = 0; lane < result.size(); ++lane) {
    std::array<std::uint64_t, 3> bits{};
    for (std::size_t at = 0; at < operands.size(); ++at) bits.at(at) = operands[at][lane];
    const std::uint64_t folded = evaluate(expression.opcode, from, expression.type.scalar, bits);
    result[lane] = static_cast<std::int64_t>(folded);
  }
  return build.make(Lanes, expression.type, {}, std::move(result));
}

/// The low half of a sum or product needs only its operands' low halves, at half the cost.
Value* truncate_operands(Builder& build, const Value* wide, Scalar to) {
  const Op* op = wide->producer;
  // More lanes than any register has of 32 bits are there for the sake of narrower numbers.
  const int lanes = wide->type.lanes;
  const int bytes = std::max(byte_size(to), lanes == 64 ? 1 : lanes == 32 ? 2 : 4);
  if (op == nullptr || !is_integer(wide->type.scalar) || !is_integer(to) ||
      bytes >= byte_size(wide->type.scalar)) {
    return nullptr;
  }
  const auto narrow = [&](std::size_t at) {
    return build.cast(op->operands[at], integer_of_size(bytes, true));
  };
  switch (op->opcode) {
    case Add:
    case Sub:
    case Mul:
    case And:
    case Or:
    case Xor: return build.cast(build.apply(op->opcode, {narrow(0), narrow(1)}), to);
    case Select: return build.cast(build.select(op->operands[0], narrow(1), narrow(2)), to);
    default: return nullptr;
  }
}

Value* simplify_shuffle(Builder& build, const Expression& shuffle) {
  Value* first = shuffle.operands[0];
  const int width = first->type.lanes;
  Numbers same(shuffle.numbers.size());
  std::iota(same.begin(), same.end(), 0);
  if (shuffle.type == first->type && shuffle.numbers == same) return first;
  if (std::ranges::max(shuffle.numbers) < width) {
    if (Value* scalar = splatted(build, first)) return build.splat(scalar, shuffle.type.lanes);
  }
  const auto low = constant_lanes(first);
  const auto high = constant_lanes(shuffle.operands[1]);
  if (!low || !high) return nullptr;
  Numbers lanes;
  for (const std::int64_t lane : shuffle.numbers) {
    lanes.push_back(lane < width ? (*low)[lane] : (*high)[lane - width]);
  }
  return build.make(Lanes, shuffle.type, {}, std::move(lanes));
}

Value* simplify_mask_query(Builder& build, Opcode opcode, Value* mask) {
  if (opcode == LaneBits || mask->type == kInt) return nullptr;
  if (Value* scalar = splatted(build, mask)) return opcode == FirstLane ? build.integer(0) : scalar;
  const auto lanes = constant_lanes(mask);
  if (!lanes) return nullptr;
  // A `lanes` op is never all of one value.
  if (opcode != FirstLane) return build.boolean(opcode == Any);
  return build.integer(std::ranges::find(*lanes, 1) - lanes->begin());
}

Value* simplify_extract(Builder& build, Value* vector, const Value* lane) {
  if (Value* scalar = splatted(build, vector)) return scalar;
  const auto lanes = constant_lanes(vector);
  if (!lanes || !lane->is_constant || lane->bits >= lanes->size()) return nullptr;
  return build.function.constant(vector->type.element(), (*lanes)[lane->bits]);
}

}  // namespace

std::optional<Numbers> constant_lanes(const Value* value) {
  if (value->type.lanes > kMaxSpelledLanes) return std::nullopt;
  if (value->is_constant) return Numbers(value->type.lanes, static_cast<std::int64_t>(value->bits));
  if (const Op* lanes = made_by(value, Lanes)) return lanes->numbers;
  return std::nullopt;
}

Value* apply_vector_identities(Builder& build, const Expression& expression) {
  const auto& [opcode, type, operands, numbers] = expression;
  switch (info(opcode).form) {
    case Form::Lanes:
      if (std::ranges::count(numbers, numbers[0]) != type.lanes) return nullptr;
      return build.function.constant(type, static_cast<std::uint64_t>(numbers[0]));
    case Form::Rearrange:
    case Form::BlockTake: {
      Value* scalar = splatted(build, operands[0]);
      return scalar != nullptr ? build.splat(scalar, type.lanes) : nullptr;
    }
    case Form::Shuffle: return simplify_shuffle(build, expression);
    case Form::MaskQuery: return simplify_mask_query(build, opcode, operands[0]);
    case Form::Extract: return simplify_extract(build, operands[0], operands[1]);
    default: break;
  }
  if (!is_elementwise(opcode) || !type.is_vector() || type.is_matrix()) return nullptr;
  if (Value* once = compute_once(build, expression)) return once;
  if (Value* folded = fold_lanes(build, expression)) return folded;
  return opcode == Cast ? truncate_operands(build, operands[0], type.scalar) : nullptr;
}

}  // namespace lanewise::ir
