#include "fusion/common/rounding.h"

#include <map>
#include <tuple>

#include "analysis/product_fusion.h"
#include "fusion/common/reductions.h"
#include "ir/constant.h"

namespace lanewise::fusion::inline common {
namespace {

using analysis::ProductFusion;
using ir::Opcode;

/// Tells `fusion` of one node, whose operands have these ids.
ProductFusion::Id tell_node(ProductFusion& fusion, const Graph& graph, const Node& node,
                            const std::vector<ProductFusion::Id>& operands,
                            const std::vector<ProductFusion::Id>& buffers) {
  if (!ir::is_float(node.dtype)) {
    for (const ProductFusion::Id operand : operands) fusion.observe(operand);
    return ProductFusion::kWhole;
  }
  switch (node.kind) {
    case NodeKind::Constant: return fusion.constant(ir::bits_to_float(node.dtype, node.bits));
    case NodeKind::Scalar: return fusion.input();
    case NodeKind::View: return operands[0];
    case NodeKind::Elementwise: return fusion.apply(node.opcode, operands);
    case NodeKind::Matmul: return fusion.apply(Opcode::MatrixMac, operands);
    default: break;
  }
  if (node.kind == NodeKind::Reduce && node.reduction == graph::Reduction::Sum) {
    return needs_loop(graph, node)
               ? fusion.apply(Opcode::BlockSum, operands)
               : fusion.accumulate(Opcode::Add, {ProductFusion::kWhole, operands[0]}, 0);
  }
  const ProductFusion::Id result = fusion.junction();
  const bool has_indices = node.kind == NodeKind::Take || node.is_scatter();
  if (node.buffer != kNone) fusion.flow(buffers[node.buffer], result);
  for (std::size_t at = 0; at < (has_indices ? 1 : operands.size()); ++at) {
    fusion.flow(operands[at], result);
  }
  return result;
}

}  // namespace

NodeId source_of_views(const Graph& graph, NodeId id) {
  while (graph.nodes[id].kind == NodeKind::View) id = graph.nodes[id].operands[0];
  return id;
}

void share_equal_reductions(Graph& graph, const MiddleForm& form) {
  using Key = std::tuple<NodeKind, ir::Scalar, Opcode, graph::Reduction, std::uint64_t,
                         std::vector<int>, std::vector<int>, graph::Shape, Index>;
  std::map<Key, NodeId> known;
  std::vector<NodeId> first_equal(graph.nodes.size());
  std::vector<NodeId> last_write(graph.buffers.size(), kNone);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    Node& node = graph.nodes[id];
    std::vector<int> parts{node.body, node.argument, node.buffer, node.is_along ? 1 : 0};
    for (NodeId& operand : node.operands) {
      parts.push_back(first_equal[operand]);
      const NodeKind kind = graph.nodes[operand].kind;
      if (kind == NodeKind::Reduce || kind == NodeKind::Matmul) operand = first_equal[operand];
    }
    if (node.kind == NodeKind::Read) parts.push_back(last_write[node.buffer]);
    if (node.kind == NodeKind::Write) {
      for (int buffer = 0; buffer < std::ssize(graph.buffers); ++buffer) {
        if (form.sharing(buffer, node.buffer) != graph::Sharing::None) last_write[buffer] = id;
      }
    }
    const Key key{node.kind, node.dtype, node.opcode, node.reduction, node.bits,
                  parts,     node.axes,  node.shape,  node.map.source};
    first_equal[id] = known.try_emplace(key, id).first->second;
  }
}

std::vector<std::optional<int>> choose_fused_operands(const Graph& graph,
                                                      const std::vector<bool>& is_live) {
  std::vector<std::optional<int>> fused(graph.nodes.size());
  if (graph.math == ir::MathMode::Strict) return fused;
  ProductFusion fusion;
  std::vector<ProductFusion::Id> buffers(graph.buffers.size());
  for (ProductFusion::Id& buffer : buffers) buffer = fusion.input();
  std::vector<ProductFusion::Id> ids(graph.nodes.size(), ProductFusion::kWhole);
  for (std::size_t id = 0; id < ids.size(); ++id) {
    if (!is_live[id]) continue;
    const auto operands = mapped(graph.nodes[id].operands, [&](NodeId each) { return ids[each]; });
    ids[id] = tell_node(fusion, graph, graph.nodes[id], operands, buffers);
  }
  fusion.decide();
  for (std::size_t id = 0; id < ids.size(); ++id) {
    const NodeKind kind = graph.nodes[id].kind;
    const std::optional<int> side = fusion.fused_operand(ids[id]);
    if (side && kind != NodeKind::View) fused[id] = kind == NodeKind::Reduce ? 0 : *side;
  }
  return fused;
}

}  // namespace lanewise::fusion::inline common
