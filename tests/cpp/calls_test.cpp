// Calls of kernels, array functions and graphs, with an embedder that has no Python.
#include <gtest/gtest.h>

#include <deque>

#include "calls/array_call.h"
#include "calls/graph_calls.h"
#include "calls/kernel_call.h"
#include "graph/builder/builder.h"
#include "runtime/recording.h"
#include "sim_launches.h"
#include "test_array.h"

namespace lanewise::runtime::fixtures::calls_test {
namespace {

using calls::Library;
using Kind = calls::KernelParameter::Kind;

/// `Out[0] = In[0] + STEP`, where the constant is an int.
struct AddKernel : calls::Kernel {
  AddKernel() {
    parameters = {
        {"In", Kind::Tensor, ir::Scalar::Float32}, {"STEP", Kind::Constant}, {"Out", Kind::Tensor}};
    tuning_key = {0, 1};
  }
  std::shared_ptr<Switch> guard = std::make_shared<Switch>();
  int reads = 0;
  int tunings = 0;
};

struct NoOrigin final : calls::KernelOrigin {
  Command bind(Device& /*home*/) const override { throw InternalError("it cannot be bound"); }
};

class Launch final : public calls::KernelCall {
 public:
  Launch(AddKernel& kernel, TestArray& in, int& step, TestArray& out)
      : KernelCall(kernel, &simulator()), own_(kernel) {
    set_array(0, in);
    slots_[1] = {{.kind = Kind::Constant, .constant = &step}};
    set_array(2, out);
  }
  using KernelCall::choose_config;
  Launch& resolved() {
    resolve({});
    return *this;
  }

 private:
  std::size_t hash_of(void* /*constant*/) const override { return 0; }
  bool is_same(void* a, void* b) const override {
    return *static_cast<int*>(a) == *static_cast<int*>(b);
  }
  std::string name_own_device() const override { return "sim"; }

  std::shared_ptr<calls::TypedKernel> read() override {
    auto function = std::make_shared<ir::Function>("add");
    ir::Builder build(*function);
    ir::Value* in = function->add_parameter("In", ir::Type::buffer(ir::Scalar::Float32));
    ir::Value* out = function->add_parameter("Out", ir::Type::buffer(ir::Scalar::Float32));
    const ir::Values terms{build.load(in, build.integer(0)),
                           build.floating(ir::kFloat32, *static_cast<int*>(slots_[1].constant))};
    build.store(out, build.integer(0), build.make(ir::Opcode::Add, ir::kFloat32, terms));
    ++own_.reads;
    own_.guard = std::make_shared<Switch>();
    return std::make_shared<calls::TypedKernel>(calls::TypedKernel{
        .launches = std::make_shared<LaunchTable>(function), .guard = own_.guard});
  }

  std::shared_ptr<calls::KernelWinner> tune(Device& /*device*/) override {
    auto winner = std::make_shared<calls::KernelWinner>();
    winner->config = own_.tunings++;
    winner->guard = std::make_shared<Switch>();
    return winner;
  }

  std::shared_ptr<const calls::KernelOrigin> origin() const override {
    auto made = std::make_shared<NoOrigin>();
    made->kernel = &own_;
    return made;
  }

  AddKernel& own_;
};

class KernelCalls : public ::testing::Test {
 protected:
  int one = 1;
  int also_one = 1;
  int two = 2;
  AddKernel kernel;
  Tensor source = tensor_of({10});
  Tensor target = tensor_of({0});
  TestArray in{source};
  TestArray out{target};
};

TEST_F(KernelCalls, ReadsTheKernelOnceForEqualConstantsWhileItsGuardHolds) {
  Launch(kernel, in, two, out).resolved().run();
  EXPECT_EQ(floats_of(target), Floats{12});
  Launch(kernel, in, one, out).resolved().run();
  Launch(kernel, in, two, out).resolved().run();
  Launch(kernel, in, also_one, out).resolved().run();
  EXPECT_EQ(floats_of(target), Floats{11});
  EXPECT_EQ(kernel.reads, 2);
  kernel.guard->is_on = false;
  Launch(kernel, in, one, out).resolved().run();
  EXPECT_EQ(kernel.reads, 3);
}

TEST_F(KernelCalls, TunesOnceForEachShapeAndConstant) {
  const Tensor longer = tensor_of({1, 2});
  TestArray other(longer);
  EXPECT_EQ(Launch(kernel, in, one, out).choose_config(), 0);
  EXPECT_EQ(Launch(kernel, in, two, out).choose_config(), 1);
  EXPECT_EQ(Launch(kernel, other, one, out).choose_config(), 2);
  EXPECT_EQ(Launch(kernel, in, also_one, other).choose_config(), 0);
}

TEST_F(KernelCalls, TellsPyTorchOfWritesAlone) {
  TestArray read(source, Library::Torch);
  TestArray written(target, Library::Torch);
  Launch(kernel, read, one, written).resolved().run();
  EXPECT_EQ(read.writes, 0);
  EXPECT_EQ(written.writes, 1);
}

TEST_F(KernelCalls, RefusesAMovedArrayAWrongDtypeAndAnotherDevice) {
  TestArray moved(source, Library::Numpy);
  moved.has_moved = true;
  EXPECT_THROW(Launch(kernel, moved, one, out).resolved().run(), Error);
  EXPECT_EQ(floats_of(target), Floats{0});

  const Extents shape = source.view().extents();
  const Tensor integers = Tensor::allocate(simulator(), ir::Scalar::Int32, shape, Contents::Zero);
  TestArray mistyped(integers);
  EXPECT_THROW(Launch(kernel, mistyped, one, out), UnsuitableArray);

  const Tensor on_cpu = Tensor::copy_of(devices::cpu_device(), source.view());
  TestArray elsewhere(on_cpu);
  EXPECT_THROW(Launch(kernel, elsewhere, one, out).resolved(), Error);
}

TEST_F(KernelCalls, AGraphBindsAgainOnlyWhatTakesAName) {
  const auto graph = std::make_shared<RecordedGraph>();
  begin_recording(graph);
  Launch(kernel, in, one, out).resolved().run();
  record(increment(target, target));
  EXPECT_THROW(calls::check_recorded(*graph), Error);
  calls::end_block(*graph, true, {});
  EXPECT_EQ(floats_of(target), Floats{0});

  const auto update = [&](const std::string& name) {
    calls::update(*graph, {}, false, {&name, 1}, [&](const Command&, const calls::Takers& takers) {
      EXPECT_EQ(takers, calls::Takers{1});
      return Launch(kernel, in, two, out).resolved().bind();
    });
  };
  EXPECT_THROW(update("unknown"), Error);
  update("STEP");
  calls::run(*graph);
  EXPECT_EQ(floats_of(target), Floats{13});
}

/// One call of `x * x`, whose size is compiled in.
class Square final : public calls::ArrayCall {
 public:
  Square(calls::ArrayFunction& function, const TestArray& x, Switch& guard)
      : ArrayCall(function), guard_(guard) {
    inputs_.emplace_back().set(x);
    signature_.add(inputs_.back(), 0);
    prepare(true);
    run();
  }

  bool was_traced = false;
  std::optional<Tensor> result;

 private:
  bool has_objects_of(const calls::Trace& /*trace*/) const override { return true; }
  bool capture(const calls::Trace& /*trace*/) override { return true; }
  bool meets_precondition(const calls::Trace& /*trace*/) const override { return true; }
  std::shared_ptr<Guard> copy_guard() const override { return {}; }
  void refuse_recording() const override { FAIL(); }
  void join_torch(calls::TorchNode& /*node*/) const override { FAIL(); }
  bool has_only_literals() const override { return true; }

  std::shared_ptr<calls::Trace> make_trace(std::shared_ptr<calls::Trace> /*earlier*/) override {
    graph::builder::GraphBuilder build("square");
    const auto x =
        build.tensor_argument("x", ir::Scalar::Float32, {{inputs_[0].argument.view->size}});
    build.add_result(build.apply(ir::Opcode::Mul, {x, x}));
    was_traced = guard_.is_on = true;
    return std::make_shared<calls::Trace>(
        calls::Trace{.compiled = function_.graphs.compile(build.finish()), .guard = &guard_});
  }

  calls::Input& make_result(Library /*library*/, ir::Scalar dtype, Extents shape) override {
    result = Tensor::allocate(*lowering_->device, dtype, shape, Contents::Undefined);
    inputs_.emplace_back().set(made_.emplace(*result));
    return inputs_.back();
  }

  Switch& guard_;
  std::optional<TestArray> made_;
  std::deque<calls::Input> inputs_;
};

TEST(ArrayCalls, ATraceServesWhileItsSizesAndItsGuardHold) {
  calls::ArrayFunction function{"square", calls::SizePolicy::Guarded, false};
  Switch guard;
  const auto traces = [&](const Floats& values, const Floats& squares) {
    const Tensor tensor = tensor_of(values);
    const TestArray x(tensor);
    const Square call(function, x, guard);
    EXPECT_EQ(floats_of(*call.result), squares);
    return call.was_traced;
  };
  EXPECT_TRUE(traces({2, 3}, {4, 9}));
  EXPECT_TRUE(traces({1, 2, 3}, {1, 4, 9}));
  EXPECT_FALSE(traces({4, 5}, {16, 25}));
  guard.is_on = false;
  EXPECT_TRUE(traces({4, 5}, {16, 25}));
}

}  // namespace
}  // namespace lanewise::runtime::fixtures::calls_test
