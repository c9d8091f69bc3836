#include "ir/builder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/constant.h"

namespace lanewise::ir {
namespace {

using enum Opcode;

/// Such a division stays in the function, so that the simulator can report it.
bool divides_by_zero(Opcode opcode, const Values& operands) {
  return has(opcode, kDivides) && constant_integer(operands[1]) == 0;
}

}  // namespace

const Region& Builder::begin_body() {
  region = function.new_region(nullptr, nullptr);
  return *std::exchange(function.body, region);
}

Value* Builder::integer(Type type, std::int64_t value) {
  if (is_float(type.scalar)) return floating(type, static_cast<double>(value));
  return function.constant(type, wrap_bits(type.scalar, static_cast<std::uint64_t>(value)));
}

Value* Builder::floating(Type type, double value) {
  return function.constant(type, float_to_bits(type.scalar, value));
}

Value* Builder::boolean(bool value, int lanes) {
  return function.constant(kBool.with_lanes(lanes), value ? 1 : 0);
}

Value* Builder::identity(Opcode opcode, Type type) {
  return function.constant(type, identity_bits(opcode, type.scalar));
}

Value* Builder::make(Opcode opcode, Type type, Values operands, Numbers numbers) {
  const bool all_constant = std::ranges::all_of(operands, &Value::is_constant);
  if (all_constant && opcode == Splat) return function.constant(type, operands[0]->bits);
  if (all_constant && is_elementwise(opcode) && !divides_by_zero(opcode, operands)) {
    std::array<std::uint64_t, 3> bits{};
    std::ranges::transform(operands, bits.begin(), &Value::bits);
    const Scalar from = operands.back()->type.scalar;
    return function.constant(type, evaluate(opcode, from, type.scalar, bits));
  }
  return append(opcode, std::move(operands), {type}, std::move(numbers))->result();
}

Value* Builder::apply(Opcode opcode, Values operands) {
  const Type type = operands.back()->type;
  const bool compares = info(opcode).form == Form::Compare;
  return make(opcode, compares ? type.with(Scalar::Bool) : type, std::move(operands));
}

Op* Builder::append(Opcode opcode, Values operands, const Types& results, Numbers numbers,
                    std::string text) {
  Op* op = function.new_op(opcode, location);
  op->operands = std::move(operands);
  op->numbers = std::move(numbers);
  op->text = std::move(text);
  add_results(op, results);
  region->ops.push_back(op);
  return op;
}

void Builder::add_results(Op* op, const Types& types) {
  for (const Type type : types) {
    op->results.push_back(function.new_value(type, region));
    op->results.back()->producer = op;
  }
}

Value* Builder::add_product(Value* sum, Value* a, Value* b) {
  const bool fuses = is_float(sum->type.scalar) && function.math == MathMode::Fast;
  return fuses ? apply(MulAdd, {a, b, sum}) : add(sum, mul(a, b));
}

Value* Builder::select(Value* condition, Value* if_true, Value* if_false) {
  if (condition->is_constant) return is_true(condition) ? if_true : if_false;
  return apply(Select, {condition, if_true, if_false});
}

Value* Builder::cast(Value* value, Scalar to) {
  return value->type.scalar == to ? value : make(Cast, value->type.with(to), {value});
}

Value* Builder::bitcast(Value* value, Scalar to) {
  return value->type.scalar == to ? value : make(Bitcast, value->type.with(to), {value});
}

Value* Builder::bits_of(Value* value) {
  return bitcast(value, integer_of_size(byte_size(value->type.scalar), false));
}

Value* Builder::splat(Value* value, int lanes) {
  return value->type.lanes == lanes ? value : make(Splat, value->type.with_lanes(lanes), {value});
}

Value* Builder::extract(Value* vector, Value* lane) {
  return vector->type.is_vector() ? make(Extract, vector->type.element(), {vector, lane}) : vector;
}

Value* Builder::shuffle(Value* first, Value* second, Numbers lanes) {
  const Type type = first->type.with_lanes(static_cast<int>(lanes.size()));
  return make(Shuffle, type, {first, second}, std::move(lanes));
}

Value* Builder::array(Opcode opcode, Scalar element, std::int64_t length, std::string name) {
  return append(opcode, {}, {Type::buffer(element)}, {length}, std::move(name))->result();
}

Value* Builder::outer_array(Opcode opcode, Scalar element, std::int64_t length, std::string name) {
  const SaveAndRestore restore(region, region);
  while (region->parent != nullptr) region = region->parent;
  return array(opcode, element, length, std::move(name));
}

Value* Builder::size(Value* buffer) {
  const Op* array = buffer->producer;
  if (array != nullptr && array->form() == Form::Array) return integer(array->numbers[0]);
  return make(Size, kInt, {buffer});
}

Value* Builder::load(Value* buffer, Value* index, Value* mask, Value* other) {
  if (mask == nullptr) mask = boolean(true);
  if (other == nullptr) other = zero(Type::of(buffer->type.scalar, index->type.lanes));
  return make(Load, other->type, {buffer, mask, other, index});
}

void Builder::store(Value* buffer, Value* index, Value* value, Value* mask) {
  if (mask == nullptr) mask = boolean(true);
  append(Store, {buffer, mask, value, index});
}

Op* Builder::begin_control(Opcode opcode, Values operands, LoopKind kind) {
  Op* op = function.new_op(opcode, location);
  op->operands = std::move(operands);
  if (opcode == For) {
    op->numbers = {static_cast<std::int64_t>(kind)};
    // The step has the index's type, and the initial values follow it.
    function.new_region(op, region, types_of(std::span(op->operands).subspan(2)));
  } else {
    const Types arguments = opcode == While ? types_of(op->operands) : Types{};
    function.new_region(op, region, arguments);
    function.new_region(op, region, arguments);
  }
  return op;
}

const Values& Builder::end_control(Op* op) {
  region = op->body().parent;
  location = op->location;
  add_results(op, types_of(op->body().yields));
  region->ops.push_back(op);
  return op->results;
}

Values Builder::branch(Value* condition, const Branch& if_true, const Branch& if_false,
                       std::string_view text) {
  if (condition->is_constant) return is_true(condition) ? if_true() : if_false();
  Op* op = begin_control(If, {condition});
  op->text = text;
  region = op->regions[0];
  op->regions[0]->yields = if_true();
  region = op->regions[1];
  op->regions[1]->yields = if_false();
  return end_control(op);
}

void Builder::when(Value* condition, const Action& if_true, const Action& if_false,
                   std::string_view text) {
  const auto run = [](const Action& side) {
    if (side) side();
    return Values{};
  };
  branch(condition, [&] { return run(if_true); }, [&] { return run(if_false); }, text);
}

void Builder::for_each(Value* start, Value* stop, Value* step,
                       const std::function<void(Value*)>& body, LoopKind kind) {
  Op* op = begin_control(For, {start, stop, step}, kind);
  region = &op->body();
  body(region->arguments[0]);
  end_control(op);
}

Values Builder::for_loop(Value* start, Value* stop, Value* step, const Values& initial,
                         const ForBody& body, LoopKind kind) {
  Values operands{start, stop, step};
  operands.insert(operands.end(), initial.begin(), initial.end());
  Op* op = begin_control(For, std::move(operands), kind);
  Region& inner = op->body();
  region = &inner;
  inner.yields = body(inner.arguments[0], {inner.carried().begin(), inner.carried().end()});
  return end_control(op);
}

Values Builder::while_loop(const Values& initial, const WhileTest& test, const WhileBody& body) {
  Op* op = begin_control(While, initial);
  region = op->regions[0];
  op->regions[0]->yields = {test(op->regions[0]->arguments)};
  region = op->regions[1];
  op->regions[1]->yields = body(op->regions[1]->arguments);
  return end_control(op);
}

}  // namespace lanewise::ir
