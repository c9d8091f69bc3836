#include "graph/elements.h"

#include "graph/type_rules.h"

namespace lanewise::graph {
namespace {

using ir::Opcode;

/// Where each operand of a `Concat` begins.
Shape offsets_of(const Graph& graph, const Node& node) {
  Shape offsets{0};
  for (const NodeId operand : node.operands) {
    offsets.push_back(offsets.back() + graph.nodes[operand].shape[node.axes[0]]);
  }
  offsets.pop_back();
  return offsets;
}

/// A balanced tree, so that joining many arrays costs few tests an element.
const Term* choose_among(Terms& terms, const Node& node, const Size& position,
                         std::span<const Size> offsets, std::span<const Term* const> choices) {
  if (choices.size() == 1) return choices[0];
  const std::size_t half = choices.size() / 2;
  return terms.make(
      {.kind = TermKind::Choose,
       .type = choices[0]->type,
       .index = {position - offsets[half]},
       .operands = {choose_among(terms, node, position, offsets.first(half), choices.first(half)),
                    choose_among(terms, node, position, offsets.subspan(half),
                                 choices.subspan(half))},
       .location = node.location});
}

Needs needs_of_take(const Graph& graph, const Node& node, const Index& index,
                    const VariableMaker& new_variable) {
  const int axis = node.axes[0];
  const auto first = index.begin() + axis;
  const auto last = first + (node.is_along ? 1 : std::ssize(graph.nodes[node.operands[1]].shape));
  const Size taken = new_variable(graph.nodes[node.operands[0]].shape[axis]);
  Index source(index.begin(), first);
  source.push_back(taken);
  source.insert(source.end(), last, index.end());
  return {{source, node.is_along ? index : Index(first, last)}, {taken}};
}

}  // namespace

Needs find_needs(const Graph& graph, const Node& node, const Index& index,
                 const VariableMaker& new_variable) {
  Needs needs{std::vector(node.operands.size(), index), {}};
  switch (node.kind) {
    case NodeKind::View: needs.indices[0] = node.map.at(index); break;
    case NodeKind::Take: return needs_of_take(graph, node, index, new_variable);
    case NodeKind::Concat: {
      const Shape offsets = offsets_of(graph, node);
      for (std::size_t at = 0; at < offsets.size(); ++at) {
        needs.indices[at][node.axes[0]] = index[node.axes[0]] - offsets[at];
      }
      break;
    }
    case NodeKind::Reduce:
      for (const int axis : node.axes) {
        needs.bound.push_back(new_variable(graph.nodes[node.operands[0]].shape[axis]));
        needs.indices[0].insert(needs.indices[0].begin() + axis, needs.bound.back());
      }
      break;
    case NodeKind::Matmul:
      needs.bound = {new_variable(graph.nodes[node.operands[0]].shape.back())};
      needs.indices[0].back() = needs.indices[1][index.size() - 2] = needs.bound[0];
      break;
    default: break;
  }
  return needs;
}

const Term* make_element(Terms& terms, const Graph& graph, const Node& node, const Index& index,
                         const Needs& needs, const std::vector<const Term*>& operands) {
  const ir::Scalar type = computed_as(node.dtype);
  const ir::Location location = node.location;
  switch (node.kind) {
    case NodeKind::Constant:
      return terms.cast(terms.constant(node.dtype, node.bits), type, location);
    case NodeKind::Scalar:
      return terms.make({.kind = TermKind::Scalar, .type = type, .source = node.argument});
    case NodeKind::Position:
      return terms.make({.kind = TermKind::Position,
                         .type = type,
                         .index = node.map.at(index),
                         .location = location});
    case NodeKind::Elementwise:
      if (node.opcode == Opcode::Assert || node.opcode == Opcode::Bitcast) {
        return terms.make(
            {TermKind::Apply, type, node.opcode, node.bits, kNone, {}, operands, location});
      }
      if (node.opcode != Opcode::Cast) return terms.apply(node.opcode, operands, location);
      return terms.cast(terms.cast(operands[0], node.dtype, location), type, location);
    case NodeKind::Concat:
      return choose_among(terms, node, index[node.axes[0]], offsets_of(graph, node), operands);
    case NodeKind::Take:
      return terms.make(
          {.kind = TermKind::Gather,
           .type = type,
           .index = {needs.bound[0], graph.nodes[node.operands[0]].shape[node.axes[0]]},
           .operands = {operands[1], operands[0]},
           .location = location});
    case NodeKind::View: return operands[0];
    case NodeKind::Write: return terms.cast(operands[0], node.dtype, location);
    default: throw InternalError("this node's element is not an expression");
  }
}

Opcode combiner_of(const Node& node) {
  if (node.kind == NodeKind::Matmul || node.reduction == Reduction::Sum) return Opcode::Add;
  const bool is_max = node.reduction == Reduction::Max;
  if (node.dtype == ir::Scalar::Bool) return is_max ? Opcode::Or : Opcode::And;
  return is_max ? Opcode::Max : Opcode::Min;
}

}  // namespace lanewise::graph
