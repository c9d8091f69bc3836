#include "front/draft.h"

#include <numeric>

#include "front/arithmetic.h"
#include "front/types.h"
#include "ir/constant.h"
#include "support/lists.h"

namespace lanewise::front {
namespace {

using namespace ir;

Outcome number_of(const Value* constant) {
  const Scalar scalar = constant->type.scalar;
  if (scalar == Scalar::Bool) return constant->bits != 0;
  if (is_float(scalar)) return bits_to_float(scalar, constant->bits);
  if (is_signed(scalar)) return static_cast<std::int64_t>(constant->bits);
  return constant->bits;
}

}  // namespace

Outcome out(Value* value) {
  if (value == nullptr) return {};
  const Type type = value->type;
  const bool is_plain = type == kBool || type == kInt || type == Type::of(Scalar::WeakFloat);
  if (value->is_constant && is_plain) return number_of(value);
  return Handle{value, type, type.is_vector() && !type.is_matrix() ? Shape{type.lanes} : Shape{}};
}

Outcome out(Value* value, const Shape& shape) {
  const bool fits = value != nullptr && !shape.empty() && value->type.kind == Kind::Number &&
                    value->type.lanes ==
                        std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
  return fits ? Handle{value, value->type, shape} : out(value);
}

Outcomes out(const Values& values) {
  return mapped(values, [](Value* value) { return out(value); });
}

Draft::Draft(std::string name, MathMode math, BoundsMode bounds) : function(std::move(name)) {
  function.math = math;
  function.bounds = bounds;
}

Value* Draft::in(const Operand& operand) {
  if (const auto* handle = std::get_if<Handle>(&operand)) return handle->value;
  if (const auto* flag = std::get_if<bool>(&operand)) return build.boolean(*flag);
  if (const auto* whole = std::get_if<std::int64_t>(&operand)) return build.integer(*whole);
  if (const auto* wide = std::get_if<WideInt>(&operand)) return function.constant(kInt, wide->bits);
  const auto* real = std::get_if<double>(&operand);
  return real != nullptr ? build.floating(Type::of(Scalar::WeakFloat), *real) : nullptr;
}

Values Draft::in(const Operands& operands) {
  return mapped(operands, [&](const Operand& operand) { return in(operand); });
}

Shape Draft::common_shape(const Operands& operands) const {
  Shape shape;
  for (const Operand& operand : operands) {
    if (const auto* handle = std::get_if<Handle>(&operand))
      shape = broadcast_shapes(build, shape, handle->shape);
  }
  return shape;
}

Value* Draft::in(const Operand& operand, const Shape& shape) {
  const auto* block = std::get_if<Handle>(&operand);
  if (block == nullptr || block->shape.empty() || !block->type.is_vector()) return in(operand);
  return broadcast(build, block->value, block->shape, shape);
}

Values Draft::in(const Operands& operands, const Shape& shape) {
  return mapped(operands, [&](const Operand& operand) { return in(operand, shape); });
}

Outcome Draft::reshape(const Operand& operand, const Shape& shape) {
  Value* value = in(operand);
  require_number(build, value, "what is given a shape");
  ensure(count_lanes(build, shape) == value->type.lanes, "a reshape changes the number of lanes");
  return out(value, shape);
}

Value* Draft::path_in(const Operand& operand) {
  const auto* wide = std::get_if<WideInt>(&operand);
  if (wide == nullptr) return in(operand);
  if (wide->is_unsigned) return build.cast(in(operand), Scalar::UInt64);
  fail_value(build, "an int that does not fit in 64 bits joins another integer here",
             "Use a smaller one, or wrap it with lw.cast(x, lw.Int64).");
}

Values Draft::paths_in(const Operands& operands) {
  return mapped(operands, [&](const Operand& operand) { return path_in(operand); });
}

Outcome Draft::add_parameter(std::string name, Scalar dtype, bool is_tensor) {
  const Type type = is_tensor ? Type::buffer(dtype) : Type::of(dtype);
  return out(function.add_parameter(std::move(name), type));
}

Outcome Draft::apply(Opcode opcode, const Operands& operands) {
  const Shape shape = common_shape(operands);
  return out(front::apply(build, opcode, in(operands, shape)), shape);
}

Outcome Draft::where(const Operand& mask, const Operand& if_true, const Operand& if_false) {
  const Shape shape = common_shape({mask, if_true, if_false});
  const auto side = [&](const Operand& each) {
    return std::holds_alternative<Handle>(each) ? in(each, shape) : path_in(each);
  };
  const Values parts{in(mask, shape), side(if_true), side(if_false)};
  return out(front::where(build, parts[0], parts[1], parts[2]), shape);
}

void Draft::effect(Opcode opcode, const Operands& operands, const std::string& message) {
  build.append(opcode, in(operands), {}, {}, message);
}

Outcome Draft::query(Opcode opcode, const Operands& operands, Numbers axis) {
  return out(build.make(opcode, kInt, in(operands), std::move(axis)));
}

Outcome Draft::constant_of(const Operand& operand) {
  const Value* value = in(operand);
  return value->is_constant && !value->type.is_vector() ? number_of(value) : Outcome();
}

Paths Draft::paths_of(const Operand& operand) {
  const auto* wide = std::get_if<WideInt>(&operand);
  return Paths(wide != nullptr && !wide->is_unsigned ? build.integer(0) : path_in(operand));
}

std::optional<std::pair<std::int64_t, std::int64_t>> Draft::find_range_like_constants(
    const std::vector<std::pair<Operands, bool>>& retypings) {
  const auto converted =
      mapped(retypings, [&](const auto& each) { return Retyping{in(each.first), each.second}; });
  return front::find_range_like_constants(function, converted);
}

Outcomes DraftBranch::join_all(const Operands& if_true, const Operands& if_false) {
  Values results = draft.paths_in(if_true);
  for (std::size_t index = 0; index < results.size(); ++index) {
    results[index] = join(results[index], draft.path_in(if_false.at(index)));
  }
  return out(results);
}

Outcomes DraftLoop::close_with(const Operands& initial, const Operands& next) {
  return out(close(draft.paths_in(initial), draft.paths_in(next)));
}

}  // namespace lanewise::front
