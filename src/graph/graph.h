// The array graph: what a fused function or an eager operation does, in the order that it does it.
//
// Every node but `Write` and `Chunks` is a pure value, and its operands come before it. Shapes and
// types are explicit: nothing broadcasts or converts by itself. Memory is reached only by `Read`
// and `Write`, each through a view, so that the gradient of either is the other on an adjoint
// buffer, and the gradient of a loop is a loop.
#pragma once

#include <string>
#include <vector>

#include "graph/index_map.h"
#include "ir/function.h"

namespace lanewise::graph {

using NodeId = int;
inline constexpr int kNone = -1;

/// No node holds the last two: the builder writes them as a minimum over positions.
enum class Reduction : std::uint8_t { Sum, Max, Min, ArgMax, ArgMin };

enum class NodeKind : std::uint8_t {
  Constant,     ///< `bits` in every element.
  Scalar,       ///< The run-time float or bool that is argument `argument`. It has no axes.
  Position,     ///< `map.source[0]` as an Int64: a size, or each element's own coordinate.
  Read,         ///< The view `map` of `buffer`, as it is at this point.
  View,         ///< The view `map` of the operand.
  Elementwise,  ///< `opcode` on operands of this node's shape. An `assert` gives its operand, or
                ///< fails with `messages[bits]`.
  Concat,       ///< The operands, joined along `axes[0]`.
  Take,         ///< (source, indices): the axes of the indices stand in for `axes[0]`. If it
                ///< `is_along`, they have this node's shape, and each picks from its own line.
  Reduce,       ///< `reduction` over `axes`, which are sorted and are dropped.
  Matmul,       ///< ([..., m, k], [..., k, n]), with equal leading axes.
  Write,        ///< Stores the operand in the view `map` of `buffer`. A scatter stores one element
                ///< of each line along `axes[0]`, where its second operand says. The node and both
                ///< operands have length 1 there, so no two elements collide.
  Chunks,       ///< Runs `loops[loop]`, whose bodies' nodes follow this one.
};

struct Node {
  NodeKind kind = NodeKind::Constant;
  /// A half is held as a Float32, and is rounded only by a `cast` or a `Write`.
  ir::Scalar dtype = ir::Scalar::Float32;
  Shape shape;
  std::vector<NodeId> operands;
  int body = kNone;  ///< The innermost chunk body that holds it.
  ir::Location location;

  ir::Opcode opcode = ir::Opcode::Add;
  Reduction reduction = Reduction::Sum;
  std::vector<int> axes;
  IndexMap map;
  std::uint64_t bits = 0;
  int argument = kNone;
  int buffer = kNone;
  int loop = kNone;
  bool detached = false;  ///< No gradient flows through it.
  /// A view of its first operand whose gradient is not derived. The second is the node that stands
  /// for that gradient. Pairs of an input and its gradient follow, which the nodes between the
  /// second and this one compute. No other node uses those, and only a backward pass runs them.
  bool has_rule = false;
  bool is_along = false;

  bool is_scatter() const { return kind == NodeKind::Write && !axes.empty(); }

  friend bool operator==(const Node&, const Node&) = default;
};

struct Buffer {
  enum class Role : std::uint8_t { Argument, Result, Variable };
  Role role = Role::Variable;  ///< A variable is a computed array that is later assigned into.
  int position = 0;            ///< Among the arguments, or among the results.
  std::string name;
  ir::Scalar dtype = ir::Scalar::Float32;
  Shape shape;
  bool contiguous = true;
  int body = kNone;  ///< Each run of this body has a variable of its own.

  friend bool operator==(const Buffer&, const Buffer&) = default;
};

/// What a loop does for the chunks of one size.
struct Body {
  int loop = kNone;
  std::int64_t size = 1;
  Size start;  ///< A symbol, which takes the values `first + size * i` for `i` below `count`.
  Size first;
  Size count;
  NodeId begin = 0;  ///< Its nodes, with those of loops within it.
  NodeId end = 0;
  /// Whether the windows within it are in bounds for every run if they are for the first and last.
  bool windows_are_linear = false;

  friend bool operator==(const Body&, const Body&) = default;
};

struct Loop {
  int parent = kNone;  ///< The body that holds it.
  Size start;
  Size stop;
  std::vector<int> bodies;  ///< By falling size. The last has size 1.

  friend bool operator==(const Loop&, const Loop&) = default;
};

struct Parameter {
  enum class Kind : std::uint8_t { Tensor, Integer, Float };
  Kind kind = Kind::Tensor;
  std::string name;
  int buffer = kNone;
  /// A tensor's sizes, or an integer's value, as the call gives them: constants and bare symbols.
  Shape sizes;

  friend bool operator==(const Parameter&, const Parameter&) = default;
};

enum class Relation : std::uint8_t { Equal, NotEqual, Less, LessEqual };

/// What the trace assumed. A call for which it is false needs another trace.
struct Guard {
  Relation relation = Relation::Equal;
  Size left;
  Size right;

  friend bool operator==(const Guard&, const Guard&) = default;
};

/// A call is a Bounds error unless `0 <= begin <= end <= extent`, in every run of `body`.
struct Window {
  Size begin;
  Size end;
  Size extent;
  int body = kNone;
  std::string subject;  ///< Such as "axis 0 of 'x'".
  ir::Location location;

  friend bool operator==(const Window&, const Window&) = default;
};

struct Graph {
  std::string name;
  ir::MathMode math = ir::MathMode::Fast;
  std::vector<std::string> files;
  std::vector<std::string> messages;
  std::vector<Parameter> arguments;
  std::vector<Buffer> buffers;
  std::vector<int> results;  ///< Buffers.
  std::vector<Node> nodes;
  std::vector<Loop> loops;
  std::vector<Body> bodies;
  std::vector<Guard> guards;
  std::vector<Window> windows;
  /// The symbols that became constants, for sizes that the tracer's caller has kept.
  std::vector<std::pair<int, std::int64_t>> fixed_symbols;
  int symbol_count = 0;

  SourceSpan span(ir::Location location) const;
  /// Gives its number. A variable is named after that, and a result is added to `results`.
  int add_buffer(Buffer buffer);
  /// A `Write` node, which is not yet added.
  Node write(int buffer, const IndexMap& map, NodeId value) const;
  Node scatter(int buffer, const IndexMap& map, int axis, NodeId indices, NodeId value) const;
  /// The body that holds the loop of `body`.
  int parent_of(int body) const { return loops[bodies[body].loop].parent; }
  /// Whether `body` is `outer` or lies within it. `kNone` is the whole function.
  bool is_within(int body, int outer) const;

  friend bool operator==(const Graph&, const Graph&) = default;
};

std::string_view name_of(Reduction reduction);
bool holds(Relation relation, std::int64_t left, std::int64_t right);

/// Applies `replace` to every size but those of arguments and guards.
void substitute_sizes(Graph& graph, const Replacer& replace);
/// Removes the others, which none of these may use. Buffers, loops and bodies keep their numbers.
void keep_nodes(Graph& graph, const std::vector<bool>& is_live);

/// One line for each node.
std::string to_string(const Graph& graph);

}  // namespace lanewise::graph
