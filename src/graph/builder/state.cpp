#include "graph/builder/state.h"

#include <algorithm>

#include "front/errors.h"
#include "graph/call.h"
#include "ir/constant.h"
#include "ir/label.h"
#include "support/text.h"

namespace lanewise::graph::builder {
namespace {

using State = GraphBuilder::State;

template <typename Failure>
[[noreturn]] void raise_in(const Graph& graph, Failure failure) {
  failure.kernel = graph.name;
  throw failure;
}

/// Whether rounding its operand would round its own elements too.
bool keeps_magnitudes(const Node& node) {
  if (node.kind == NodeKind::Reduce) return node.reduction != Reduction::Sum;
  if (node.kind != NodeKind::Elementwise) {
    return node.kind == NodeKind::View || node.kind == NodeKind::Take;
  }
  return node.opcode == ir::Opcode::Neg || node.opcode == ir::Opcode::Abs;
}

bool needs_rounding(const State& state, const Array& array) {
  if (!ir::is_narrow_float(array.dtype) || state.operation_begin == 0) return false;
  const Graph& graph = state.graph;
  const Storage& storage = state.storages[array.storage];
  if (storage.buffer != kNone) return graph.buffers[storage.buffer].dtype != array.dtype;
  for (NodeId id = storage.value;; id = graph.nodes[id].operands[0]) {
    const Node& node = graph.nodes[id];
    if (node.body != state.body) return true;  // The loop may yet assign into it.
    if (node.kind == NodeKind::Read) return graph.buffers[node.buffer].dtype != array.dtype;
    if (keeps_magnitudes(node)) continue;
    const bool is_cast = node.kind == NodeKind::Constant || node.opcode == ir::Opcode::Cast;
    return id < state.operation_begin && !(is_cast && node.dtype == array.dtype);
  }
}

}  // namespace

GraphBuilder::GraphBuilder(std::string name, ir::MathMode math)
    : state_(std::make_unique<State>()) {
  state_->graph.name = std::move(name);
  state_->graph.math = math;
  static_assert(kThreadCountSymbol == 0);
  state_->new_symbol({}, 1, false);
}

GraphBuilder::GraphBuilder(GraphBuilder&&) noexcept = default;
GraphBuilder& GraphBuilder::operator=(GraphBuilder&&) noexcept = default;
GraphBuilder::~GraphBuilder() = default;

State& GraphBuilder::state() const {
  if (state_ != nullptr) return *state_;
  throw Error(ErrorKind::Compile, "this array or size belongs to a trace that has ended", {},
              "Return it from the fused function, or assign it into an argument.");
}

void GraphBuilder::locate(const SourceSpan& span, const std::string& label) {
  const std::string entry = ir::file_entry(span.file, label);
  std::vector<std::string>& files = state().graph.files;
  const auto file = std::ranges::find(files, entry) - files.begin();
  if (file == std::ssize(files)) files.push_back(entry);
  state().location = {static_cast<std::int32_t>(file), span.line, span.column, span.end_column};
}

void GraphBuilder::begin_operation() {
  state().operation_begin = static_cast<NodeId>(state().graph.nodes.size());
}

void State::fail(ErrorKind kind, const std::string& cause, std::string mend) const {
  raise_in(graph, Error(kind, cause, graph.span(location), std::move(mend)));
}

void State::fail_type(const std::string& cause, std::string mend) const {
  raise_in(graph, front::TypeError(cause, graph.span(location), std::move(mend)));
}

void State::fail_value(const std::string& cause, std::string mend) const {
  raise_in(graph, front::ValueError(cause, graph.span(location), std::move(mend)));
}

void State::fail_escape(std::string_view what) const {
  fail(ErrorKind::Compile,
       lanewise::concat(
           what, " escapes from the body of a chunks loop, which is traced only once a size"),
       "Make the array before the loop and update it in place: `total += x` or "
       "`total[...] = total + x`, not `total = total + x`.");
}

std::string State::text(const Shape& shape) const {
  const std::string sizes = joined(shape, ", ", [&](const Size& size) { return example(size); });
  return lanewise::concat('(', sizes, shape.size() == 1 ? ",)" : ")");
}

NodeId State::add(Node node) {
  if (std::ssize(graph.nodes) >= kMaxNodes) {
    fail(ErrorKind::Compile,
         lanewise::concat("the function has more than ", kMaxNodes, " array operations"),
         "A Python loop is unrolled as it is traced. Use lw.chunks, or call the function in the "
         "loop.");
  }
  node.body = body;
  node.location = location;
  graph.nodes.push_back(std::move(node));
  return static_cast<NodeId>(graph.nodes.size()) - 1;
}

Array State::array_of(NodeId value, ElementType type) {
  storages.push_back({.value = value, .body = body});
  return {static_cast<int>(storages.size()) - 1, IndexMap::identity(graph.nodes[value].shape),
          type.dtype, type.weak};
}

void State::check_alive(const Array& array) const {
  if (!graph.is_within(body, storages.at(array.storage).body)) fail_escape("an array");
  if (graph.bodies.empty()) return;
  for (const Size& size : array.view.source) body_of(size);
  for (const Size& size : array.shape()) body_of(size);
}

NodeId State::value(const Array& array) {
  check_alive(array);
  Storage& storage = storages[array.storage];
  Node node{.kind = NodeKind::Read, .dtype = array.dtype, .shape = array.shape()};
  node.map = array.view;
  if (storage.buffer != kNone) {
    node.buffer = storage.buffer;
    return add(std::move(node));
  }
  const bool is_outer = storage.body != body;
  if (!is_outer && array.view == IndexMap::identity(graph.nodes[storage.value].shape)) {
    return storage.value;
  }
  node.kind = NodeKind::View;
  node.operands = {storage.value};
  const NodeId id = add(std::move(node));
  if (is_outer) storage.views_in_loops.push_back(id);
  return id;
}

Array State::cast(const Array& array, ir::Scalar dtype) {
  const NodeId operand = value(array);
  Node node{.kind = NodeKind::Elementwise, .dtype = dtype, .shape = array.shape()};
  if (const Node& source = graph.nodes[operand]; source.kind == NodeKind::Constant) {
    node.kind = NodeKind::Constant;
    node.bits = ir::evaluate(ir::Opcode::Cast, source.dtype, dtype, std::span(&source.bits, 1));
  } else {
    node.opcode = ir::Opcode::Cast;
    node.operands = {operand};
  }
  return add_array(std::move(node));
}

Array State::rounded(const Array& array) {
  return needs_rounding(*this, array) ? cast(array, array.dtype) : array;
}

Array State::convert(const Array& array, ir::Scalar dtype) {
  Array converted = dtype == array.dtype ? array : rounded(array);
  if (computed_as(array.dtype) != computed_as(dtype)) {
    converted = cast(converted, computed_as(dtype));
  }
  converted.dtype = dtype;
  converted.weak = false;
  return converted;
}

Array State::view(const Array& array, const IndexMap& map) const {
  check_alive(array);
  Array result = array;
  result.view = array.view.then(map);
  if (weight(result.view.source) > kMaxViewWeight) {
    fail(ErrorKind::Compile, "this view is made of too many reshapes of transposed views",
         "Copy the array between some of them, with `.astype(x.dtype)`.");
  }
  return result;
}

std::optional<Array> State::broadcast(const Array& array, const Shape& shape) {
  Shape from = array.shape();
  if (from == shape) return array;
  if (from.size() > shape.size()) return std::nullopt;
  const auto added = std::ssize(shape) - std::ssize(from);
  bool repeats = product(std::span(shape).first(added)) != 1;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    const Size& wanted = shape[added + axis];
    if (from[axis] == wanted || (from[axis] != 1 && agree(from[axis], wanted))) continue;
    if (!agree(from[axis], 1)) return std::nullopt;
    from[axis] = 1;
    repeats = true;
  }
  Array result = view(array, broadcast_map(from, shape));
  result.repeats |= repeats;
  return result;
}

}  // namespace lanewise::graph::builder
