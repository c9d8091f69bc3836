#include "ir/opcode.h"

#include <array>

#include "support/error.h"

namespace lanewise::ir {
namespace {

constexpr std::array kOps{
#define OP(name, mnemonic, form, traits, cost) OpInfo{mnemonic, Form::form, traits, cost},
#include "ir/ops.def"
#undef OP
};

}  // namespace

const OpInfo& info(Opcode opcode) {
  return kOps[static_cast<std::size_t>(opcode)];
}

std::optional<Opcode> find_opcode(std::string_view mnemonic) {
  for (std::size_t index = 0; index < kOps.size(); ++index) {
    if (kOps[index].mnemonic == mnemonic) return static_cast<Opcode>(index);
  }
  return std::nullopt;
}

Opcode combiner(Opcode opcode) {
  using enum Opcode;
  switch (opcode) {
    case BlockSum:
    case AxisSum:
    case PrefixSum:
    case SimdSum:
    case GroupSum:
    case AtomicAdd:
    case ReduceSum: return Add;
    case BlockMax:
    case AxisMax:
    case SimdMax:
    case GroupMax:
    case AtomicMax:
    case ReduceMax: return Max;
    case BlockMin:
    case AxisMin:
    case SimdMin:
    case GroupMin:
    case AtomicMin:
    case ReduceMin: return Min;
    case ReduceMul: return Mul;
    case ReduceAnd: return And;
    case ReduceOr: return Or;
    case ReduceXor: return Xor;
    default: throw InternalError("this op combines nothing");
  }
}

}  // namespace lanewise::ir
