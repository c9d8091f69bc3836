// Runs an array graph twice: node by node as it was written, and lowered, on the simulator.
#pragma once

#include <memory>
#include <vector>

#include "fusion/lower.h"
#include "graph/builder/builder.h"

namespace lanewise::graph::testing {

using Extents = std::vector<std::int64_t>;

/// One argument or result. A tensor is contiguous, and may share its memory with others.
struct Data {
  ir::Scalar dtype = ir::Scalar::Float32;
  Extents shape;
  std::shared_ptr<std::vector<std::byte>> memory;
  std::int64_t first = 0;  ///< In elements.
  std::int64_t integer = 0;
  double real = 0;

  static Data zeros(ir::Scalar dtype, Extents shape);
  /// Floats in [-1, 1), or integers in [-4, 4].
  static Data random(ir::Scalar dtype, Extents shape, unsigned seed);
  static Data of(ir::Scalar dtype, Extents shape, const std::vector<double>& values);

  std::int64_t size() const;
  std::uint64_t bits(std::int64_t at) const;
  void set_bits(std::int64_t at, std::uint64_t bits) const;
  std::vector<double> values() const;
};

/// An argument like `data`, whose first `dynamic` axes are dynamic.
builder::Array declare(builder::GraphBuilder& build, const Data& data, int dynamic = 0);

/// Each gives the results, and changes the arguments in place.
std::vector<Data> interpret(const Graph& graph, const std::vector<Data>& arguments);
std::vector<Data> simulate(const Graph& graph, const std::vector<Data>& arguments, int threads = 2,
                           const schedules::Machine& machine = {});

/// Fails the test unless both ways give the same results and leave the same arguments.
void expect_same(const Graph& graph, const std::vector<Data>& arguments, double tolerance = 0,
                 const schedules::Machine& machine = {});

/// The bytes of a stage's local arrays.
std::int64_t local_bytes(const fusion::Stage& stage);

/// Traces `body(start, rows)` for each size.
template <typename Body>
void chunks(builder::GraphBuilder& build, const Size& start, const Size& stop, const Extents& sizes,
            const Body& body) {
  for (const std::int64_t size : build.begin_chunks(start, stop, sizes)) {
    body(build.begin_body(size), size);
    build.end_body();
  }
  build.end_chunks();
}

/// An array that knows its builder, so that tests read like the Python that they stand for.
struct Traced {
  builder::GraphBuilder* build = nullptr;
  builder::Array array;

  Traced with(builder::Array other) const { return {build, std::move(other)}; }
  Traced number(double value) const { return with(build->floating(value)); }
  Traced apply(ir::Opcode opcode) const { return with(build->apply(opcode, {array})); }
  Traced apply(ir::Opcode opcode, const Traced& other) const {
    return with(build->apply(opcode, {array, other.array}));
  }
  const Size& size(int axis) const { return array.shape().at(axis); }

  Traced slice(int axis, const Size& start, const Size& stop, std::int64_t step = 1) const;
  Traced reshape(const Shape& shape) const { return with(build->reshape(array, shape)); }
  Traced permute(const std::vector<int>& order) const { return with(build->permute(array, order)); }
  Traced astype(ir::Scalar dtype) const { return with(build->astype(array, dtype)); }
  Traced reduce(Reduction reduction, int axis, bool keep = true) const {
    return with(build->reduce(reduction, array, std::vector{axis}, keep));
  }
  Traced sum(int axis, bool keep = true) const { return reduce(Reduction::Sum, axis, keep); }
  Traced mean(int axis) const { return with(build->mean(array, std::vector{axis}, true)); }
  Traced matmul(const Traced& other) const { return with(build->matmul(array, other.array)); }
  Traced softmax(int axis) const;
  void assign(const Traced& value) const { build->assign(array, value.array); }
  void give() const { build->add_result(array); }

  Traced operator+(const Traced& other) const { return apply(ir::Opcode::Add, other); }
  Traced operator-(const Traced& other) const { return apply(ir::Opcode::Sub, other); }
  Traced operator*(const Traced& other) const { return apply(ir::Opcode::Mul, other); }
  Traced operator/(const Traced& other) const { return apply(ir::Opcode::Div, other); }
  Traced operator+(double other) const { return *this + number(other); }
  Traced operator*(double other) const { return *this * number(other); }
};

/// A builder with an argument for each of `data`.
struct Trace {
  explicit Trace(const std::vector<Data>& data, const std::vector<int>& dynamic = {});
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  const Traced& operator[](std::size_t at) const { return arguments.at(at); }

  builder::GraphBuilder build{"traced"};
  std::vector<Traced> arguments;
};

}  // namespace lanewise::graph::testing
