// The tape and its backward pass, on the simulator.
#include <gtest/gtest.h>

#include "autograd/backward.h"
#include "autograd/escapes.h"
#include "autograd/kernel_launch.h"
#include "autograd/pullback.h"
#include "devices/machine_of.h"
#include "graph/builder/builder.h"
#include "runtime/array_stages.h"
#include "sim_launches.h"

namespace lanewise::runtime::fixtures::autograd_test {
namespace {

using autograd::GradientError;
using autograd::Gradients;

/// One call of `a * b`, or of `a[...] = b`, on contiguous vectors.
class Operation {
 public:
  Operation(const Tensor& a, const Tensor& b, bool assigns) : tensors_{&a, &b} {
    graph::builder::GraphBuilder build("operation");
    const std::vector<graph::builder::Axis> axes{
        {a.view().size, graph::builder::Axis::Kind::Static}};
    const graph::builder::Array left = build.tensor_argument("a", ir::Scalar::Float32, axes);
    const graph::builder::Array right = build.tensor_argument("b", ir::Scalar::Float32, axes);
    if (assigns) {
      build.assign(left, right);
    } else {
      build.add_result(build.apply(ir::Opcode::Mul, {left, right}));
    }
    compiled_ = autograd::RecentGraphs().compile(build.finish());
    ensure(compiled_->program.accepts(arguments_, symbols_),
           "the graph does not serve its example");
  }

  autograd::Call call() const {
    return {compiled_->program, compiled_->derivatives, arguments_, symbols_,
            simulator(),        devices::machine_of};
  }

  Tensor record(bool has_constants) const {
    Tensor result = tensor_of(Floats(tensors_[0]->view().size));
    autograd::CallRecorder recorder(call(), tensors_, has_constants);
    if (compiled_->program.writes(0)) note_write(tensors_[0]->view());
    auto& lowering = compiled_->program.lower(simulator(), arguments_, devices::machine_of);
    run_stages(lowering, {arguments_, std::array{&result.view()}, {}, symbols_}, [](Length) {});
    recorder.finish(std::array<const Tensor*, 1>{&result});
    return result;
  }

 private:
  std::array<const Tensor*, 2> tensors_;
  std::array<Argument, 2> arguments_{{{&tensors_[0]->view()}, {&tensors_[1]->view()}}};
  std::shared_ptr<autograd::CompiledGraph> compiled_;
  graph::SymbolValues symbols_;
};

class Tape : public ::testing::Test {
 protected:
  Tape() {
    autograd::arithmetic = {
        .add_in_place =
            [](const Tensor& target, const Tensor& part) {
              Floats sums = floats_of(target);
              std::ranges::transform(sums, floats_of(part), sums.begin(), std::plus());
              target.assign(tensor_of(sums).view());
            },
        .clear = [](const Tensor& target) { target.assign(tensor_of({0}).view()); },
        .copy = [](const Tensor& source) { return Tensor::copy_of(simulator(), source.view()); }};
  }

  static Tensor leaf(const Floats& values, bool is_argument = false) {
    Tensor made = tensor_of(values);
    autograd::make_leaf(made, true, is_argument);
    return made;
  }
  static Tensor times(const Tensor& a, const Tensor& b, bool has_constants = false) {
    return Operation(a, b, false).record(has_constants);
  }
  static void assign(const Tensor& a, const Tensor& b) { Operation(a, b, true).record({}); }
  static void backward(const Tensor& loss, bool retains = false) {
    autograd::backward({{loss, tensor_of(Floats(loss.view().size, 1))}}, retains);
  }
  static Floats gradient_of(const Tensor& tensor) {
    return floats_of(autograd::own_leaf(tensor)->gradient.value());
  }
  static Command kernel(const Tensor& in, const Tensor& out) {
    Command command = increment(in, out);
    command.origin = std::make_shared<Increment>(in, out);
    command.records_gradients = true;
    return command;
  }

  Tensor x = leaf({2, 3});
};

TEST_F(Tape, AddsTheGradientsOfEveryUse) {
  backward(times(times(x, x), x));
  EXPECT_EQ(gradient_of(x), (Floats{12, 27}));
}

TEST_F(Tape, OnlyARetainedTapeCanBeUsedAgain) {
  const Tensor square = times(x, x);
  backward(square, true);
  backward(square);
  EXPECT_THROW(backward(square), GradientError);
  EXPECT_EQ(gradient_of(x), (Floats{8, 12}));
}

TEST_F(Tape, AWriteToAViewReplacesThatPartOfTheGradient) {
  const Tensor other = leaf({5});
  const Tensor square = times(x, x);
  assign(square.slice(0, 1, 1, 1), other);
  backward(square);
  EXPECT_EQ(gradient_of(x), (Floats{4, 0}));
  EXPECT_EQ(gradient_of(other), Floats{1});
}

TEST_F(Tape, RefusesAChangedInputAndAWriteToALeaf) {
  const Tensor square = times(x, x);
  EXPECT_THROW(assign(x, square), GradientError);
  note_write(x.view());
  EXPECT_THROW(backward(square), GradientError);
  EXPECT_FALSE(autograd::own_leaf(x)->gradient);
}

TEST_F(Tape, AChainFarLongerThanTheStackIsDeepCanBeDropped) {
  std::weak_ptr<autograd::Step> first;
  Tensor latest = x;
  for (int step = 0; step < 50'000; ++step) {
    const Tensor next = latest.detached();
    autograd::attach("same", [](const Gradients& seeds, auto&) { return seeds; }, {latest}, {next},
                     {});
    if (step == 0) first = autograd::maker_of(next);
    latest = next;
  }
  EXPECT_FALSE(first.expired());
  latest = x;
  EXPECT_TRUE(first.expired());
}

TEST_F(Tape, ADerivationLeavesOtherLeavesAlone) {
  const Tensor argument = leaf({5, 7}, true);
  const autograd::Derivation derivation({times(argument, x)}, {argument});
  EXPECT_TRUE(derivation.has_other_sources());
  const auto [gradients, has_other_sources] = derivation.run({tensor_of({1, 2})}, false);
  EXPECT_EQ(floats_of(gradients.at(0).value()), (Floats{2, 6}));
  EXPECT_TRUE(has_other_sources);
  EXPECT_FALSE(autograd::own_leaf(x)->gradient);
}

TEST_F(Tape, OnlyAConstantThatFollowsAnEscapeIsSuspect) {
  const Tensor constant = tensor_of({1, 1});
  const Tensor before = times(x, constant, true);
  autograd::note_escape(x, false, [] { return SourceSpan{}; });
  const Tensor after = times(x, constant, true);
  EXPECT_NO_THROW(backward(before));
  EXPECT_THROW(backward(after), GradientError);
}

TEST_F(Tape, WhatAKernelWritesIsOpaqueOrRefused) {
  const Tensor out = tensor_of({0});
  Command command = kernel(x, out);
  command.tensors = {&x};
  EXPECT_THROW(autograd::note_launch(command), GradientError);
  command.tensors.push_back(&out);
  autograd::note_launch(command);
  ASSERT_TRUE(autograd::is_tracked(&out));
  EXPECT_THROW(backward(out), GradientError);
}

TEST_F(Tape, AnotherLibraryCanMarkOnlyItsOwnTensors) {
  const Tensor in = tensor_of({1});
  const Tensor out = tensor_of({0});
  Command command = kernel(in, out);
  command.foreign_tensors = {
      std::make_shared<FakeForeign>(in, false, ForeignTensor::Gradient::Own)};
  EXPECT_THROW(autograd::note_launch(command), GradientError);
  const auto written = std::make_shared<FakeForeign>(out, true);
  command.foreign_tensors.push_back(written);
  autograd::note_launch(command);
  EXPECT_EQ(written->sources, 1);
}

TEST_F(Tape, APullbackReadsWhatAnotherLibraryKept) {
  const Tensor a = tensor_of({1, 2});
  const Tensor b = tensor_of({3, 4});
  const Operation product(a, b, false);
  autograd::Pullback pullback({product.call(), {true, false}}, simulator());
  pullback.saved.resize(2);
  pullback.lent = {{1, b.view(), b.view()}};
  pullback.outputs = pullback.targets = {a.view()};
  const auto run = [&](const Tensor& kept) {
    return pullback.run(std::array{std::optional(kept.view())},
                        std::array{std::optional(a.view())});
  };
  EXPECT_EQ(floats_of(run(b.slice(0, 1, 2, -1)).at(0).value()), (Floats{4, 6}));
  EXPECT_THROW(run(tensor_of({1})), GradientError);
}

}  // namespace
}  // namespace lanewise::runtime::fixtures::autograd_test
