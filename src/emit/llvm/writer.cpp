#include "emit/llvm/writer.h"

namespace lanewise::emit::llvm {
namespace {

/// `kInvariant`, `Writer::select` and `Writer::branch` refer to these by number.
constexpr std::string_view kMetadata =
    "!0 = !{}\n"
    "!1 = !{!\"branch_weights\", i32 2000, i32 1}\n"
    "!2 = !{!\"branch_weights\", i32 1, i32 2000}\n";

/// A float is written by its bits, which is exact for a NaN too.
std::string literal(const std::string& element, std::uint64_t bits) {
  if (element == "float") return concat("bitcast (i32 ", literal("i32", bits), " to float)");
  if (element == "double") return concat("bitcast (i64 ", literal("i64", bits), " to double)");
  if (element == "i1") return (bits & 1) != 0 ? "true" : "false";
  const int unused = 64 - std::stoi(element.substr(1));
  return concat(static_cast<std::int64_t>(bits << unused) >> unused);
}

}  // namespace

std::string LlvmType::suffix() const {
  std::string_view name = element;
  if (element == "float") name = "f32";
  if (element == "double") name = "f64";
  if (element == "ptr") name = "p0";
  return lanes == 1 ? std::string(name) : concat('v', lanes, name);
}

LlvmType integer_type(int bits, int lanes) {
  return {concat('i', bits), lanes};
}

LlvmType type_of(ir::Type type) {
  if (type.is_buffer()) return pointer_type();
  switch (type.scalar) {
    case ir::Scalar::Bool: return {"i1", type.lanes};
    case ir::Scalar::Float32: return {"float", type.lanes};
    case ir::Scalar::Float64: return {"double", type.lanes};
    default: return integer_type(ir::bit_size(type.scalar), type.lanes);
  }
}

void append_text(std::string& out, const LlvmType& type) {
  out += type.lanes == 1 ? type.element : concat('<', type.lanes, " x ", type.element, '>');
}

void append_text(std::string& out, const LlvmValue& operand) {
  append_text(out, operand.type);
  out += ' ';
  out += operand.name;
}

void append_text(std::string& out, Label label) {
  out += concat("%b", label.number);
}

LlvmValue Writer::operand(const ir::Value* value) {
  if (value->is_constant) return constant(type_of(value->type), value->bits);
  ensure(!bound_[value->id].name.empty(), "the LLVM emitter met a value before its definition");
  return bound_[value->id];
}

LlvmValue Writer::constant(const LlvmType& type, std::uint64_t bits) {
  if (type.lanes == 1) return {type, literal(type.element, bits)};
  if (bits == 0) return {type, "zeroinitializer"};
  return {type, concat("splat (", constant({type.element}, bits), ')')};
}

LlvmValue Writer::int64(std::int64_t value) {
  return constant(integer_type(64), static_cast<std::uint64_t>(value));
}

std::string Writer::element_list(const LlvmType& type, const ir::Numbers& bits) {
  return joined(bits, ", ", [&](std::uint64_t each) {
    return concat(type.element, ' ', literal(type.element, each));
  });
}

LlvmValue Writer::binary(std::string_view instruction, const LlvmValue& left,
                         const LlvmValue& right) {
  return define(left.type, instruction, ' ', left, ", ", right.name);
}

LlvmValue Writer::compare(std::string_view instruction, const LlvmValue& left,
                          const LlvmValue& right) {
  return define(left.type.with("i1"), instruction, ' ', left, ", ", right.name);
}

LlvmValue Writer::select(const LlvmValue& condition, const LlvmValue& if_true,
                         const LlvmValue& if_false) {
  // Otherwise LLVM makes branches of some, which a search mispredicts.
  const std::string_view hint = condition.type.lanes == 1 ? ", !unpredictable !0" : "";
  return define(if_true.type, "select ", condition, ", ", if_true, ", ", if_false, hint);
}

LlvmValue Writer::convert(std::string_view instruction, const LlvmValue& value,
                          const LlvmType& to) {
  return value.type == to ? value : define(to, instruction, ' ', value, " to ", to);
}

LlvmValue Writer::splat(const LlvmValue& value, int lanes) {
  if (value.type.lanes == lanes) return value;
  const LlvmType type{value.type.element, lanes};
  const LlvmValue first = define(type, "insertelement ", type, " poison, ", value, ", i64 0");
  return define(type, "shufflevector ", first, ", ", type, " poison, ", type.with("i32"),
                " zeroinitializer");
}

LlvmValue Writer::mask_bits(const LlvmValue& mask) {
  const std::string key = concat(mask);
  for (const auto& known : mask_bits_) {
    if (const auto found = known.find(key); found != known.end()) return found->second;
  }
  // LLVM 22 turns a mask made of sign bits, if only its bits are wanted, into an instruction that
  // cannot name registers 16 to 31, and then reads the wrong register.
  return mask_bits_.back()[key] =
             convert("bitcast", hide_mask(mask), integer_type(mask.type.lanes));
}

LlvmValue Writer::fence(const LlvmValue& floats) {
  return intrinsic(floats.type, concat("arithmetic.fence.", floats.type.suffix()), {floats});
}

LlvmValue Writer::hide(const LlvmValue& value, char register_class) {
  return define(value.type, "call ", value.type, R"( asm "", "=)", register_class, R"(,0"()", value,
                ") memory(none)");
}

LlvmValue Writer::hide_mask(const LlvmValue& mask) {
  const int lanes = mask.type.lanes;
  if (!has_mask_registers_ || lanes == 1 || lanes > 64) return mask;
  const auto resize = [&](const LlvmValue& bools, int count) {
    if (bools.type.lanes == count) return bools;
    ir::Numbers kept(count);
    for (int lane = 0; lane < count; ++lane) kept[lane] = std::min(lane, lanes);
    const LlvmType pattern = integer_type(32, count);
    return define(integer_type(1, count), "shufflevector ", bools, ", ", bools.type,
                  " zeroinitializer, ", pattern, " <", element_list(pattern, kept), '>');
  };
  // Inline assembly takes no shorter masks.
  return resize(hide(resize(mask, std::max(lanes, 16)), 'k'), lanes);
}

LlvmValue Writer::intrinsic(const LlvmType& result, std::string_view name,
                            std::initializer_list<LlvmValue> arguments) {
  const std::string types = joined(arguments, ", ", &LlvmValue::type);
  const std::string values = joined(arguments, ", ");
  const std::string callee = concat(result, " @llvm.", name, '(');
  add_global(concat("declare ", callee, types, ')'));
  if (result.element != "void") return define(result, "call ", callee, values, ')');
  line("call ", callee, values, ')');
  return {};
}

void Writer::start_basic_block(Label label) {
  body_ += concat('b', label.number, ":\n");
  current_ = label;
}

void Writer::branch(const LlvmValue& condition, Label if_true, Label if_false, Expect expect) {
  std::string_view weights;
  if (expect == Expect::True) weights = ", !prof !1";
  if (expect == Expect::False) weights = ", !prof !2";
  line("br ", condition, ", label ", if_true, ", label ", if_false, weights);
}

std::string Writer::finish(std::string_view header) const {
  std::string text = concat(header, " {\nb0:\n", prologue_, body_, "}\n\n");
  for (const std::string& global : globals_) text += concat(global, '\n');
  text += kMetadata;
  return text;
}

}  // namespace lanewise::emit::llvm
