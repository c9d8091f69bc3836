// What is fused into one kernel, what is kept in memory, and that the results are right.
#include <gtest/gtest.h>

#include <cmath>

#include "array_harness.h"

namespace lanewise::graph::testing::array_fusion_test {
namespace {

using ir::Opcode;
using enum ir::Scalar;

std::vector<Data> random_floats(const std::vector<Extents>& shapes, ir::Scalar dtype = Float32) {
  std::vector<Data> all;
  all.reserve(shapes.size());
  for (const Extents& shape : shapes) all.push_back(Data::random(dtype, shape, all.size()));
  return all;
}

void expect_one_kernel(const Graph& graph) {
  const fusion::Plan plan = fusion::lower(graph);
  EXPECT_EQ(plan.stages.size(), 1U) << to_string(graph);
  EXPECT_TRUE(plan.temporaries.empty());
}

Traced sigmoid(const Traced& x) {
  return x.apply(Opcode::Sigmoid);
}

Traced root_mean_square(const Traced& x) {
  return ((x * x).mean(-1) + 1e-6).apply(Opcode::Sqrt);
}

std::vector<Data> lstm_data(std::int64_t batch, std::int64_t width) {
  const Extents gates{batch, 4 * width};
  const Extents rows{batch, width};
  return random_floats({gates, gates, rows, {width}, {width}, rows, rows}, Float16);
}

TEST(Fusion, ASumOverRowsThatOnlyAGuardMakesEmptyIsLowered) {
  // The slice's length is minus the dynamic size, under a guard that this is at most 0.
  const std::vector<Data> data = random_floats({{0, 20}});
  Trace t(data, {1});
  const Traced rows = t[0].slice(0, 2, 0);
  (rows - rows.sum(1)).give();
  const Graph graph = t.build.finish();
  expect_same(graph, data);
  expect_same(graph, data, 0, {.gpu = schedules::GpuMachine{}});
}

TEST(Fusion, AnLstmStepIsOneKernelForAllBatchSizes) {
  constexpr std::int64_t kWidth = 48;
  Trace t(lstm_data(1, kWidth), {1, 1, 1, 0, 0, 1, 1});
  const auto normalize = [&](const Traced& x) {
    const Traced y = x / root_mean_square(x) * t[3] + t[4];
    return y * sigmoid(y * 1.702);
  };
  chunks(t.build, 0, t[0].size(0), {4, 2}, [&](const Size& start, std::int64_t rows) {
    const auto batch = [&](int at) { return t[at].slice(0, start, start + rows); };
    const Traced gates = batch(0).astype(Float32) + batch(1).astype(Float32) * 0.1;
    const auto gate = [&](int at) { return gates.slice(1, at * kWidth, (at + 1) * kWidth); };
    const Traced kept = batch(2) * sigmoid(gate(0)) + normalize(gate(3)) * sigmoid(gate(1));
    batch(6).assign(kept);
    batch(5).assign(normalize(kept) * sigmoid(gate(2)));
  });
  const Graph graph = t.build.finish();
  expect_one_kernel(graph);
  for (const int batch : {0, 1, 3, 37, 90}) expect_same(graph, lstm_data(batch, kWidth), 2e-3);
}

std::vector<Data> mixing_data(std::int64_t tokens, std::int64_t width) {
  std::vector<Data> data = random_floats({{tokens, 4, width},
                                          {24, 4 * width},
                                          {3},
                                          {24},
                                          {tokens, width},
                                          {tokens, 4},
                                          {tokens, 4, 4}});
  data[0] = Data::random(BFloat16, data[0].shape, 9);
  return data;
}

Graph trace_mixing(std::int64_t width) {
  Trace t(mixing_data(3, width), {1, 0, 0, 0, 1, 1, 1});
  chunks(t.build, 0, t[0].size(0), {64, 16, 4}, [&](const Size& start, std::int64_t rows) {
    const auto tokens = [&](int at) { return t[at].slice(0, start, start + rows); };
    const Traced streams = tokens(0).astype(Float32);
    const Traced flat = streams.reshape({rows, -1});
    const Traced logits = flat.matmul(t[1].permute({1, 0})) / root_mean_square(flat);
    const auto part = [&](int at, int first, int last) {
      return logits.slice(1, first, last) * t[2].slice(0, at, at + 1) + t[3].slice(0, first, last);
    };
    const Traced shares = sigmoid(part(0, 0, 4)) + 1e-6;
    tokens(4).assign((shares.reshape({rows, 4, 1}) * streams).sum(1, false));
    tokens(5).assign(sigmoid(part(1, 4, 8)) * 2);
    Traced matrix = part(2, 8, 24).reshape({rows, 4, 4}).softmax(-1) + 1e-6;
    for (int step = 1; step < 40; ++step) matrix = matrix / (matrix.sum(-1 - step % 2) + 1e-6);
    tokens(6).assign(matrix);
  });
  return t.build.finish();
}

TEST(Fusion, StreamMixingWithSinkhornIsOneKernel) {
  const Graph graph = trace_mixing(12);
  expect_one_kernel(graph);
  for (const int tokens : {0, 1, 3, 87}) expect_same(graph, mixing_data(tokens, 12), 1e-4);
}

TEST(Fusion, WideStreamsNeedLittleScratch) {
  const fusion::Plan plan = fusion::lower(trace_mixing(4096));
  ASSERT_EQ(plan.stages.size(), 1U);
  EXPECT_TRUE(plan.temporaries.empty());
  EXPECT_LT(local_bytes(plan.stages[0]), 1 << 20);
}

std::vector<Data> router_data(std::int64_t tokens) {
  return random_floats({{tokens, 3, 20}, {6, 60}, {6}, {tokens, 2, 3}, {tokens, 20}});
}

TEST(Fusion, RowsOnTheLastAxisAndAProductSplitAlongItsDepthAreOneKernel) {
  Trace t(router_data(39), {1, 1, 0, 1, 1});
  ASSERT_TRUE(t.build.decide(Relation::Equal, t[1].size(0), 6));
  const Traced flat = t[0].reshape({t[0].size(0), 60});
  chunks(t.build, 0, t[0].size(0), {1, 32, 4}, [&](const Size& at, std::int64_t count) {
    const Traced wide = flat.slice(0, at, at + count).astype(Float32);
    const auto part = [&](int head) {
      const auto columns = [&](const Traced& x) { return x.slice(1, 20 * head, 20 * head + 20); };
      return columns(t[1].slice(0, 0, 6)).matmul(columns(wide).permute({1, 0}));
    };
    const Traced scores =
        (part(0) + part(1) + part(2)) / root_mean_square(wide).reshape({1, count}) +
        t[2].reshape({6, 1});
    Traced weights = scores.reshape({2, 3, count}).softmax(-2);
    for (int round = 0; round < 6; ++round)
      weights = weights / (weights.sum(-2 - round % 2) + 1e-6);
    t[3].slice(0, at, at + count).assign(weights.permute({2, 0, 1}));
    const Traced shares = sigmoid((weights * -1 + 1).reshape({6, count}).slice(0, 0, 3));
    const Traced scaled =
        shares.permute({1, 0}).reshape({count, 3, 1}) * wide.reshape({count, 3, 20});
    t[4].slice(0, at, at + count).assign(scaled.sum(-2, false));
  });
  const Graph graph = t.build.finish();
  expect_one_kernel(graph);
  for (const int tokens : {0, 1, 39, 70}) expect_same(graph, router_data(tokens), 1e-4);
}

std::vector<Data> attention_data(std::int64_t queries, std::int64_t keys) {
  return random_floats({{2, 2, queries, 16}, {2, 2, keys, 16}, {2, 2, keys, 16}});
}

Graph trace_attention(std::int64_t length, int dynamic) {
  Trace t(attention_data(length, length + 1), {dynamic, dynamic, dynamic});
  const auto positions = [&](int at) {
    return (t[0].with(t.build.arange(t[at].size(2))) * 2 + 1).astype(Int32);
  };
  const Traced visible = positions(1).apply(Opcode::Le, positions(0).reshape({-1, 1}));
  const Traced scores = t[0].matmul(t[1].permute({0, 1, 3, 2})) * 0.25;
  const builder::Array masked =
      t.build.apply(Opcode::Select, {visible.array, scores.array, t.build.floating(-INFINITY)});
  scores.with(masked).softmax(-1).matmul(t[2]).give();
  return t.build.finish();
}

TEST(Fusion, AttentionKeepsOnlyATileOfScores) {
  expect_same(trace_attention(37, 0), attention_data(37, 38), 1e-5);
  const Graph large = trace_attention(2048, 0);
  expect_one_kernel(large);
  EXPECT_LT(local_bytes(fusion::lower(large).stages[0]), 3 << 20);
}

TEST(Fusion, AttentionOverDynamicLengthsNeedsMemoryLinearInThem) {
  const Graph graph = trace_attention(5, 3);
  expect_same(graph, attention_data(70, 19), 1e-5);
  const fusion::Plan plan = fusion::lower(graph);
  EXPECT_EQ(plan.stages.size(), 1U);
  const Extents shape{2, 2, 1 << 16, 16};
  SymbolValues symbols;
  ASSERT_TRUE(bind_symbols(graph, std::vector<Actual>(3, {shape}), 2, symbols));
  std::int64_t elements = 0;
  for (const fusion::Temporary& temporary : plan.temporaries)
    elements += evaluate(temporary.length, symbols);
  EXPECT_LE(elements, std::int64_t{2048} << 16);
}

TEST(Fusion, HoldsAcrossAReshapeOfTheRows) {
  for (const int dynamic : {0, 2}) {
    const std::vector<Data> data = random_floats({{5, 7, 40}});
    Trace t(data, {dynamic});
    const Traced rows = t[0].reshape({-1, 40}).softmax(-1).reshape(t[0].array.shape());
    (rows + t[0]).softmax(-1).give();
    const Graph graph = t.build.finish();
    expect_one_kernel(graph);
    expect_same(graph, data, 1e-6);
  }
}

TEST(Fusion, ContiguousAxesOfAnElementwiseOperationAreOneLoop) {
  Trace t(random_floats({{2, 3, 4}, {2, 3, 4}}), {3, 3});
  (t[0] + t[1]).give();
  const Graph graph = t.build.finish();
  int loops = 0;
  ir::walk(*fusion::lower(graph).stages.at(0).function->body,
           [&](const ir::Op& op) { loops += op.is_loop() ? 1 : 0; });
  EXPECT_EQ(loops, 1);
  expect_same(graph, random_floats({{9, 200, 3}, {9, 200, 3}}));
}

TEST(Fusion, EachProgramComputesASmallFunctionOfTheWeightsForItself) {
  const std::vector<Data> data = random_floats({{300, 24}, {24}});
  Trace t(data, {1});
  (t[0] * t[1].softmax(0)).softmax(1).give();
  const Graph graph = t.build.finish();
  expect_one_kernel(graph);
  expect_same(graph, data, 1e-6);
}

TEST(Fusion, AConcatenationWhoseSeamsCrossRowsKeepsAllItsParts) {
  const std::vector data{Data::of(Int64, {4}, {1, 2, 3, 4}), Data::of(Int64, {2}, {5, 6})};
  Trace t(data);
  t[0].with(t.build.concat({t[0].array, t[1].array}, 0)).reshape({2, 3}).give();
  const std::vector<Data> more{data[0], Data::random(Int64, {196}, 1)};
  Trace wide(more);
  wide[0].with(wide.build.concat({wide[1].array, wide[0].array}, 0)).reshape({10, 20}).give();
  EXPECT_EQ(simulate(t.build.finish(), data)[0].values(), (std::vector<double>{1, 2, 3, 4, 5, 6}));
  expect_same(wide.build.finish(), more);
}

TEST(Fusion, RowsAndThenColumnsNeedTwoKernels) {
  const std::vector<Data> data = random_floats({{90, 70}});
  Trace t(data, {2});
  t[0].softmax(1).softmax(0).give();
  const Graph graph = t.build.finish();
  EXPECT_EQ(fusion::lower(graph).stages.size(), 2U);
  expect_same(graph, data, 1e-6);
}

TEST(Fusion, AWholeSumHasPartsThatNoThreadCountChanges) {
  const std::vector<Data> data = random_floats({{7, 15001}});
  Trace t(data, {2});
  t.build.add_result(t.build.reduce(Reduction::Sum, t[0].array, std::nullopt, false));
  const Graph graph = t.build.finish();
  EXPECT_EQ(fusion::lower(graph).stages.size(), 2U);
  expect_same(graph, data, 1e-7);
  expect_same(graph, random_floats({{0, 5}}));
  EXPECT_EQ(simulate(graph, data, 1)[0].values(), simulate(graph, data, 64)[0].values());
}

TEST(Fusion, TheSumsOfAFewLongColumnsAreSharedAmongPrograms) {
  builder::GraphBuilder build("columns");
  Traced{&build, build.tensor_argument("x", Float32, {{100000}, {10}})}.sum(0).give();
  EXPECT_GE(fusion::lower(build.finish()).stages.at(0).programs.constant(), 8);
}

TEST(Fusion, LongSumsLoseNoMoreThanPairwiseOnes) {
  constexpr std::int64_t kCount = 300000;
  for (const auto& [dtype, term, error] :
       {std::tuple(Float32, double{0.1F}, 6e-8), std::tuple(Float64, 0.1, 4e-15)}) {
    const std::vector data{Data::of(dtype, {kCount}, std::vector(kCount, term))};
    Trace t(data);
    t[0].sum(0).give();
    EXPECT_NEAR(simulate(t.build.finish(), data)[0].values()[0] / (term * kCount), 1, error);
  }
}

TEST(Fusion, AProductThatIsUsedTwiceIsRoundedAlikeInBothPlaces) {
  const std::vector data{Data::random(Float32, {4, 50}, 1)};
  Trace t(data);
  const Traced scaled = t[0] * 1e30;
  (scaled - scaled.reduce(Reduction::Max, 1)).reduce(Reduction::Max, 1).give();
  EXPECT_EQ(simulate(t.build.finish(), data)[0].values(), std::vector(4, 0.0));
}

TEST(Fusion, ALongChainIsLoweredWithoutDeepRecursion) {
  const std::vector data{Data::random(Int64, {3}, 1)};
  Trace t(data);
  Traced value = t[0];
  for (int step = 0; step < 20000; ++step) value = value + t[0];
  value.give();
  expect_same(t.build.finish(), data);
}

TEST(Chunks, AMeanOverAChunksRowsIsOverThoseRows) {
  const std::vector data{Data::of(Float32, {7}, {1, 2, 3, 4, 5, 6, 7}), Data::zeros(Float32, {7})};
  Trace t(data, {1, 1});
  chunks(t.build, 0, t[0].size(0), {4, 2}, [&](const Size& start, std::int64_t rows) {
    t[1].slice(0, start, start + rows).assign(t[0].slice(0, start, start + rows).mean(0));
  });
  simulate(t.build.finish(), data);
  EXPECT_EQ(data[1].values(), (std::vector{2.5, 2.5, 2.5, 2.5, 5.5, 5.5, 7.0}));
}

TEST(Chunks, ABodyThatUsesItsSizeIsNotCutAgain) {
  const std::vector data{Data::zeros(Int64, {7})};
  Trace t(data, {1});
  chunks(t.build, 0, t[0].size(0), {3}, [&](const Size& start, std::int64_t rows) {
    t.build.assign(t[0].slice(0, start, start + rows).array, t.build.integer(start * 10 + rows));
  });
  simulate(t.build.finish(), data);
  EXPECT_EQ(data[0].values(), (std::vector<double>{3, 3, 3, 33, 33, 33, 61}));
}

TEST(Chunks, DependentChunksRunInOrder) {
  const std::vector data{Data::of(Int64, {6}, {1, 1, 1, 1, 1, 1})};
  Trace t(data, {1});
  chunks(t.build, 1, t[0].size(0), {2}, [&](const Size& start, std::int64_t rows) {
    const Traced window = t[0].slice(0, start, start + rows);
    window.assign(window + t[0].slice(0, start - 1, start + rows - 1));
  });
  simulate(t.build.finish(), data);
  EXPECT_EQ(data[0].values(), (std::vector<double>{1, 2, 2, 3, 2, 3}));
}

TEST(Chunks, AnOuterTotalIsUpdatedInPlaceAndItsColumnsAreShared) {
  const std::vector data{Data::random(Int64, {11, 9000}, 1)};
  Trace t(data, {1});
  const Traced total = t[0].with(t.build.full({9000}, t.build.integer(0), Int64));
  chunks(t.build, 0, t[0].size(0), {8}, [&](const Size& start, std::int64_t rows) {
    total.assign(total + total + t[0].slice(0, start, start + rows).sum(0, false));
  });
  total.give();
  const Graph graph = t.build.finish();
  expect_one_kernel(graph);
  EXPECT_GT(fusion::lower(graph).stages[0].programs.constant(), 1);
  expect_same(graph, data);
}

TEST(Chunks, ShapesAndInnerLoopsMayDependOnTheStart) {
  const std::vector<Data> data = random_floats({{21, 12}, {21, 12}, {21, 12}});
  Trace t(data, {1, 1, 1});
  chunks(t.build, 0, t[0].size(0), {4}, [&](const Size& start, std::int64_t rows) {
    const Traced earlier = t[0].slice(0, 0, start + rows);
    const Traced scores = t[0].slice(0, start, start + rows).matmul(earlier.permute({1, 0}));
    t[1].slice(0, start, start + rows).assign(scores.softmax(-1).matmul(earlier));
    const Traced total = t[0].slice(0, start, start + rows) * 2;
    chunks(t.build, 0, start, {3}, [&](const Size& inner, std::int64_t count) {
      total.assign(total * 0.5 + t[0].slice(0, inner, inner + count).sum(0));
    });
    t[2].slice(0, start, start + rows).assign(total);
  });
  expect_same(t.build.finish(), data, 1e-5);
}

TEST(Chunks, ScratchIsFoundForASizeThatGrowsUpToADynamicLimit) {
  const std::vector<Data> data = random_floats({{2, 21, 12}, {2, 15, 12}, {2, 21, 12}});
  Trace t(data, {3, 3, 3});
  chunks(t.build, 0, t[0].size(1), {8, 2}, [&](const Size& start, std::int64_t rows) {
    const Traced keys = t[1].slice(1, 0, min(start + rows, t[1].size(1)));
    const Traced scores = t[0].slice(1, start, start + rows).matmul(keys.permute({0, 2, 1}));
    t[2].slice(1, start, start + rows).assign(scores.softmax(-1).matmul(keys));
  });
  expect_same(t.build.finish(), data, 1e-5);
}

TEST(Writes, AShiftedCopyReadsBeforeItWrites) {
  const std::vector data{Data::of(Int64, {5}, {1, 2, 3, 4, 5})};
  Trace t(data);
  t[0].slice(0, 1, 5).assign(t[0].slice(0, 0, 4));
  simulate(t.build.finish(), data);
  EXPECT_EQ(data[0].values(), (std::vector<double>{1, 1, 2, 3, 4}));
}

TEST(Writes, AValueKeepsWhatItReadAndAViewSeesTheWrite) {
  const std::vector data{Data::of(Int64, {2}, {1, 2})};
  Trace t(data);
  const Traced doubled = t[0] + t[0];
  const Traced view = t[0].slice(0, 0, 1);
  t[0].assign(t[0] * t[0] + doubled);
  doubled.give();
  view.give();
  const std::vector<Data> results = simulate(t.build.finish(), data);
  EXPECT_EQ(results[0].values(), (std::vector<double>{2, 4}));
  EXPECT_EQ(results[1].values(), std::vector<double>{3});
}

TEST(Writes, OverlappingArgumentsGiveNumPysResult) {
  const Data whole = Data::of(Int64, {5}, {1, 2, 3, 4, 5});
  const std::vector<Data> data{{Int64, {4}, whole.memory, 0}, {Int64, {4}, whole.memory, 1}};
  Trace t(data);
  t[1].assign(t[0] + t[0]);
  t[0].give();
  const std::vector<Data> results = simulate(t.build.finish(), data);
  EXPECT_EQ(whole.values(), (std::vector<double>{1, 2, 4, 6, 8}));
  EXPECT_EQ(results[0].values(), (std::vector<double>{1, 2, 4, 6}));
}

}  // namespace
}  // namespace lanewise::graph::testing::array_fusion_test
