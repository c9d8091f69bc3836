#include "array_harness.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>
#include <numeric>
#include <random>

#include "devices/sim/simulator.h"
#include "graph/type_rules.h"
#include "ir/constant.h"
#include "ir/verifier.h"

namespace lanewise::graph::testing {
namespace {

using ir::Opcode;
using ir::Scalar;

std::uint64_t convert(std::uint64_t bits, Scalar from, Scalar to) {
  return from == to ? bits : ir::evaluate(Opcode::Cast, from, to, {&bits, 1});
}

std::int64_t position_of(const Extents& index, const Extents& shape) {
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= shape[axis]) throw std::out_of_range("index");
    position = position * shape[axis] + index[axis];
  }
  return position;
}

template <typename Visit>
void for_each_index(const Extents& shape, const Visit& visit) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  Extents index(shape.size());
  for (std::int64_t position = 0; position < count; ++position) {
    visit(index, position);
    for (auto axis = std::ssize(shape) - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) {
      index[axis] = 0;
    }
  }
}

Extents evaluate_all(const Shape& shape, const SymbolValues& symbols) {
  Extents extents;
  for (const Size& size : shape) extents.push_back(evaluate(size, symbols));
  return extents;
}

SymbolValues bind_call(const Graph& graph, const std::vector<Data>& arguments, int threads) {
  std::vector<Actual> actuals;
  actuals.reserve(arguments.size());
  for (const Data& data : arguments) actuals.push_back({data.shape, data.integer});
  SymbolValues symbols;
  ensure(bind_symbols(graph, actuals, threads, symbols), "the graph does not serve this call");
  check_windows(graph, symbols);
  return symbols;
}

class Interpreter {
 public:
  Interpreter(const Graph& graph, const std::vector<Data>& arguments)
      : graph_(graph),
        arguments_(arguments),
        symbols_(bind_call(graph, arguments, 1)),
        values_(graph.nodes.size()) {}

  std::vector<Data> run() {
    run(0, static_cast<NodeId>(graph_.nodes.size()));
    std::vector<Data> results;
    results.reserve(graph_.results.size());
    for (const int result : graph_.results) results.push_back(buffer(result));
    return results;
  }

 private:
  void run(NodeId begin, NodeId end) {
    for (NodeId id = begin; id < end; ++id) {
      const Node& node = graph_.nodes[id];
      if (node.kind != NodeKind::Chunks) {
        values_[id] = compute(node);
        continue;
      }
      const Loop& loop = graph_.loops[node.loop];
      std::int64_t start = evaluate(loop.start, symbols_);
      for (const int index : loop.bodies) {
        const Body& body = graph_.bodies[index];
        for (; start + body.size <= evaluate(loop.stop, symbols_); start += body.size) {
          symbols_[body.start.atom()->id] = start;
          run(body.begin, body.end);
        }
        id = body.end - 1;
      }
    }
  }

  const Data& buffer(int index) {
    const Buffer& buffer = graph_.buffers[index];
    if (buffer.role == Buffer::Role::Argument) return arguments_[buffer.position];
    Data& data = buffers_[index];
    const Extents shape = evaluate_all(buffer.shape, symbols_);
    if (data.memory == nullptr || data.shape != shape) data = Data::zeros(buffer.dtype, shape);
    return data;
  }

  /// The map's coordinates become more symbols, so that nothing is simplified on the way.
  std::function<Extents(const Extents&)> mapper(const IndexMap& map) const {
    Index coordinates;
    for (std::size_t axis = 0; axis < map.shape.size(); ++axis) {
      coordinates.push_back(Size::symbol(graph_.symbol_count + static_cast<int>(axis), true));
    }
    return [source = map.at(coordinates), this](const Extents& index) {
      SymbolValues all = symbols_;
      all.insert(all.end(), index.begin(), index.end());
      return evaluate_all(source, all);
    };
  }

  static std::uint64_t at(const Data& data, const Extents& index) {
    return data.bits(position_of(index, data.shape));
  }

  Data compute(const Node& node) {
    const Data result = Data::zeros(computed_as(node.dtype), evaluate_all(node.shape, symbols_));
    const auto source = mapper(node.map);
    if (node.kind == NodeKind::Write) buffer(node.buffer);
    for_each_index(result.shape, [&](const Extents& index, std::int64_t position) {
      if (node.kind != NodeKind::Write) {
        return result.set_bits(position, element(node, index, source(index)));
      }
      const Data& target = buffer(node.buffer);
      const Data& value = values_[node.operands[0]];
      Extents place = index;
      if (node.is_scatter()) {
        const auto named = static_cast<std::int64_t>(values_[node.operands[1]].bits(position));
        place[node.axes[0]] =
            named < 0 ? named + evaluate(node.map.shape[node.axes[0]], symbols_) : named;
      }
      target.set_bits(position_of(source(place), target.shape),
                      convert(value.bits(position), value.dtype, target.dtype));
    });
    return result;
  }

  std::uint64_t element(const Node& node, Extents index, const Extents& source) {
    const Scalar held = computed_as(node.dtype);
    switch (node.kind) {
      case NodeKind::Constant: return convert(node.bits, node.dtype, held);
      case NodeKind::Scalar: return std::bit_cast<std::uint64_t>(arguments_[node.argument].real);
      case NodeKind::Position: return static_cast<std::uint64_t>(source[0]);
      case NodeKind::Read:
        return convert(at(buffer(node.buffer), source), buffer(node.buffer).dtype, held);
      case NodeKind::View: return at(values_[node.operands[0]], source);
      case NodeKind::Concat:
        for (const NodeId operand : node.operands) {
          const std::int64_t length = values_[operand].shape[node.axes[0]];
          if (index[node.axes[0]] < length) return at(values_[operand], index);
          index[node.axes[0]] -= length;
        }
        throw std::out_of_range("concat");
      case NodeKind::Take: return take(node, index);
      case NodeKind::Reduce:
      case NodeKind::Matmul: return fold(node, index);
      default: break;
    }
    std::vector<std::uint64_t> operands;
    operands.reserve(node.operands.size());
    for (const NodeId operand : node.operands) operands.push_back(at(values_[operand], index));
    const Scalar from = values_[node.operands.back()].dtype;
    if (node.opcode != Opcode::Cast) return ir::evaluate(node.opcode, from, held, operands);
    return convert(convert(operands[0], from, node.dtype), node.dtype, held);
  }

  std::uint64_t take(const Node& node, Extents index) const {
    const Data& source = values_[node.operands[0]];
    const Data& indices = values_[node.operands[1]];
    const auto first = index.begin() + node.axes[0];
    const auto last = first + (node.is_along ? 1 : std::ssize(indices.shape));
    const auto taken =
        static_cast<std::int64_t>(at(indices, node.is_along ? index : Extents(first, last)));
    index.insert(index.erase(first, last), taken < 0 ? taken + source.shape[node.axes[0]] : taken);
    return at(source, index);
  }

  std::uint64_t fold(const Node& node, const Extents& index) const {
    const Data& left = values_[node.operands[0]];
    const Scalar wide = ir::is_float(left.dtype) ? Scalar::Float64 : left.dtype;
    const auto apply = [&](Opcode opcode, std::uint64_t a, std::uint64_t b) {
      return ir::evaluate(opcode, wide, wide, std::array{a, b});
    };
    const bool is_product = node.kind == NodeKind::Matmul;
    Extents space;
    for (const int axis : node.axes) space.push_back(left.shape[axis]);
    if (is_product) space = {left.shape.back()};
    Opcode opcode = node.reduction == Reduction::Max ? Opcode::Max : Opcode::Min;
    if (wide == Scalar::Bool) opcode = opcode == Opcode::Max ? Opcode::Or : Opcode::And;
    if (node.reduction == Reduction::Sum) opcode = Opcode::Add;

    std::uint64_t total = 0;
    for_each_index(space, [&](const Extents& inner, std::int64_t position) {
      Extents whole = index;
      for (std::size_t k = 0; k < node.axes.size(); ++k) {
        whole.insert(whole.begin() + node.axes[k], inner[k]);
      }
      if (is_product) whole.back() = position;
      std::uint64_t next = convert(at(left, whole), left.dtype, wide);
      if (is_product) {
        whole = index;
        whole[whole.size() - 2] = position;
        next = apply(Opcode::Mul, next,
                     convert(at(values_[node.operands[1]], whole), left.dtype, wide));
      }
      total = position == 0 ? next : apply(opcode, total, next);
    });
    return convert(total, wide, left.dtype);
  }

  const Graph& graph_;
  const std::vector<Data>& arguments_;
  SymbolValues symbols_;
  std::vector<Data> values_;
  std::map<int, Data> buffers_;
};

std::vector<Overlap> find_overlaps(const Graph& graph, const std::vector<Data>& arguments) {
  const std::vector<bool> written = written_arguments(graph);
  std::vector<Overlap> overlaps;
  for (int second = 0; second < std::ssize(arguments); ++second) {
    for (int first = 0; first < second; ++first) {
      const Data& a = arguments[first];
      const Data& b = arguments[second];
      if (a.memory == nullptr || a.memory != b.memory || !(written[first] || written[second]))
        continue;
      overlaps.push_back({first, second, a.first == b.first && a.shape == b.shape});
    }
  }
  return overlaps;
}

std::vector<Data> deep_copy(std::vector<Data> arguments) {
  std::map<const void*, std::shared_ptr<std::vector<std::byte>>> copies;
  for (Data& data : arguments) {
    if (data.memory == nullptr) continue;
    auto& copy = copies[data.memory.get()];
    if (copy == nullptr) copy = std::make_shared<std::vector<std::byte>>(*data.memory);
    data.memory = copy;
  }
  return arguments;
}

void expect_close(const Data& actual, const Data& expected, double tolerance) {
  ASSERT_EQ(actual.shape, expected.shape);
  if (actual.memory == nullptr) return;
  const std::vector<double> got = actual.values();
  const std::vector<double> wanted = expected.values();
  for (std::size_t at = 0; at < got.size(); ++at) {
    if (got[at] == wanted[at] || (std::isnan(got[at]) && std::isnan(wanted[at]))) continue;
    ASSERT_NEAR(got[at], wanted[at], tolerance * (1 + std::abs(wanted[at]))) << "at " << at;
  }
}

}  // namespace

Data Data::zeros(Scalar dtype, Extents shape) {
  Data data{dtype, std::move(shape)};
  data.memory = std::make_shared<std::vector<std::byte>>(data.size() * ir::byte_size(dtype));
  return data;
}

Data Data::random(Scalar dtype, Extents shape, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<double> values(Data{.shape = shape}.size());
  for (double& value : values) {
    const auto draw = static_cast<double>(random() % 9216);
    value = ir::is_float(dtype) ? draw / 4608 - 1 : std::floor(draw / 1024) - 4;
  }
  return of(dtype, std::move(shape), values);
}

Data Data::of(Scalar dtype, Extents shape, const std::vector<double>& values) {
  Data data = zeros(dtype, std::move(shape));
  for (std::int64_t at = 0; at < data.size(); ++at) {
    data.set_bits(at, convert(std::bit_cast<std::uint64_t>(values.at(at)), Scalar::Float64, dtype));
  }
  return data;
}

std::int64_t Data::size() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::uint64_t Data::bits(std::int64_t at) const {
  std::uint64_t raw = 0;
  std::memcpy(&raw, memory->data() + (first + at) * ir::byte_size(dtype), ir::byte_size(dtype));
  return ir::wrap_bits(dtype, raw);
}

void Data::set_bits(std::int64_t at, std::uint64_t bits) const {
  std::memcpy(memory->data() + (first + at) * ir::byte_size(dtype), &bits, ir::byte_size(dtype));
}

std::vector<double> Data::values() const {
  std::vector<double> all;
  all.reserve(size());
  for (std::int64_t at = 0; at < size(); ++at) {
    all.push_back(std::bit_cast<double>(convert(bits(at), dtype, Scalar::Float64)));
  }
  return all;
}

builder::Array declare(builder::GraphBuilder& build, const Data& data, int dynamic) {
  std::vector<builder::Axis> axes;
  for (const std::int64_t size : data.shape) {
    axes.push_back({size, std::ssize(axes) < dynamic ? builder::Axis::Kind::Dynamic
                                                     : builder::Axis::Kind::Static});
  }
  return build.tensor_argument("x", data.dtype, axes);
}

std::vector<Data> interpret(const Graph& graph, const std::vector<Data>& arguments) {
  return Interpreter(graph, arguments).run();
}

std::vector<Data> simulate(const Graph& graph, const std::vector<Data>& arguments, int threads,
                           const schedules::Machine& machine) {
  const SymbolValues symbols = bind_call(graph, arguments, threads);
  setenv("LANEWISE_VERIFY", "1", 1);
  const fusion::Plan plan = fusion::lower(graph, find_overlaps(graph, arguments), machine);
  // New memory is filled with noise, so that an element which is never written shows.
  const auto allocate = [&](Scalar dtype, const Shape& shape) {
    Data data = Data::zeros(dtype, evaluate_all(shape, symbols));
    std::ranges::fill(*data.memory, std::byte{0x5b});
    return data;
  };
  std::vector<Data> results;
  std::vector<Data> temporaries;
  results.reserve(graph.results.size());
  for (const int result : graph.results) {
    results.push_back(allocate(graph.buffers[result].dtype, graph.buffers[result].shape));
  }
  temporaries.reserve(plan.temporaries.size());
  for (const auto& [dtype, length] : plan.temporaries)
    temporaries.push_back(allocate(dtype, {length}));

  for (const fusion::Stage& stage : plan.stages) {
    ir::verify(*stage.function);
    Extents words{evaluate(stage.programs, symbols), 1, 1};
    for (const fusion::Source& source : stage.sources) {
      if (source.kind == fusion::Source::Kind::Integer) {
        words.push_back(evaluate(source.size, symbols));
        continue;
      }
      const bool is_result = source.kind == fusion::Source::Kind::Result;
      const Data& data = source.kind == fusion::Source::Kind::Argument
                             ? arguments[source.position]
                             : (is_result ? results : temporaries)[source.position];
      if (data.memory == nullptr) {
        words.push_back(std::bit_cast<std::int64_t>(data.real));
        continue;
      }
      const std::byte* address = data.memory->data() + data.first * ir::byte_size(data.dtype);
      words.insert(words.end(), {std::bit_cast<std::int64_t>(address), data.size()});
    }
    if (words[0] > 0) devices::sim::Simulator(*stage.function, {{stage.threads, 1, 1}}).run(words);
  }
  return results;
}

void expect_same(const Graph& graph, const std::vector<Data>& arguments, double tolerance,
                 const schedules::Machine& machine) {
  std::vector<Data> expected = deep_copy(arguments);
  std::vector<Data> actual = deep_copy(arguments);
  std::ranges::copy(interpret(graph, std::vector(expected)), std::back_inserter(expected));
  std::ranges::copy(simulate(graph, std::vector(actual), 2, machine), std::back_inserter(actual));
  for (std::size_t at = 0; at < expected.size(); ++at) {
    SCOPED_TRACE("argument or result " + std::to_string(at));
    expect_close(actual[at], expected[at], tolerance);
  }
}

std::int64_t local_bytes(const fusion::Stage& stage) {
  std::int64_t bytes = 0;
  ir::walk(*stage.function->body, [&](const ir::Op& op) {
    if (op.is(Opcode::LocalArray)) bytes += op.numbers[0] * ir::byte_size(op.result()->type.scalar);
  });
  return bytes;
}

Traced Traced::slice(int axis, const Size& start, const Size& stop, std::int64_t step) const {
  std::vector<builder::Subscript> items(axis);
  items.push_back({builder::Subscript::Kind::Slice, start, stop, step});
  return with(build->subscript(array, items));
}

Traced Traced::softmax(int axis) const {
  const Traced powers = (*this - reduce(Reduction::Max, axis)).apply(Opcode::Exp);
  return powers / powers.sum(axis);
}

Trace::Trace(const std::vector<Data>& data, const std::vector<int>& dynamic) {
  for (std::size_t at = 0; at < data.size(); ++at) {
    arguments.push_back({&build, declare(build, data[at], at < dynamic.size() ? dynamic[at] : 0)});
  }
}

}  // namespace lanewise::graph::testing
