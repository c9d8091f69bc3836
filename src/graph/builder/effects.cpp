// Assignments, results and loops.
#include <algorithm>

#include "graph/builder/state.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::graph::builder {
namespace {

using State = GraphBuilder::State;

/// Moves the newest node to `place`, where an open loop begins.
void move_before_loop(State& state, NodeId place) {
  Graph& graph = state.graph;
  const auto renumber = [&](NodeId& id) { id += id >= place ? 1 : 0; };
  std::rotate(graph.nodes.begin() + place, graph.nodes.end() - 1, graph.nodes.end());
  for (Node& node : graph.nodes) std::ranges::for_each(node.operands, renumber);
  for (Body& body : graph.bodies) {
    if (body.begin <= place) continue;
    ++body.begin;
    ++body.end;
  }
  for (Storage& storage : state.storages) {
    renumber(storage.value);
    std::ranges::for_each(storage.views_in_loops, renumber);
  }
}

/// Gives a computed value memory of its own, filled before any loop that is open within its body.
void make_variable(State& state, Storage& storage, ir::Scalar dtype) {
  Graph& graph = state.graph;
  const Shape shape = graph.nodes[storage.value].shape;
  const int buffer =
      graph.add_buffer({.dtype = computed_as(dtype), .shape = shape, .body = storage.body});
  const NodeId write = state.add(graph.write(buffer, IndexMap::identity(shape), storage.value));
  storage.buffer = buffer;
  if (storage.body == state.body) return;

  graph.nodes[write].body = storage.body;
  const auto outermost = std::ranges::find_if(
      state.open_loops, [&](int loop) { return graph.loops[loop].parent == storage.body; });
  const NodeId place = graph.bodies[graph.loops[*outermost].bodies[0]].begin - 1;
  for (const NodeId id : storage.views_in_loops) {
    if (id < place) continue;
    graph.nodes[id].kind = NodeKind::Read;
    graph.nodes[id].operands.clear();
    graph.nodes[id].buffer = buffer;
  }
  move_before_loop(state, place);
}

/// Whether `view` differs from the whole of `shape` only by axes of size 1.
bool is_whole(const IndexMap& view, const Shape& shape) {
  return product(view.shape) == product(shape) &&
         flatten(view.source, shape) == flatten(IndexMap::identity(view.shape).source, view.shape);
}

void check_target(const State& state, const Array& target) {
  state.check_alive(target);
  if (target.repeats || target.weak) {
    state.fail_value("a broadcast view cannot be assigned into: its elements share memory");
  }
}

}  // namespace

void GraphBuilder::assign(const Array& target, const Array& value) {
  State& self = state();
  check_target(self, target);
  Array source = value.dtype == target.dtype ? value : astype(value, target.dtype);
  while (source.rank() > target.rank() && self.agree(source.shape()[0], 1)) {
    source = subscript(source, {{Subscript::Kind::Element, 0}});
  }
  const std::optional<Array> stretched = self.broadcast(source, target.shape());
  if (!stretched) {
    self.fail_value(lanewise::concat("assignment: a value of shape ", self.text(value.shape()),
                                     " does not broadcast to the target's shape ",
                                     self.text(target.shape())));
  }
  // `x[i] += y` ends by assigning a view to itself.
  if (stretched->storage == target.storage && stretched->view == target.view) return;

  Storage& storage = self.storages[target.storage];
  if (storage.buffer == kNone) {
    const Shape shape = self.graph.nodes[storage.value].shape;
    if (storage.body == self.body && is_whole(target.view, shape)) {
      storage.value = self.value(self.view(*stretched, reshape_map(target.shape(), shape)));
      return;
    }
    make_variable(self, storage, target.dtype);
  }
  self.add(self.graph.write(storage.buffer, target.view, self.value(*stretched)));
}

void GraphBuilder::scatter(const Array& target, int axis, const Array& indices,
                           const Array& value) {
  State& self = state();
  check_target(self, target);
  axis = self.normalize_axis(axis, target.shape(), "scatter");
  Shape shape = target.shape();
  shape[axis] = 1;
  const Array places = broadcast_to(as_indices(indices), shape);
  const Array source =
      broadcast_to(value.dtype == target.dtype ? value : astype(value, target.dtype), shape);
  if (self.storages[target.storage].buffer == kNone) {
    make_variable(self, self.storages[target.storage], target.dtype);
  }
  const NodeId where = self.value(places);
  const NodeId what = self.value(source);
  self.add(
      self.graph.scatter(self.storages[target.storage].buffer, target.view, axis, where, what));
}

Array GraphBuilder::unfilled(const Shape& shape, ir::Scalar dtype) {
  State& self = state();
  self.check_shape(shape, "unfilled");
  const int buffer = self.graph.add_buffer({.dtype = dtype, .shape = shape, .body = self.body});
  self.storages.push_back({.buffer = buffer, .body = self.body});
  return {static_cast<int>(self.storages.size()) - 1, IndexMap::identity(shape), dtype};
}

Array GraphBuilder::stored(const Array& array) {
  Array result = copy(array);
  make_variable(state(), state().storages[result.storage], array.dtype);
  return result;
}

void GraphBuilder::begin_trust() {
  ++state().open_trusts;
}

void GraphBuilder::end_trust() {
  --state().open_trusts;
}

std::vector<Array> GraphBuilder::begin_rule(const Array& result, const std::vector<Array>& inputs) {
  std::vector<Array> values = mapped(inputs, [&](const Array& each) { return copy(each); });
  values.insert(values.begin(), detach(result));
  for (Array& each : values) each.dtype = computed_as(each.dtype);
  begin_trust();
  return values;
}

Array GraphBuilder::end_rule(const Array& seed, const std::vector<Array>& inputs,
                             const std::vector<Array>& gradients) {
  State& self = state();
  const NodeId begin = self.value(seed);
  Node node = self.graph.nodes[begin];
  node.detached = false;
  node.has_rule = true;
  node.operands.push_back(begin);
  for (std::size_t at = 0; at < inputs.size(); ++at) {
    const Array part =
        reshape(self.convert(gradients.at(at), inputs[at].dtype), inputs[at].shape());
    node.operands.insert(node.operands.end(), {self.value(inputs[at]), self.value(part)});
  }
  end_trust();
  const ir::Scalar dtype = node.dtype;
  return self.array_of(self.add(std::move(node)), {dtype});
}

void GraphBuilder::require(const Array& holds, std::string message) {
  State& self = state();
  Node node{.kind = NodeKind::Elementwise, .dtype = ir::Scalar::Bool, .shape = holds.shape()};
  node.operands = {self.value(holds)};
  node.opcode = ir::Opcode::Assert;
  node.bits = self.graph.messages.size();
  self.graph.messages.push_back(std::move(message));
  // Only what is written is computed.
  const Array checked = self.add_array(std::move(node));
  make_variable(self, self.storages[checked.storage], ir::Scalar::Bool);
}

int GraphBuilder::add_result(const Array& array) {
  State& self = state();
  if (!self.open_loops.empty()) {
    self.fail(ErrorKind::Compile, "a fused function cannot return from inside a chunks loop");
  }
  const ir::Scalar dtype = settled(type_of(array));
  const NodeId value = self.value(self.convert(array, dtype));
  Graph& graph = self.graph;
  const int position = static_cast<int>(graph.results.size());
  const int buffer = graph.add_buffer(
      {Buffer::Role::Result, position, lanewise::concat("result", position), dtype, array.shape()});
  self.add(graph.write(buffer, IndexMap::identity(array.shape()), value));
  return position;
}

std::vector<std::int64_t> GraphBuilder::begin_chunks(const Size& start, const Size& stop,
                                                     std::vector<std::int64_t> sizes) {
  State& self = state();
  sizes.push_back(1);
  std::ranges::sort(sizes, std::greater());
  sizes.erase(std::ranges::unique(sizes).begin(), sizes.end());
  if (sizes.back() < 1) {
    self.fail_value(lanewise::concat("chunks: a size must be at least 1, not ", sizes.back()));
  }
  if (sizes.size() > kMaxChunkSizes) {
    self.fail_value(lanewise::concat("chunks: there may be ", kMaxChunkSizes, " sizes at most"));
  }
  if (self.open_loops.size() >= kMaxLoopDepth) {
    self.fail_value(lanewise::concat("chunks: loops may nest ", kMaxLoopDepth, " deep at most"));
  }
  for (const Size& bound : {start, stop}) {
    self.body_of(bound);
    self.make_dynamic(bound);
  }
  const int loop = static_cast<int>(self.graph.loops.size());
  self.add({.kind = NodeKind::Chunks, .loop = loop});
  self.graph.loops.push_back({self.body, start, stop, {}});
  self.open_loops.push_back(loop);
  return sizes;
}

Size GraphBuilder::begin_body(std::int64_t size) {
  State& self = state();
  Graph& graph = self.graph;
  ensure(!self.open_loops.empty(), "a body outside any loop");
  Loop& loop = graph.loops[self.open_loops.back()];
  ensure(self.body == loop.parent, "a body within another of its loop");
  const Size length = max(loop.stop - loop.start, 0);
  Size left = length;
  for (const int earlier : loop.bodies) left = mod(left, graph.bodies[earlier].size);

  self.body = static_cast<int>(graph.bodies.size());
  Body body{.loop = self.open_loops.back(), .size = size};
  body.first = loop.start + length - left;
  body.count = floor_div(left, size);
  body.start = self.new_symbol({SymbolFacts::Origin::ChunkStart, self.body},
                               self.example(loop.start), !is_at_most(0, loop.start));
  body.begin = body.end = static_cast<NodeId>(graph.nodes.size());
  loop.bodies.push_back(self.body);
  graph.bodies.push_back(body);
  return body.start;
}

void GraphBuilder::end_body() {
  State& self = state();
  ensure(self.body != kNone, "no body is open");
  Body& body = self.graph.bodies[self.body];
  if (body.loop != self.open_loops.back()) self.fail_open_loop();
  body.end = static_cast<NodeId>(self.graph.nodes.size());
  self.body = self.graph.loops[body.loop].parent;
}

void GraphBuilder::end_chunks() {
  State& self = state();
  ensure(!self.open_loops.empty(), "no loop is open");
  const Loop& loop = self.graph.loops[self.open_loops.back()];
  if (self.body != loop.parent || loop.bodies.empty() ||
      self.graph.bodies[loop.bodies.back()].size != 1) {
    self.fail_open_loop();
  }
  self.open_loops.pop_back();
}

}  // namespace lanewise::graph::builder
