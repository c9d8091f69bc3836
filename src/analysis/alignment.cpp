#include "analysis/alignment.h"

#include <algorithm>
#include <bit>

namespace lanewise::analysis {
namespace {

using namespace ir;
using enum Opcode;

constexpr int kSearchDepth = 8;

int zero_bits(const Value* value, int depth) {
  if (value->is_constant) return std::countr_zero(value->bits);
  if (depth == 0 || value->region == nullptr) return 0;
  const Op* op = value->producer;
  if (op == nullptr) {
    const Op* loop = loop_of_index(value);
    if (loop == nullptr) return 0;
    return std::min(zero_bits(loop->start(), depth - 1), zero_bits(loop->step(), depth - 1));
  }
  const auto of = [&](std::size_t operand) { return zero_bits(op->operands[operand], depth - 1); };
  switch (op->opcode) {
    case Add:
    case Sub:
    case Or:
    case Xor:
    case Min:
    case Max: return std::min(of(0), of(1));
    case Select: return std::min(of(1), of(2));
    case Mul: return std::min(of(0) + of(1), 64);
    case And: return std::max(of(0), of(1));
    case Mod: return std::min(of(0), of(1));
    case Shr: {
      const Value* distance = op->operands[1];
      if (!distance->is_constant || distance->bits >= 64) return 0;
      return std::max(of(0) - static_cast<int>(distance->bits), 0);
    }
    default: return 0;
  }
}

}  // namespace

int known_zero_bits(const Value* value) {
  return zero_bits(value, kSearchDepth);
}

}  // namespace lanewise::analysis
