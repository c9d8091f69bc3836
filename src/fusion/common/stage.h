// What fusion makes: kernels, and the memory that passes between them.
#pragma once

#include "graph/graph.h"
#include "graph/term.h"

namespace lanewise::fusion::inline common {

// Fusion works in the graph's terms.
using graph::Atom, graph::Index, graph::Size, graph::Term, graph::TermKind;
using graph::Graph, graph::kNone, graph::Node, graph::NodeId, graph::NodeKind;

/// Where one parameter of a stage gets its value.
struct Source {
  enum class Kind : std::uint8_t {
    Argument,   ///< The call's argument `position`: a tensor, a float (as f64) or a bool.
    Result,     ///< The buffer `graph.results[position]`.
    Temporary,  ///< `plan.temporaries[position]`.
    Integer,    ///< The value of `size`.
  };
  Kind kind = Kind::Argument;
  int position = 0;
  Size size;
};

struct Stage {
  std::shared_ptr<const ir::Function> function;
  std::vector<Source> sources;  ///< One for each parameter.
  Size programs;                ///< Along axis 0. It may be zero.
  int threads = 1;              ///< Of each program, along axis 0.
};

/// Memory with one axis, which need not be cleared, and is free again after the last stage.
struct Temporary {
  ir::Scalar dtype = ir::Scalar::Float32;
  Size length;
};

struct Plan {
  std::vector<Stage> stages;  ///< They run in order.
  std::vector<Temporary> temporaries;
};

}  // namespace lanewise::fusion::inline common
