// Element-wise operations and conversions.
#include <algorithm>
#include <array>

#include "graph/builder/state.h"
#include "ir/constant.h"
#include "support/text.h"

namespace lanewise::graph::builder {
namespace {

using State = GraphBuilder::State;
using ir::Form;
using ir::Opcode;
using ir::Scalar;

/// The array API's name, where it differs from the IR's.
std::string_view standard_name(Opcode opcode) {
  switch (opcode) {
    case Opcode::Sub: return "subtract";
    case Opcode::Mul: return "multiply";
    case Opcode::Div: return "divide";
    case Opcode::FloorDiv: return "floor_divide";
    case Opcode::Mod: return "remainder";
    case Opcode::Neg: return "negative";
    case Opcode::Min: return "minimum";
    case Opcode::Max: return "maximum";
    case Opcode::And: return "bitwise_and";
    case Opcode::Or: return "bitwise_or";
    case Opcode::Xor: return "bitwise_xor";
    case Opcode::Not: return "bitwise_invert";
    case Opcode::Shl: return "bitwise_left_shift";
    case Opcode::Shr: return "bitwise_right_shift";
    case Opcode::Eq: return "equal";
    case Opcode::Ne: return "not_equal";
    case Opcode::Lt: return "less";
    case Opcode::Le: return "less_equal";
    case Opcode::Select: return "where";
    default: return ir::info(opcode).mnemonic;
  }
}

std::size_t operand_count(Form form) {
  if (form == Form::Unary) return 1;
  return form == Form::Binary || form == Form::Compare ? 2 : 3;
}

/// Whether an operand's last bit can change the result by more than rounding.
bool is_discontinuous(Opcode opcode) {
  using enum Opcode;
  constexpr std::array kStepped{Floor, Ceil, Round, Trunc, FloorDiv, Mod, Fmod};
  return ir::info(opcode).form == Form::Compare || std::ranges::count(kStepped, opcode) != 0;
}

template <typename Describe>
std::string listed(const std::vector<Array>& arrays, const Describe& describe) {
  std::string text;
  for (const Array& array : arrays) {
    const char* separator = &array == &arrays.back() ? " and " : ", ";
    text += concat(text.empty() ? "" : separator, describe(array));
  }
  return text;
}

std::string_view type_name(const Array& array) {
  if (!array.weak) return ir::user_name(array.dtype);
  if (array.dtype == Scalar::Bool) return "bool";
  return ir::is_float(array.dtype) ? "float" : "int";
}

void check_fits(const State& state, const Array& array, Scalar dtype, std::string_view name) {
  if (!array.weak || array.dtype != Scalar::Int64 || !ir::is_integer(dtype)) return;
  const Node& node = state.graph.nodes[state.storages[array.storage].value];
  if (node.kind != NodeKind::Constant) return;
  const auto value = static_cast<std::int64_t>(node.bits);
  if (ir::wrap_bits(dtype, node.bits) != node.bits || (value < 0 && ir::is_unsigned(dtype))) {
    state.fail_value(concat(name, ": the integer ", value, " does not fit ", ir::user_name(dtype)),
                     "Convert the array to a wider dtype first.");
  }
}

/// Compares a UInt64 with a signed integer, which no one type holds both of.
Array compare_across_signs(GraphBuilder& build, Opcode opcode, std::vector<Array> operands) {
  const std::size_t with_sign = ir::is_signed(operands[0].dtype) ? 0 : 1;
  const Array is_negative = build.apply(Opcode::Lt, {operands[with_sign], build.integer(0)});
  const bool if_negative = opcode == Opcode::Ne || (opcode != Opcode::Eq && with_sign == 0);
  operands[with_sign] = build.astype(operands[with_sign], Scalar::UInt64);
  return build.apply(Opcode::Select,
                     {is_negative, build.boolean(if_negative), build.apply(opcode, operands)});
}

/// Powers that NumPy, too, computes with one cheaper op.
std::optional<Array> simple_power(GraphBuilder& build, const State& state, const Array& base,
                                  const Array& exponent) {
  const NodeId value = state.storages[exponent.storage].value;
  if (!exponent.weak || !ir::is_float(base.dtype)) return std::nullopt;
  const Node& node = state.graph.nodes[value];
  if (node.kind != NodeKind::Constant) return std::nullopt;
  const double power = ir::is_float(node.dtype)
                           ? ir::bits_to_float(node.dtype, node.bits)
                           : static_cast<double>(static_cast<std::int64_t>(node.bits));
  if (power == 2) return build.apply(Opcode::Mul, {base, base});
  if (power == 0.5) return build.apply(Opcode::Sqrt, {base});
  if (power == -1) return build.apply(Opcode::Div, {build.integer(1), base});
  if (power == 3 && state.graph.math == ir::MathMode::Fast) {
    return build.apply(Opcode::Mul, {build.apply(Opcode::Mul, {base, base}), base});
  }
  return std::nullopt;
}

}  // namespace

Array GraphBuilder::apply(Opcode opcode, const std::vector<Array>& operands,
                          std::string_view name) {
  State& self = state();
  const Form form = ir::info(opcode).form;
  ensure(opcode <= Opcode::Select && operands.size() == operand_count(form),
         "not an element-wise op on that many arrays");
  if (name.empty()) name = standard_name(opcode);

  std::vector<ElementType> types;
  Shape shape;
  for (const Array& operand : operands) {
    self.check_alive(operand);
    types.push_back(type_of(operand));
    const std::optional<Shape> common = self.broadcast_shapes(shape, operand.shape());
    if (!common) {
      const auto shape_of = [&](const Array& array) { return self.text(array.shape()); };
      self.fail_value(lanewise::concat(name, ": the shapes ", listed(operands, shape_of),
                                       " do not broadcast together"));
    }
    shape = *common;
  }
  std::optional<ElementwiseRule> rule = elementwise_rule(opcode, types);
  if (!rule)
    self.fail_type(lanewise::concat(name, " is not defined on ", listed(operands, type_name)));
  if (opcode == Opcode::Pow) {
    if (auto power = simple_power(*this, self, operands[0], operands[1])) return *power;
  }
  if (form == Form::Compare && ir::is_integer(types[0].dtype) && ir::is_integer(types[1].dtype)) {
    const bool has_uint64 = types[0].dtype == Scalar::UInt64 || types[1].dtype == Scalar::UInt64;
    if (has_uint64 && (ir::is_signed(types[0].dtype) || ir::is_signed(types[1].dtype))) {
      return compare_across_signs(*this, opcode, operands);
    }
    // A Python integer may lie outside the range of the array that it is compared with.
    if (types[0].weak || types[1].weak) rule->operands.dtype = Scalar::Int64;
  }

  Node node{.kind = NodeKind::Elementwise, .dtype = rule->result.dtype, .shape = shape};
  node.opcode = rule->opcode;
  for (Array operand : operands) {
    const bool is_condition = opcode == Opcode::Select && node.operands.empty();
    const Scalar dtype = is_condition ? Scalar::Bool : rule->operands.dtype;
    check_fits(self, operand, dtype, name);
    // So that an element that was stored as 0.1 equals 0.1.
    if (form == Form::Compare && operand.weak) operand = self.cast(operand, dtype);
    if (is_discontinuous(opcode) && operand.dtype == dtype) operand = self.rounded(operand);
    const std::optional<Array> stretched = self.broadcast(self.convert(operand, dtype), shape);
    ensure(stretched.has_value(), "an operand does not broadcast to the common shape");
    node.operands.push_back(self.value(*stretched));
  }
  const bool is_copy = rule->opcode == Opcode::Cast;
  return self.array_of(is_copy ? node.operands[0] : self.add(std::move(node)), rule->result);
}

Array GraphBuilder::detach(const Array& array) {
  State& self = state();
  Node node{.kind = NodeKind::View, .dtype = array.dtype, .shape = array.shape(), .detached = true};
  node.operands = {self.value(array)};
  node.map = IndexMap::identity(array.shape());
  return self.array_of(self.add(std::move(node)), type_of(array));
}

Array GraphBuilder::bitcast(const Array& array, Scalar dtype) {
  State& self = state();
  const auto is_plain = [](Scalar it) { return it == computed_as(it) && it != Scalar::Bool; };
  if (!is_plain(dtype) || !is_plain(array.dtype) ||
      ir::byte_size(dtype) != ir::byte_size(array.dtype)) {
    self.fail_type(lanewise::concat("the bits of an array of ", ir::user_name(array.dtype),
                                    " cannot be taken as ", ir::user_name(dtype)));
  }
  if (dtype == array.dtype) return copy(array);
  Node node{.kind = NodeKind::Elementwise, .dtype = dtype, .shape = array.shape()};
  node.opcode = Opcode::Bitcast;
  node.operands = {self.value(array)};
  return self.add_array(std::move(node));
}

Array GraphBuilder::astype(const Array& array, Scalar dtype) {
  State& self = state();
  const Array source = dtype == array.dtype ? array : self.rounded(array);
  if (ir::is_narrow_float(dtype) || computed_as(array.dtype) != dtype)
    return self.cast(source, dtype);
  return self.array_of(self.value(source), {dtype});
}

}  // namespace lanewise::graph::builder
