#include "graph/same_rows.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/elements.h"
#include "graph/type_rules.h"

namespace lanewise::graph {
namespace {

/// The proof gives up past these, and the loop then runs as it was written.
constexpr int kMaxDepth = 1000;
constexpr std::size_t kMaxElements = 1 << 16;
constexpr int kMaxComparedWeight = 256;

/// Variables below this are bound by reductions; those of the written element are from it up.
constexpr int kFirstFreeVariable = 1 << 20;

struct TooLarge : std::exception {};

/// Writes out the elements of a body's nodes in full, such that equal meanings are equal terms.
class Expander {
 public:
  Expander(const Graph& graph, Terms& terms, const Body& body, const Size& start)
      : graph_(graph), terms_(terms), body_(body), at_start_(replacing(body.start, start)) {
    for (NodeId id = body.begin; id < body.end; ++id) {
      if (graph.nodes[id].kind == NodeKind::Write) writes_.push_back(id);
    }
  }

  const std::vector<NodeId>& writes() const { return writes_; }

  /// A term that stands for both where a write stores and what.
  const Term* stored(NodeId write, const Index& index) {
    const Node& node = graph_.nodes[write];
    return terms_.make({.kind = TermKind::Load,
                        .source = node.buffer,
                        .index = substitute(node.map.at(index), at_start_),
                        .operands = {element(write, index, 0)}});
  }

 private:
  const Term* element(NodeId id, const Index& index, int depth) {
    if (depth > kMaxDepth || known_.size() > kMaxElements || weight(index) > kMaxComparedWeight) {
      throw TooLarge{};
    }
    const Term*& known = known_[{id, index}];
    if (known == nullptr) known = expand(id, index, depth);
    return known;
  }

  const Term* expand(NodeId id, const Index& index, int depth) {
    const Node& node = graph_.nodes[id];
    const ir::Scalar type = computed_as(node.dtype);
    if (id < body_.begin && node.kind != NodeKind::Scalar) {
      return terms_.load(-2 - id, type, substitute(index, at_start_), {});
    }
    if (node.kind == NodeKind::Read) {
      const auto version = std::ranges::lower_bound(writes_, id) - writes_.begin();
      return terms_.make({.kind = TermKind::Load,
                          .type = type,
                          .bits = static_cast<std::uint64_t>(version),
                          .source = node.buffer,
                          .index = substitute(node.map.at(index), at_start_)});
    }
    const Needs needs = find_needs(graph_, node, index, variables_unused_in(index));
    std::vector<const Term*> operands;
    operands.reserve(node.operands.size());
    for (std::size_t at = 0; at < node.operands.size(); ++at) {
      operands.push_back(element(node.operands[at], needs.indices[at], depth + 1));
    }
    if (node.kind == NodeKind::Reduce || node.kind == NodeKind::Matmul) {
      if (node.kind == NodeKind::Matmul) operands = {terms_.apply(ir::Opcode::Mul, operands, {})};
      return terms_.make({.kind = TermKind::Accumulated,
                          .type = type,
                          .opcode = combiner_of(node),
                          .index = only_variables(needs.bound),
                          .operands = operands});
    }
    const Term* term = make_element(terms_, graph_, node, index, needs, operands);
    const bool has_index = node.kind == NodeKind::Position || node.kind == NodeKind::Concat;
    return has_index ? terms_.substitute(term, at_start_) : term;
  }

  /// Naming a variable by what is free around it gives it the same name in both bodies.
  static VariableMaker variables_unused_in(const Index& index) {
    std::set<int> used;
    for (const Size& coordinate : index) {
      for_each_atom(coordinate, [&](const Atom& atom) {
        if (atom.kind == Atom::Kind::Variable) used.insert(atom.id);
      });
    }
    return [used](const Size& extent) mutable {
      int id = 0;
      while (extent != 1 && !used.insert(id).second) ++id;
      return Size::variable(id, extent);
    };
  }

  const Graph& graph_;
  Terms& terms_;
  const Body& body_;
  Replacer at_start_;
  std::vector<NodeId> writes_;
  std::map<std::pair<NodeId, Index>, const Term*> known_;
};

/// The index in a chunk of the element that has index `narrow` in a chunk of `row` alone.
std::optional<Index> widen(const Index& narrow, const Shape& narrow_shape, const Shape& shape,
                           const Size& row) {
  if (shape.size() != narrow_shape.size()) return std::nullopt;
  const auto axis = std::ranges::mismatch(shape, narrow_shape).in1 - shape.begin();
  if (axis == std::ssize(shape)) return std::nullopt;
  Shape expected = narrow_shape;
  expected[axis] = expected[axis] * extent_of(row);
  if (shape != expected) return std::nullopt;
  Index index = narrow;
  index[axis] = row * narrow_shape[axis] + narrow[axis];
  return index;
}

bool compare_writes(const Graph& graph, const Body& body, const Body& single) {
  Terms terms;
  const Size row = Size::variable(kFirstFreeVariable, body.size);
  const Size start = Size::symbol(graph.symbol_count, body.start.atom()->may_be_negative);
  Expander wide(graph, terms, body, start);
  Expander narrow(graph, terms, single, start + row);
  if (wide.writes().size() != narrow.writes().size()) return false;
  for (std::size_t at = 0; at < wide.writes().size(); ++at) {
    const NodeId write = wide.writes()[at];
    const NodeId narrow_write = narrow.writes()[at];
    if (graph.nodes[write].is_scatter() || graph.nodes[narrow_write].is_scatter()) return false;
    const Shape& narrow_shape = graph.nodes[narrow_write].shape;
    Index index;
    for (const Size& extent : narrow_shape) {
      index.push_back(
          Size::variable(kFirstFreeVariable + 1 + static_cast<int>(index.size()), extent));
    }
    const auto wide_index = widen(index, narrow_shape, graph.nodes[write].shape, row);
    if (!wide_index || wide.stored(write, *wide_index) != narrow.stored(narrow_write, index)) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool has_same_rows(const Graph& graph, int body, int single) {
  const auto is_inner = [&](const Loop& loop) {
    return loop.parent == body || loop.parent == single;
  };
  if (std::ranges::any_of(graph.loops, is_inner)) return false;
  try {
    return compare_writes(graph, graph.bodies[body], graph.bodies[single]);
  } catch (const TooLarge&) {
    return false;
  }
}

}  // namespace lanewise::graph
