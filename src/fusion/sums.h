// How additions round.
#pragma once

#include <optional>

#include "fusion/term.h"

namespace lanewise::array {

/// Float32 sums run in Float64, which is more accurate than pairwise summation in whatever order a
/// device adds, and still keeps up with memory.
ir::Scalar accumulator_type(ir::Opcode combiner, ir::Scalar dtype);
/// What an accumulator starts as. An empty sum is +0.0.
std::uint64_t initial_bits(ir::Opcode combiner, ir::Scalar dtype);

/// Writes sums, with the products in them that are to be fused. The passes fuse no others.
class Adder {
 public:
  Adder(Terms& terms, ir::Location location) : terms_(terms), location_(location) {}

  /// `fused` is the position of an operand that is a product, and is not to be rounded.
  const Term* combine(ir::Opcode opcode, const Term* left, const Term* right,
                      std::optional<int> fused) const;
  /// Combines `element` over all values of `variables`, which have constant extents.
  const Term* unroll(ir::Opcode opcode, const Term* element, const Index& variables,
                     bool fuses) const;

 private:
  Terms& terms_;
  ir::Location location_;
};

}  // namespace lanewise::array
