// Tensors and small kernels on the simulator, for the tests of what the bindings drive.
#pragma once

#include <algorithm>
#include <vector>

#include "devices/registry.h"
#include "ir/builder.h"
#include "runtime/command.h"
#include "runtime/foreign_view.h"
#include "runtime/launch.h"

namespace lanewise::runtime::fixtures {

using Floats = std::vector<float>;

inline Device& simulator() {
  return devices::open("sim");
}

inline Floats floats_of(const Tensor& tensor) {
  const Tensor copy = Tensor::copy_of(simulator(), tensor.view());
  const auto* first = reinterpret_cast<const float*>(copy.exposed().address);
  return {first, first + copy.view().size};
}

/// It has one axis.
inline Tensor tensor_of(const Floats& values) {
  const std::array<std::int64_t, 1> shape{std::ssize(values)};
  Floats copy = values;
  View view{.address = reinterpret_cast<std::byte*>(copy.data()), .dtype = ir::Scalar::Float32};
  lay_out(view, 1, shape.data(), nullptr, false);
  return Tensor::copy_of(simulator(), view);
}

/// A launch of `out[0] = in[0] + 1`.
inline Command increment(const Tensor& in, const Tensor& out) {
  auto function = std::make_shared<ir::Function>("increment");
  ir::Builder build(*function);
  ir::Value* source = function->add_parameter("In", ir::Type::buffer(ir::Scalar::Float32));
  ir::Value* target = function->add_parameter("Out", ir::Type::buffer(ir::Scalar::Float32));
  const ir::Values terms{build.load(source, build.integer(0)), build.floating(ir::kFloat32, 1)};
  build.store(target, build.integer(0), build.make(ir::Opcode::Add, ir::kFloat32, terms));

  LaunchTable table(function);
  WordBuffer buffer;
  const std::array<Argument, 2> arguments{{{&in.view()}, {&out.view()}}};
  const LaunchTable::Entry& entry = table.resolve(simulator(), {}, arguments, buffer);
  const Words words = buffer.span();
  return {{entry.executable,
           entry.executable->choose(words),
           {words.begin(), words.end()},
           {in.owner(), out.owner()}},
          entry.device,
          entry.specialization,
          entry.configuration};
}

/// Binds `increment` to whichever tensors it has by then.
struct Increment final : Origin {
  Increment(Tensor in, Tensor out) : in(std::move(in)), out(std::move(out)) {}
  Command bind(Device& /*home*/) const override { return increment(in, out); }
  Tensor in;
  Tensor out;
};

struct Switch final : Guard {
  bool holds() override { return is_on; }
  bool is_on = true;
};

/// Counts what it is told.
struct FakeForeign final : ForeignTensor {
  FakeForeign(const Tensor& tensor, bool written, Gradient kind = Gradient::None) : kind(kind) {
    identity = tensor.owner().get();
    view = tensor.view();
    is_written = written;
  }
  bool is_in_place() const override { return !has_moved; }
  Pin pin() const override { return token; }
  void note_write() const override { ++writes; }
  Gradient gradient() const override { return kind; }
  bool is_leaf() const override { return false; }
  void make_opaque(std::span<const ForeignTensor* const> found, const std::string&) const override {
    sources = found.size();
  }

  Gradient kind;
  bool has_moved = false;
  Pin token = std::make_shared<int>();
  mutable int writes = 0;
  mutable std::size_t sources = 0;
};

}  // namespace lanewise::runtime::fixtures
