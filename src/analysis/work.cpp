#include "analysis/work.h"

#include <cmath>

#include "support/limits.h"

namespace lanewise::analysis {

using namespace ir;
using enum Opcode;

namespace {

double flops_of(const Op& op) {
  // All 32 threads of a SIMD group count the one product.
  if (op.is(MatrixMac)) return 2.0 * kMatrixSide * kMatrixSize / kSimdGroupSize;
  if (!is_elementwise(op.opcode) || !op.has(kOnFloats) || !is_float(op.result()->type.scalar))
    return 0;
  return op.has(kMath) ? info(op.opcode).cost : op.form() == Form::Ternary ? 2 : 1;
}

}  // namespace

bool asks_for_sole_owner(const Op& op) {
  const Op* test = op.is(If) ? made_by(op.operands[0], Lt) : nullptr;
  return test != nullptr && made_by(test->operands[0], TaskOwners) != nullptr;
}

WorkModel::WorkModel(const Function& function, const RangeGraph& graph)
    : loops_(1), traffic_(2 * function.parameters.size()) {
  count(function, graph, *function.body, 0);
}

void WorkModel::count(const Function& function, const RangeGraph& graph, const Region& region,
                      std::size_t loop) {
  for (const Op* op : region.ops) {
    loops_[loop].operations += info(op->opcode).cost;
    loops_[loop].flops += flops_of(*op);
    if (op->text == kOwned && op->has(kReduces)) ++loops_[loop].plain_updates;
    const Parameter* tensor =
        op->has(kReads | kWrites) ? function.parameter_of(op->buffer()) : nullptr;
    if (tensor != nullptr) {
      const auto position = static_cast<std::size_t>(tensor - function.parameters.data());
      Traffic& traffic = traffic_[2 * position + (op->has(kWrites) ? 1 : 0)];
      traffic.size = graph.size_node(position);
      traffic.element_bytes = byte_size(tensor->value->type.scalar);
      traffic.accesses.emplace_back(loop,
                                    op->form() == Form::Access ? 1 : kMatrixSize / kSimdGroupSize);
    }
    const std::size_t inner = op->is_loop() ? loops_.size() : loop;
    if (op->is_loop()) loops_.push_back({.parent = loop});
    for (std::size_t at = 0; op->is(For) && at < 3; ++at) {
      const Value* bound = op->operands[at];
      loops_[inner].bounds.at(at) = {graph.node_of(bound),
                                     Interval::exactly(static_cast<std::int64_t>(bound->bits))};
    }
    // The second branch on the number of owners repeats the work of the first.
    for (const Region* body :
         std::span(op->regions).first(asks_for_sole_owner(*op) ? 1 : op->regions.size()))
      count(function, graph, *body, inner);
  }
}

Work WorkModel::estimate(const std::vector<Interval>& ranges) const {
  const auto range = [&](const Bound& bound) {
    return bound.node != RangeGraph::kNoNode ? ranges[bound.node] : bound.fixed;
  };
  Work work;
  std::vector<double> runs(loops_.size(), 1);
  for (std::size_t at = 0; at < loops_.size(); ++at) {
    const auto& [parent, bounds, operations, flops, plain_updates] = loops_[at];
    if (at > 0) {
      const double length = rt_loop_length(range(bounds[0]), range(bounds[1]), range(bounds[2]));
      runs[at] = std::min(runs[parent] * length, 1e100);
    }
    work.operations += runs[at] * operations;
    work.flops += runs[at] * flops;
    work.plain_updates += runs[at] * plain_updates;
  }
  for (const auto& [size, element_bytes, accesses] : traffic_) {
    double elements = 0;
    for (const auto& [loop, count] : accesses) elements += runs[loop] * count;
    if (!accesses.empty())
      work.bytes += element_bytes * std::min(elements, static_cast<double>(ranges[size].high));
  }
  return work;
}

}  // namespace lanewise::analysis
