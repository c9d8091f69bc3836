// What one element of a node is, in terms of elements of its operands.
#pragma once

#include "graph/term.h"

namespace lanewise::graph {

/// The elements of its operands that one element of a node needs.
struct Needs {
  std::vector<Index> indices;  ///< One for each operand.
  /// The variables that a reduction or product runs over, or the one that a `Take` sets.
  Index bound;
};

using VariableMaker = std::function<Size(const Size& extent)>;

Needs find_needs(const Graph& graph, const Node& node, const Index& index,
                 const VariableMaker& new_variable);

/// The element of any node but a `Read`, a `Reduce` or a `Matmul`, as the type that holds it.
const Term* make_element(Terms& terms, const Graph& graph, const Node& node, const Index& index,
                         const Needs& needs, const std::vector<const Term*>& operands);

/// The op that a `Reduce` or a `Matmul` combines elements with.
ir::Opcode combiner_of(const Node& node);

}  // namespace lanewise::graph
