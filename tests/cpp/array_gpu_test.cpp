// The shapes of a GPU's stages, and their results on the simulator, which also finds races.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "array_harness.h"
#include "ir/constant.h"

namespace lanewise::graph::testing::array_gpu_test {
namespace {

using ir::Opcode;
using ir::Scalar;

const schedules::Machine kGpu{.gpu = schedules::GpuMachine{}};
const schedules::Machine kWithMatrices{
    .gpu = schedules::GpuMachine{.has_matrices = true, .has_float64 = false}};
const schedules::Machine kSmall{
    .gpu = schedules::GpuMachine{.threads = 64, .shared_bytes = 8 << 10, .has_matrices = true}};

Data floats(Extents shape, unsigned seed = 1) {
  return Data::random(Scalar::Float32, std::move(shape), seed);
}

bool holds(const fusion::Stage& stage, Opcode opcode) {
  return ir::contains(*stage.function->body, [&](const ir::Op& op) { return op.is(opcode); });
}

std::int64_t shared_bytes(const fusion::Stage& stage) {
  std::int64_t bytes = 0;
  ir::walk(*stage.function->body, [&](const ir::Op& op) {
    if (!op.is(Opcode::SharedArray)) return;
    bytes += op.numbers[0] * ir::byte_size(op.result()->type.scalar);
  });
  return bytes;
}

/// An index as one lane of the first SIMD group sees it, in the first iteration of each loop.
std::uint64_t first_value(const ir::Value* value, int lane, bool is_packed) {
  if (value->is_constant) return value->bits;
  const ir::Op* op = value->producer;
  if (op == nullptr) return first_value(value->region->owner->start(), lane, is_packed);
  if (op->is(Opcode::LocalId)) return lane;
  if (op->is(Opcode::ProgramId)) return is_packed ? lane : 0;
  std::vector<std::uint64_t> operands;
  operands.reserve(op->operands.size());
  for (const ir::Value* each : op->operands) operands.push_back(first_value(each, lane, is_packed));
  return ir::evaluate(op->opcode, op->operands.back()->type.scalar, value->type.scalar, operands);
}

/// The most runs of eight elements that a SIMD group touches in one access to a tensor. Four is the
/// least for 32 different elements. The stage's sizes must be static.
std::size_t most_sectors(const fusion::Stage& stage) {
  std::size_t most = 0;
  ir::walk(*stage.function->body, [&](const ir::Op& op) {
    if (op.form() != ir::Form::Access || !stage.function->parameter_of(op.buffer())) return;
    std::set<std::uint64_t> sectors;
    for (int lane = 0; lane < 32; ++lane) {
      sectors.insert(first_value(op.index(), lane, stage.threads == 1) / 8);
    }
    most = std::max(most, sectors.size());
  });
  return most;
}

/// Checks the results and the limits, and gives the plan.
template <typename Body>
fusion::Plan check(const std::vector<Data>& data, const Body& body,
                   const schedules::Machine& machine = kGpu, const std::vector<int>& dynamic = {}) {
  Trace trace(data, dynamic);
  body(trace);
  const Graph graph = trace.build.finish();
  expect_same(graph, data, 1e-4, machine);
  fusion::Plan plan = fusion::lower(graph, {}, machine);
  for (const fusion::Stage& stage : plan.stages) {
    EXPECT_LE(stage.threads, machine.gpu->threads);
    EXPECT_LE(shared_bytes(stage), machine.gpu->shared_bytes);
    EXPECT_EQ(local_bytes(stage), 0);
  }
  return plan;
}

void softmax(const Trace& x) {
  x[0].softmax(1).give();
}

void product(const Trace& x) {
  x[0].matmul(x[1]).give();
}

TEST(ArrayGpu, ElementWiseWorkIsOneElementAThread) {
  const fusion::Plan plan =
      check({floats({50, 3}), floats({3})}, [](const Trace& x) { (x[0] * x[1]).give(); });
  ASSERT_EQ(plan.stages.size(), 1U);
  EXPECT_EQ(plan.stages[0].programs, 150);
  EXPECT_FALSE(holds(plan.stages[0], Opcode::For));
}

TEST(ArrayGpu, ARowTakesSomeLanesOrASimdGroupOrAProgram) {
  for (const auto& [width, collective] :
       {std::pair(12, Opcode::SimdShuffleXor), {300, Opcode::SimdSum}, {1500, Opcode::GroupSum}}) {
    const fusion::Plan plan = check({floats({19, width})}, softmax);
    ASSERT_EQ(plan.stages.size(), 1U);
    EXPECT_TRUE(holds(plan.stages[0], collective)) << width;
    EXPECT_GT(shared_bytes(plan.stages[0]), 0);
    EXPECT_TRUE(plan.temporaries.empty());
  }
}

TEST(ArrayGpu, ARowThatSharedMemoryMayNotHoldIsComputedAgain) {
  for (const int dynamic : {0, 2}) {
    const fusion::Plan plan = check({floats({9, 2100})}, softmax, kSmall, {dynamic});
    EXPECT_EQ(plan.stages.size(), 1U);
    EXPECT_TRUE(plan.temporaries.empty());
  }
}

TEST(ArrayGpu, LongSumsWithFewResultsAreSplit) {
  for (const Extents& shape : {Extents{40001, 1}, {20001, 3}, {1100, 37}}) {
    for (const int dynamic : {0, 2}) {
      const auto columns = [](const Trace& x) { x[0].reduce(Reduction::Max, 0).give(); };
      EXPECT_EQ(check({floats(shape)}, columns, kGpu, {dynamic}).stages.size(), 2U) << shape[0];
    }
  }
  const fusion::Plan deep = check({floats({9, 2100}), floats({2100, 7})}, product, kSmall);
  ASSERT_EQ(deep.stages.size(), 2U);
  EXPECT_EQ(deep.stages[0].programs, 5);
}

TEST(ArrayGpu, ProductsOfAnySizeAreTiled) {
  for (const schedules::Machine& machine : {kGpu, kWithMatrices, kSmall}) {
    for (const int dynamic : {0, 3}) {
      const auto layer = [](const Trace& x) {
        ((x[0] * 0.5).matmul(x[1].permute({1, 0})) + x[2]).apply(Opcode::Tanh).give();
      };
      const fusion::Plan plan = check({floats({2, 35, 37}), floats({67, 37}, 2), floats({67}, 3)},
                                      layer, machine, {dynamic, dynamic, dynamic});
      ASSERT_EQ(plan.stages.size(), 1U);
      EXPECT_GT(shared_bytes(plan.stages[0]), 0);
      EXPECT_EQ(holds(plan.stages[0], Opcode::MatrixMac), machine.gpu->has_matrices);
    }
  }
}

TEST(ArrayGpu, AMatrixTimesAVectorIsAReduction) {
  const fusion::Plan plan = check({floats({40, 100}), floats({100, 1})}, product);
  EXPECT_TRUE(holds(plan.stages.at(0), Opcode::SimdSum));
}

TEST(ArrayGpu, AttentionIsOneStageEvenWhereItsScoresSpill) {
  const auto attend = [](const Trace& x) { x[0].matmul(x[1]).softmax(1).matmul(x[2]).give(); };
  const std::vector data{floats({21, 10}), floats({10, 150}, 2), floats({150, 12}, 3)};
  for (const auto& [machine, spills] : {std::pair(kWithMatrices, false), {kSmall, true}}) {
    const fusion::Plan plan = check(data, attend, machine);
    EXPECT_EQ(plan.stages.size(), 1U);
    EXPECT_EQ(plan.temporaries.empty(), !spills);
  }
}

TEST(ArrayGpu, ATranspositionGoesThroughATile) {
  for (const int dynamic : {0, 2}) {
    const auto add = [](const Trace& x) { (x[0].permute({1, 0}) + x[1]).give(); };
    const fusion::Plan plan =
        check({floats({45, 70}), floats({70, 45}, 2)}, add, kGpu, {dynamic, dynamic});
    EXPECT_EQ(shared_bytes(plan.stages.at(0)), 32 * 33 * 4);
  }
}

TEST(ArrayGpu, AccessesCoalesceWhicheverWayTheArraysLie) {
  const std::vector<std::function<Traced(const Traced&, const Traced&)>> forms{
      [](const Traced& x, const Traced& y) { return x + y; },
      [](const Traced& x, const Traced& y) { return (x + y).softmax(1); },
      [](const Traced& x, const Traced&) { return x.softmax(0); },
      [](const Traced& x, const Traced&) { return x.sum(0); },
      [](const Traced& x, const Traced&) { return x.sum(1); },
      [](const Traced& x, const Traced& y) { return x.matmul(y); },
      [](const Traced& x, const Traced& y) { return x.matmul(y).permute({1, 0}) * 2; },
      [](const Traced& x, const Traced& y) { return y.sum(0).matmul(x); },
  };
  const std::vector<Data> data(2, Data::zeros(Scalar::Float32, {256, 256}));
  for (std::size_t form = 0; form < forms.size(); ++form) {
    for (const int turned : {0, 1, 2}) {
      // Only element-wise groups and products send a load through a tile.
      if (turned != 0 && (form == 1 || form == 2)) continue;
      Trace trace(data);
      const auto operand = [&](int at) {
        return turned == at + 1 ? trace[at].permute({1, 0}) : trace[at];
      };
      forms[form](operand(0), operand(1)).give();
      for (const fusion::Stage& stage : fusion::lower(trace.build.finish(), {}, kGpu).stages) {
        EXPECT_LE(most_sectors(stage), 4U) << "form " << form << ", turned " << turned;
      }
    }
  }
  Trace trace(data);
  (trace[0].permute({1, 0}) + trace[1]).give();
  EXPECT_EQ(most_sectors(fusion::lower(trace.build.finish(), {}, kGpu).stages.at(0)), 4U);
}

TEST(ArrayGpu, AStageTakesNoMoreTensorsThanTheDeviceAllows) {
  const auto step = [](const Trace& x) {
    for (const Traced& each : x.arguments) each.assign(each * 0.5);
  };
  std::vector<Data> data;
  data.reserve(40);
  for (unsigned seed = 0; seed < 40; ++seed) data.push_back(floats({10}, seed));
  for (const fusion::Stage& stage : check(data, step).stages) {
    EXPECT_LE(std::ssize(stage.sources), kGpu.gpu->tensors);
  }
}

TEST(ArrayGpu, LongSumsAreAccurateWithoutFloat64) {
  constexpr std::int64_t kLength = 60000;
  constexpr float kTerm = 0.1F;
  std::vector<double> values(2 * kLength, kTerm);
  values.back() = std::numeric_limits<double>::infinity();
  values[kLength] = values.back();
  const std::vector data{Data::of(Scalar::Float32, {2, kLength}, values)};
  Trace trace(data, {2});
  trace[0].sum(1).give();
  const std::vector<double> sums =
      simulate(trace.build.finish(), data, 1, kWithMatrices).at(0).values();
  // Adding 1,875 terms in each lane, one after another, is out by 0.07.
  EXPECT_NEAR(sums[0], kLength * double{kTerm}, 1e-3);
  EXPECT_TRUE(std::isinf(sums[1]));
}

}  // namespace
}  // namespace lanewise::graph::testing::array_gpu_test
