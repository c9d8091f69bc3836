#include "emit/llvm/elementwise.h"

#include <algorithm>
#include <array>

namespace lanewise::emit::llvm {
namespace {

using enum ir::Opcode;
using ir::Scalar;

/// An instruction, or after an `@` an intrinsic that is overloaded on the operands' type.
struct Spelling {
  ir::Opcode opcode;
  std::string_view on_signed;
  std::string_view on_unsigned;  ///< And on bools.
  std::string_view on_floats;
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {Add, "add", "add", "fadd"},
    {Sub, "sub", "sub", "fsub"},
    {Mul, "mul", "mul", "fmul"},
    {Div, "", "", "fdiv"},
    {TruncDiv, "sdiv", "udiv", ""},
    {TruncRem, "srem", "urem", ""},
    {Neg, "", "", "fneg"},
    {Abs, "", "", "@fabs"},
    {Min, "@smin", "@umin", "@minimum"},
    {Max, "@smax", "@umax", "@maximum"},
    {And, "and", "and", ""},
    {Or, "or", "or", ""},
    {Xor, "xor", "xor", ""},
    {Fma, "", "", "@fma"},
    {MulAdd, "", "", "@fmuladd"},
    {Sqrt, "", "", "@sqrt"},
    {Floor, "", "", "@floor"},
    {Ceil, "", "", "@ceil"},
    {Round, "", "", "@roundeven"},
    {Trunc, "", "", "@trunc"},
    {CopySign, "", "", "@copysign"},
    {Eq, "icmp eq", "icmp eq", "fcmp oeq"},
    {Ne, "icmp ne", "icmp ne", "fcmp une"},
    {Lt, "icmp slt", "icmp ult", "fcmp olt"},
    {Le, "icmp sle", "icmp ule", "fcmp ole"},
});

std::string_view spelling(ir::Opcode opcode, Scalar scalar) {
  const auto* row = std::ranges::find(kSpellings, opcode, &Spelling::opcode);
  std::string_view found;
  if (row != kSpellings.end() && !is_narrow_float(scalar)) {
    found = is_signed(scalar) ? row->on_signed : row->on_unsigned;
    if (is_float(scalar)) found = row->on_floats;
  }
  if (found.empty()) {
    throw InternalError(concat("the LLVM emitter has no ", ir::info(opcode).mnemonic, " on ",
                               ir::mnemonic(scalar)));
  }
  return found;
}

LlvmValue from_table(Writer& out, const ir::Op& op) {
  const std::string_view name = spelling(op.opcode, op.operands[0]->type.scalar);
  const std::size_t count = op.operands.size();
  const LlvmValue first = out.operand(op.operands[0]);
  const LlvmValue last = out.operand(op.operands.back());
  if (name.starts_with('@')) {
    const std::string callee = concat(name.substr(1), '.', first.type.suffix());
    if (count == 1) return out.intrinsic(first.type, callee, {first});
    if (count == 2) return out.intrinsic(first.type, callee, {first, last});
    return out.intrinsic(first.type, callee, {first, out.operand(op.operands[1]), last});
  }
  if (count == 1) return out.define(first.type, name, ' ', first);
  return out.define(type_of(op.result()->type), name, ' ', first, ", ", last.name);
}

/// In LLVM an over-wide shift gives poison.
LlvmValue shift(Writer& out, const ir::Op& op) {
  const Scalar scalar = op.result()->type.scalar;
  const LlvmValue value = out.operand(op.operands[0]);
  const LlvmValue distance = out.operand(op.operands[1]);
  const std::uint64_t widest = ir::bit_size(scalar) - 1;
  const bool keeps_sign = op.is(Shr) && is_signed(scalar);
  std::string_view instruction = keeps_sign ? "ashr" : "lshr";
  if (op.is(Shl)) instruction = "shl";
  if (op.operands[1]->is_constant && op.operands[1]->bits <= widest) {
    return out.binary(instruction, value, distance);
  }
  if (keeps_sign) {
    const LlvmValue limit = out.constant(value.type, widest);
    const std::string callee = concat("umin.", value.type.suffix());
    return out.binary(instruction, value, out.intrinsic(value.type, callee, {distance, limit}));
  }
  const LlvmValue in_range =
      out.compare("icmp ult", distance, out.constant(value.type, widest + 1));
  const LlvmValue shifted = out.binary(instruction, value, distance);
  return out.select(in_range, shifted, out.constant(value.type, 0));
}

LlvmValue cast(Writer& out, const LlvmValue& value, Scalar from, Scalar to) {
  const LlvmType type = type_of(ir::Type::of(to, value.type.lanes));
  if (from == to) return value;
  // Without the fences LLVM narrows nearby arithmetic to `half`, which it then does lane by lane.
  if (from == Scalar::Float16) {
    const LlvmValue half = out.convert("bitcast", value, type.with("half"));
    const LlvmValue widened = out.fence(out.convert("fpext", half, type.with("float")));
    return cast(out, widened, Scalar::Float32, to);
  }
  if (from == Scalar::Float32 && to == Scalar::Float16) {
    const LlvmValue half = out.convert("fptrunc", out.fence(value), type.with("half"));
    return out.convert("bitcast", half, type);
  }
  ensure(!is_narrow_float(from) && !is_narrow_float(to),
         "a cast of a narrow float was not legalised");
  if (to == Scalar::Bool)
    return out.compare(spelling(Ne, from), value, out.constant(value.type, 0));
  const bool narrows = ir::byte_size(to) < ir::byte_size(from);
  if (is_float(from) && is_float(to))
    return out.convert(narrows ? "fptrunc" : "fpext", value, type);
  if (is_float(to)) return out.convert(is_signed(from) ? "sitofp" : "uitofp", value, type);
  if (is_float(from)) {
    const std::string_view name = is_signed(to) ? "fptosi.sat." : "fptoui.sat.";
    return out.intrinsic(type, concat(name, type.suffix(), '.', value.type.suffix()), {value});
  }
  if (narrows) return out.convert("trunc", value, type);
  return out.convert(is_signed(from) ? "sext" : "zext", value, type);
}

/// AVX-512's `vrsqrt14ps`, on a vector of 128, 256 or 512 bits.
LlvmValue rsqrt_estimate(Writer& out, const LlvmValue& value) {
  const int lanes = value.type.lanes;
  const LlvmValue every_lane = out.constant(integer_type(std::max(lanes, 8)), ~0ULL);
  return out.intrinsic(value.type, concat("x86.avx512.rsqrt14.ps.", lanes * 32),
                       {value, value, every_lane});
}

/// AVX-512's `vscalef`, on a vector of 128, 256 or 512 bits.
LlvmValue scale(Writer& out, const ir::Op& op) {
  const ir::Type type = op.result()->type;
  const int bits = type.lanes * ir::bit_size(type.scalar);
  const std::string callee =
      concat("x86.avx512.mask.scalef.", type.scalar == Scalar::Float32 ? "ps." : "pd.", bits);
  const LlvmValue value = out.operand(op.operands[0]);
  const LlvmValue power = out.operand(op.operands[1]);
  const LlvmValue every_lane = out.constant(integer_type(std::max(type.lanes, 8)), ~0ULL);
  if (bits < 512) return out.intrinsic(value.type, callee, {value, power, value, every_lane});
  const LlvmValue current_rounding = out.constant(integer_type(32), 4);
  return out.intrinsic(value.type, callee, {value, power, value, every_lane, current_rounding});
}

/// `trunc` or `cast_in_range`, without RISC-V's vector instructions that round toward zero. QEMU
/// before version 8 aborts at those.
LlvmValue truncate_by_flooring(Writer& out, const ir::Op& op) {
  const LlvmValue value = out.operand(op.operands[0]);
  const std::string suffix = value.type.suffix();
  const LlvmValue magnitude = out.intrinsic(value.type, concat("fabs.", suffix), {value});
  const LlvmValue floored = out.intrinsic(value.type, concat("floor.", suffix), {magnitude});
  LlvmValue whole = out.intrinsic(value.type, concat("copysign.", suffix), {floored, value});
  if (op.is(Trunc)) return whole;
  const LlvmType type = type_of(op.result()->type);
  return out.define(type, "freeze ",
                    out.intrinsic(type, concat("lrint.", type.suffix(), '.', suffix), {whole}));
}

}  // namespace

LlvmValue emit_elementwise(Writer& out, const Target& target, const ir::Op& op) {
  if ((op.is(Trunc) || op.is(CastInRange)) && op.result()->type.is_vector() &&
      target.architecture == "riscv64") {
    return truncate_by_flooring(out, op);
  }
  const Scalar from = op.operands[0]->type.scalar;
  const Scalar to = op.result()->type.scalar;
  const LlvmType type = type_of(op.result()->type);
  const LlvmValue first = out.operand(op.operands[0]);
  if (op.is(Neg) && !is_float(to)) return out.binary("sub", out.constant(type, 0), first);
  if (op.is(Abs) && is_unsigned(to)) return out.operand(op.operands[0]);
  if (op.is(Abs) && is_signed(to)) {
    const LlvmValue least_is_poison = out.constant(integer_type(1), 0);
    return out.intrinsic(type, concat("abs.", type.suffix()), {first, least_is_poison});
  }
  switch (op.opcode) {
    case Not: return out.binary("xor", first, out.constant(type, ~0ULL));
    case Shl:
    case Shr: return shift(out, op);
    case Scale: return scale(out, op);
    case RsqrtEstimate: return rsqrt_estimate(out, first);
    case Cast: return cast(out, first, from, to);
    case Bitcast: return out.convert("bitcast", first, type);
    case CastInRange: return out.define(type, "freeze ", out.convert("fptosi", first, type));
    case Select: {
      const LlvmValue if_true = out.operand(op.operands[1]);
      return out.select(first, if_true, out.operand(op.operands[2]));
    }
    default: return from_table(out, op);
  }
}

}  // namespace lanewise::emit::llvm
