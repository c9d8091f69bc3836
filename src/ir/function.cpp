#include "ir/function.h"

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>
#include <utility>

#include "support/lists.h"

namespace lanewise::ir {

struct Function::Storage {
  std::deque<Value> values;
  std::deque<Op> ops;
  std::deque<Region> regions;
  std::map<std::tuple<std::uint64_t, Scalar, Kind, int>, Value*> constants;
};

std::array<Value*, 2> Op::incoming(std::size_t at) const {
  return {is_loop() ? initial()[at] : regions[0]->yields[at], body().yields[at]};
}

Function::Function(std::string name)
    : name(std::move(name)), storage_(std::make_unique<Storage>()) {
  body = new_region(nullptr, nullptr);
}

Function::Function(Function&&) noexcept = default;
Function& Function::operator=(Function&&) noexcept = default;
Function::~Function() = default;

Value* Function::add_parameter(std::string parameter_name, Type type) {
  Value* value = new_value(type, nullptr);
  parameters.push_back({.name = std::move(parameter_name), .value = value});
  return value;
}

const Parameter* Function::parameter_of(const Value* value) const {
  if (value->region != nullptr || value->is_constant) return nullptr;
  for (const Parameter& parameter : parameters) {
    if (parameter.value == value) return &parameter;
  }
  return nullptr;
}

const std::string& Function::name_of(const Value* buffer) const {
  const Parameter* parameter = parameter_of(buffer);
  return parameter != nullptr ? parameter->name : buffer->producer->text;
}

SourceSpan Function::span(Location location) const {
  if (location.line == 0 || std::cmp_greater_equal(location.file, files.size())) return {};
  return {path_in(files[location.file]), location.line, location.column, location.end_column};
}

Value* Function::constant(Type type, std::uint64_t bits) {
  Value*& value = storage_->constants[{bits, type.scalar, type.kind, type.lanes}];
  if (value == nullptr) {
    value = new_value(type, nullptr);
    value->is_constant = true;
    value->bits = bits;
  }
  return value;
}

Value* Function::new_value(Type type, Region* region) {
  Value& value = storage_->values.emplace_back();
  value.type = type;
  value.id = static_cast<std::uint32_t>(storage_->values.size() - 1);
  value.region = region;
  return &value;
}

Op* Function::new_op(Opcode opcode, Location location) {
  Op& op = storage_->ops.emplace_back();
  op.opcode = opcode;
  op.location = location;
  return &op;
}

Region* Function::new_region(Op* owner, Region* parent, const Types& arguments) {
  Region& region = storage_->regions.emplace_back();
  region.owner = owner;
  region.parent = parent;
  for (const Type type : arguments) region.arguments.push_back(new_value(type, &region));
  if (owner != nullptr) owner->regions.push_back(&region);
  return &region;
}

std::size_t Function::value_count() const {
  return storage_->values.size();
}

std::string path_in(std::string_view entry) {
  return std::string(entry.substr(0, entry.find('\0')));
}

Types types_of(std::span<Value* const> values) {
  return mapped(values, &Value::type);
}

std::size_t position_in(std::span<Value* const> values, const Value* value) {
  return static_cast<std::size_t>(std::ranges::find(values, value) - values.begin());
}

const Op* loop_of_index(const Value* value) {
  const Op* loop = value->region != nullptr ? value->region->owner : nullptr;
  return loop != nullptr && loop->is(Opcode::For) && value == loop->body().arguments[0] ? loop
                                                                                        : nullptr;
}

std::array<Value*, 2> sides_of(const Value* value) {
  const Op& op = *value->producer;
  if (op.is(Opcode::Select)) return {op.operands[1], op.operands[2]};
  return op.incoming(position_in(op.results, value));
}

bool touches_matrices(const Op& op) {
  const auto is_matrix = [](const Value* value) { return value->type.is_matrix(); };
  return std::ranges::any_of(op.operands, is_matrix) || std::ranges::any_of(op.results, is_matrix);
}

bool encloses(const Region& outer, const Region* inner) {
  while (inner != nullptr && inner != &outer) inner = inner->parent;
  return inner != nullptr;
}

bool always_exits(const Region& region) {
  return std::ranges::any_of(region.ops, [](const Op* op) { return op->is(Opcode::Exit); });
}

bool is_defined_in(const Value* value, const Region& region) {
  return encloses(region, value->region);
}

}  // namespace lanewise::ir
