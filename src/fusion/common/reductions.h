// How reductions are added up: in which type, with which rounding, and in which parts. The parts
// depend on the sizes alone, and so does every result.
#pragma once

#include <optional>

#include "fusion/common/middle_form.h"

namespace lanewise::fusion::inline common {

/// How many elements a `Reduce` or a `Matmul` combines into each result.
Size combined_count(const Graph& graph, const Node& node);
/// Whether the node is one of those, and combines enough to need a loop.
bool needs_loop(const Graph& graph, const Node& node);

/// Float32 sums run in Float64, which is more accurate than pairwise summation in whatever order a
/// device adds, and still keeps up with a CPU's memory. It is slow on most GPUs, which use it only
/// to keep a strict sum from depending on the device.
ir::Scalar accumulator_type(const MiddleForm& form, ir::Opcode combiner, ir::Scalar dtype);
/// What an accumulator starts as. An empty sum is +0.0.
std::uint64_t initial_bits(ir::Opcode combiner, ir::Scalar dtype);

/// Writes sums, with the products in them that are to be fused. The passes fuse no others.
class Adder {
 public:
  Adder(graph::Terms& terms, ir::Location location) : terms_(terms), location_(location) {}

  /// `fused` is the position of an operand that is a product, and is not to be rounded.
  const Term* combine(ir::Opcode opcode, const Term* left, const Term* right,
                      std::optional<int> fused) const;
  /// Combines `element` over all values of `variables`, which have constant extents.
  const Term* unroll(ir::Opcode opcode, const Term* element, const Index& variables,
                     bool fuses) const;

 private:
  graph::Terms& terms_;
  ir::Location location_;
};

/// Limits the outermost reduced variable to at most `length` values from `first` on.
void narrow(MiddleForm& form, Definition& definition, const Size& first, const Size& length);
/// The reduction of `definition` alone, stored where `place` says.
Definition with_reduction_of(MiddleForm& form, const Definition& definition, Definition place);

/// Takes the work out of a reduction or a product, which then only combines partial results. Gives
/// what makes those, each from `length` values of the outermost reduced variable. Its first
/// variable counts the parts. Gives nothing, and changes nothing, if there would be just one.
std::optional<Definition> take_out_parts(MiddleForm& form, Definition& definition,
                                         const Size& length);

}  // namespace lanewise::fusion::inline common
