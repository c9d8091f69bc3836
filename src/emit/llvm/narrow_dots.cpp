#include "emit/llvm/narrow_dots.h"

namespace lanewise::emit::llvm {

LlvmValue emit_narrow_dot(Writer& out, const Target& target, const ir::Op& op) {
  using enum ir::Opcode;
  const LlvmValue sum = out.operand(op.operands[2]);
  const int lanes = sum.type.lanes;
  const auto factor = [&](int at, const std::string& element, int count) {
    const LlvmType type = integer_type(8, count * lanes).with(element);
    return out.convert("bitcast", out.operand(op.operands[at]), type);
  };
  if (op.is(DotInt16)) {
    std::string_view callee = lanes == 4 ? "x86.sse2.pmadd.wd" : "x86.avx2.pmadd.wd";
    if (lanes == 16) callee = "x86.avx512.pmaddw.d.512";
    const LlvmValue pairs =
        out.intrinsic(sum.type, callee, {factor(0, "i16", 2), factor(1, "i16", 2)});
    return out.binary("add", sum, pairs);
  }
  if (op.is(DotBFloat16)) {
    const LlvmValue total = out.convert("bitcast", sum, sum.type.with("float"));
    const std::string callee = target.is_x86() ? concat("x86.avx512bf16.dpbf16ps.", 32 * lanes)
                                               : "aarch64.neon.bfdot.v4f32.v8bf16";
    const LlvmValue result =
        out.intrinsic(total.type, callee, {total, factor(0, "bfloat", 2), factor(1, "bfloat", 2)});
    return out.convert("bitcast", result, sum.type);
  }
  if (op.is(DotInt8)) {
    return out.intrinsic(sum.type, "aarch64.neon.sdot.v4i32.v16i8",
                         {sum, factor(0, "i8", 4), factor(1, "i8", 4)});
  }
  // LLVM 22 takes bytes here, but upgrades this form, which is the only one that LLVM 20 knows.
  return out.intrinsic(sum.type, concat("x86.avx512.vpdpbusd.", 32 * lanes),
                       {sum, out.operand(op.operands[0]), out.operand(op.operands[1])});
}

}  // namespace lanewise::emit::llvm
