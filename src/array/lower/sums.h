// How additions round.
#pragma once

#include "array/lower/term.h"

namespace lanewise::array {

/// Float32 sums run in Float64, which is more accurate than pairwise summation in whatever order a
/// device adds, and still keeps up with memory.
ir::Scalar accumulator_type(ir::Opcode combiner, ir::Scalar dtype);
/// What an accumulator starts as. An empty sum is +0.0.
std::uint64_t initial_bits(ir::Opcode combiner, ir::Scalar dtype);

/// Fuses products into sums by the uses that they have in the graph. Left to the passes, a product
/// that is computed in two loops might be rounded in one alone, and `x - x.max()` might exceed 0.
class Adder {
 public:
  struct Operand {
    const Term* term = nullptr;
    bool may_fuse = false;  ///< If it is a product, it has no other use.
  };

  Adder(Terms& terms, ir::MathMode math, ir::Location location)
      : terms_(terms), math_(math), location_(location) {}

  const Term* combine(ir::Opcode opcode, Operand left, Operand right) const;
  /// Combines `element` over all values of `variables`, which have constant extents.
  const Term* unroll(ir::Opcode opcode, const Term* element, const Index& variables,
                     bool may_fuse) const;

 private:
  const Term* rounded(const Term* term) const;

  Terms& terms_;
  ir::MathMode math_;
  ir::Location location_;
};

}  // namespace lanewise::array
