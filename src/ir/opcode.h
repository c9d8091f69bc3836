// The opcodes of ops.def, and what the table says of each.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace lanewise::ir {

enum class Opcode : std::uint8_t {
#define OP(name, mnemonic, form, traits, cost) name,
#include "ir/ops.def"
#undef OP
};

/// The layout of an op's operands, attributes and results.
enum class Form : std::uint8_t {
  Unary,
  Binary,
  Ternary,
  Compare,
  Select,
  Convert,
  Query,
  AxisQuery,
  Array,
  BufferQuery,
  Access,
  Iota,
  Splat,
  BlockReduction,
  Rearrange,
  BlockTake,
  AlongAxis,
  Dot,
  Barrier,
  Collective,
  Exchange,
  MatrixAccess,
  MatrixMac,
  If,
  For,
  While,
  Exit,
  Assert,
  Print,
  Report,
  Lanes,
  Table,
  Extract,
  Shuffle,
  Permute,
  Unpack,
  GatherWords,
  MaskQuery,
};

using Traits = std::uint32_t;
inline constexpr Traits kNone = 0;
inline constexpr Traits kPure = 1U << 0;  ///< May be removed, repeated or run when not asked for.
inline constexpr Traits kCommutes = 1U << 1;
inline constexpr Traits kMath = 1U << 2;
inline constexpr Traits kOnBools = 1U << 3;
inline constexpr Traits kOnIntegers = 1U << 4;
inline constexpr Traits kOnFloats = 1U << 5;  ///< Not on narrow floats.
inline constexpr Traits kReads = 1U << 6;     ///< Operand 0 is the buffer.
inline constexpr Traits kWrites = 1U << 7;    ///< Operand 0 is the buffer.
inline constexpr Traits kAtomic = 1U << 8;
inline constexpr Traits kReduces = 1U << 9;
inline constexpr Traits kEffect = 1U << 10;  ///< Matters even if nothing uses its result.
inline constexpr Traits kPerThread = 1U << 11;
inline constexpr Traits kSimdWide = 1U << 12;
inline constexpr Traits kProgramWide = 1U << 13;
inline constexpr Traits kDivides = 1U << 14;  ///< Gives a whole quotient, or its remainder.

struct OpInfo {
  std::string_view mnemonic;
  Form form;
  Traits traits;
  int cost;
};

const OpInfo& info(Opcode opcode);
std::optional<Opcode> find_opcode(std::string_view mnemonic);

/// Whether the op has any of `traits`.
inline bool has(Opcode opcode, Traits traits) {
  return (info(opcode).traits & traits) != 0;
}
/// Whether each lane of the result depends on that lane of the operands alone.
inline bool is_elementwise(Opcode opcode) {
  return info(opcode).form <= Form::Convert;
}

inline bool is_narrow_dot(Opcode opcode) {
  return info(opcode).form == Form::Ternary && (info(opcode).traits & kOnIntegers) != 0;
}

/// The element-wise op that a block reduction, collective, atomic or grid reduction combines values
/// with.
Opcode combiner(Opcode opcode);

}  // namespace lanewise::ir
