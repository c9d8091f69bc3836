#include "emit/llvm/lanes.h"

#include <numeric>

namespace lanewise::emit::llvm {
namespace {

using enum ir::Opcode;

LlvmValue constant_vector(Writer& out, const LlvmType& type, const ir::Numbers& bits) {
  if (type.lanes == 1) return out.constant(type, static_cast<std::uint64_t>(bits[0]));
  return {type, concat('<', Writer::element_list(type, bits), '>')};
}

LlvmValue extract(Writer& out, const LlvmValue& vector, const LlvmValue& lane) {
  if (vector.type.lanes == 1) return vector;
  return out.define({vector.type.element}, "extractelement ", vector, ", ", lane);
}

LlvmValue extract_any_lane(Writer& out, const ir::Op& op) {
  const LlvmValue vector = out.operand(op.operands[0]);
  const int last = vector.type.lanes - 1;
  const ir::Value* wanted = op.operands[1];
  const bool as_bits = vector.type.element == "i1" && last > 0 && last < 64;
  if (wanted->is_constant && !as_bits) {
    return extract(out, vector, out.constant(integer_type(64), wanted->bits & last));
  }
  // The op is pure, so it may run with a lane that nobody asked for.
  const LlvmValue lane = out.binary("and", out.operand(wanted), out.int64(last));
  if (!as_bits) return extract(out, vector, lane);
  // LLVM would take a bool through memory.
  const LlvmValue bits = out.convert("zext", out.mask_bits(vector), lane.type);
  return out.convert("trunc", out.binary("lshr", bits, lane), integer_type(1));
}

LlvmValue shuffle(Writer& out, const ir::Op& op) {
  const LlvmType type = type_of(op.result()->type);
  LlvmValue first = out.operand(op.operands[0]);
  LlvmValue second = out.operand(op.operands[1]);
  const int lanes = first.type.lanes;
  if (type.lanes == 1) {
    const std::int64_t lane = op.numbers[0];
    return extract(out, lane < lanes ? first : second, out.int64(lane % lanes));
  }
  if (type.element == "i1") {
    // LLVM would shift a wider mask that one of these is part of, and bring in its other lanes.
    if (!op.operands[0]->is_constant) first = out.hide_mask(first);
    if (!op.operands[1]->is_constant) second = out.hide_mask(second);
  }
  if (lanes == 1) {
    const LlvmType single{concat("<1 x ", type.element, '>')};
    first = out.convert("bitcast", first, single);
    second = out.convert("bitcast", second, single);
  }
  const LlvmType pattern = type.with("i32");
  return out.define(type, "shufflevector ", first, ", ", second, ", ", pattern, " <",
                    Writer::element_list(pattern, op.numbers), '>');
}

/// `vpermps` or `vpermd`, on one AVX2 or AVX-512 vector.
LlvmValue permute(Writer& out, const ir::Op& op) {
  const LlvmValue table = out.operand(op.operands[0]);
  const bool of_floats = table.type.element == "float";
  std::string_view callee = of_floats ? "x86.avx2.permps" : "x86.avx2.permd";
  if (table.type.lanes == 16) {
    callee = of_floats ? "x86.avx512.permvar.sf.512" : "x86.avx512.permvar.si.512";
  }
  return out.intrinsic(table.type, callee, {table, out.operand(op.operands[1])});
}

LlvmValue query_mask(Writer& out, const ir::Op& op) {
  const LlvmValue mask = out.operand(op.operands[0]);
  const LlvmValue bits = op.operands[0]->type == ir::kInt ? mask : out.mask_bits(mask);
  if (op.is(LaneBits)) return out.convert("zext", bits, integer_type(64));
  if (op.is(Any)) return out.compare("icmp ne", bits, {bits.type, "0"});
  if (op.is(All)) return out.compare("icmp eq", bits, {bits.type, "-1"});
  const LlvmValue zero_is_poison = out.constant(integer_type(1), 0);
  const LlvmValue lane =
      out.intrinsic(bits.type, concat("cttz.", bits.type.suffix()), {bits, zero_is_poison});
  return out.convert(op.operands[0]->type.lanes > 64 ? "trunc" : "zext", lane, integer_type(64));
}

}  // namespace

LlvmValue emit_lane_op(Writer& out, const ir::Op& op) {
  const LlvmType type = type_of(op.result()->type);
  switch (op.opcode) {
    case Iota: {
      ir::Numbers counting(type.lanes);
      std::iota(counting.begin(), counting.end(), 0);
      return constant_vector(out, type, counting);
    }
    case Lanes: return constant_vector(out, type, op.numbers);
    case Splat: return out.splat(out.operand(op.operands[0]), type.lanes);
    case Extract: return extract_any_lane(out, op);
    case Shuffle: return shuffle(out, op);
    case Permute: return permute(out, op);
    case Pack:
    case Unpack: return out.convert("bitcast", out.operand(op.operands[0]), type);
    default: return query_mask(out, op);
  }
}

}  // namespace lanewise::emit::llvm
