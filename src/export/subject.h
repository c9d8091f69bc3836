// What is exported: a kernel or a fused function, in one form. Its interface is a list of
// parameters, and each of its traces says how sizes follow from them.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "fusion/lower.h"
#include "runtime/command.h"
#include "runtime/launch.h"

namespace lanewise::exporting {

/// Of lanewise.h, and of the launch description.
inline constexpr int kInterfaceVersion = 1;

enum class Role : std::uint8_t { Scalar, Programs, Unused, Read, Written, Result };

/// All of its names are identifiers that no other parameter has.
struct Parameter {
  std::string name;
  Role role = Role::Scalar;
  ir::Scalar dtype = ir::Scalar::Int64;
  std::vector<std::string> sizes;    ///< One for each axis.
  std::vector<std::string> strides;  ///< Likewise, or none if it is contiguous.
  bool is_flat = false;              ///< Its one axis stands for any shape of that size.
  std::int64_t example = 0;          ///< A scalar's word, in the call that it was compiled for.

  bool is_array() const { return role >= Role::Unused; }
};

/// An array or a scalar, as one trace sees it.
struct SymbolicView {
  graph::Shape sizes;  ///< An integer that takes part in sizes has its symbol here.
  graph::Shape strides;
};

/// An array that a fused function has captured. Its elements are exported with the code.
struct Constant {
  int number = 0;  ///< Among those of the whole export.
  SymbolicView operand;
};

struct Trace {
  graph::Graph graph;                  ///< A kernel's is empty.
  std::vector<SymbolicView> operands;  ///< For each parameter. Only a result's may be formulas.
  std::vector<Constant> constants;
  graph::SymbolValues examples;  ///< One for each symbol.
};

struct Subject {
  std::string name;  ///< An identifier that starts with `lw_`.
  std::string title;
  std::vector<Parameter> parameters;  ///< The grid comes first, and the results last.
  std::vector<Trace> traces;          ///< The most general comes last.
  /// Among the parameters in the example. One that is paired with itself may repeat its elements.
  std::vector<graph::Overlap> overlaps;

  std::shared_ptr<const ir::Function> kernel;  ///< Null for a fused function.
  bool implicit_barriers = false;
  ir::Specialization specialization;

  int count(Role role) const;
};

Subject describe_kernel(std::string name, const runtime::Command& command);

struct TracedGraph {
  graph::Graph graph;
  std::vector<int> constants;  ///< The numbers of its last arguments, which it captured.

  auto fields() { return std::tie(graph, constants); }
};

/// The views of the example are never followed. Throws a Compile error if a constant is assigned
/// to.
Subject describe_function(std::string name, std::vector<TracedGraph> graphs,
                          const std::vector<std::variant<std::int64_t, runtime::View>>& given);

}  // namespace lanewise::exporting
