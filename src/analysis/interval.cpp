#include "analysis/interval.h"

#include "ir/constant.h"

namespace lanewise::analysis {
namespace {

RtRule range_rule_of(ir::Opcode opcode) {
  using enum ir::Opcode;
  switch (opcode) {
    case Add: return kRtAdd;
    case Sub: return kRtSub;
    case Mul: return kRtMul;
    case Neg: return kRtNeg;
    case Abs: return kRtAbs;
    case Shl: return kRtShl;
    case Shr: return kRtShr;
    case FloorDiv: return kRtFloorDiv;
    case TruncDiv: return kRtTruncDiv;
    case Mod: return kRtMod;
    case TruncRem: return kRtTruncRem;
    case Min: return kRtMin;
    case Max: return kRtMax;
    case And: return kRtAnd;
    case Or: return kRtOr;
    case Xor: return kRtXor;
    case Cast: return kRtCast;
    default: return kRtOther;
  }
}

}  // namespace

Interval Interval::of(ir::Scalar scalar) {
  if (is_float(scalar) || byte_size(scalar) == 8) return {};
  return {static_cast<std::int64_t>(least_bits(scalar)),
          static_cast<std::int64_t>(greatest_bits(scalar))};
}

RtNode operation_node(ir::Opcode opcode, ir::Scalar scalar) {
  return {.rule = range_rule_of(opcode),
          .fixed = Interval::of(scalar),
          .is_uint64 = scalar == ir::Scalar::UInt64};
}

Interval result_interval(ir::Opcode opcode, ir::Scalar scalar, Interval a, Interval b) {
  const RtNode node = operation_node(opcode, scalar);
  return Interval::of(rt_operation_range(&node, a, b));
}

Interval index_interval(Interval start, Interval stop, Interval step) {
  return Interval::of(rt_index_range(start, stop, step));
}

}  // namespace lanewise::analysis
