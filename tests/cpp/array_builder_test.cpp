// The rules for shapes and types, guards, and what bad input is told.
#include <gtest/gtest.h>

#include <cmath>

#include "array_harness.h"
#include "ir/site.h"

namespace lanewise::graph::testing::array_builder_test {
namespace {

using ir::Opcode;
using enum ir::Scalar;

template <typename Action>
Error error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  ADD_FAILURE() << "nothing was thrown";
  return {ErrorKind::Interrupted, ""};
}

bool serves(const Graph& graph, const std::vector<Extents>& shapes) {
  std::vector<Actual> actuals;
  actuals.reserve(shapes.size());
  for (const Extents& shape : shapes) actuals.push_back({shape});
  SymbolValues symbols;
  return bind_symbols(graph, actuals, 1, symbols);
}

TEST(ArrayTypes, FollowTheStandardAndThenNumPy) {
  builder::GraphBuilder build("types");
  const auto of = [&](ir::Scalar dtype) { return build.constant(dtype, 0); };
  const auto sum = [&](const builder::Array& a, const builder::Array& b) {
    return build.apply(Opcode::Add, {a, b}).dtype;
  };
  EXPECT_EQ(sum(of(Int8), of(UInt8)), Int16);
  EXPECT_EQ(sum(of(Int64), of(UInt64)), Float64);
  EXPECT_EQ(sum(of(Int16), of(Float16)), Float32);
  EXPECT_EQ(sum(of(Float16), of(BFloat16)), Float32);
  EXPECT_EQ(sum(of(Float16), build.floating(1)), Float16);
  EXPECT_EQ(sum(of(UInt8), build.integer(1)), UInt8);
  EXPECT_EQ(sum(of(Bool), build.floating(1)), Float32);
  EXPECT_EQ(build.apply(Opcode::Div, {of(Int32), of(Int32)}).dtype, Float64);
  EXPECT_EQ(build.reduce(Reduction::Sum, of(UInt8), std::nullopt, false).dtype, UInt64);
  EXPECT_STREQ(error_of([&] { build.apply(Opcode::And, {of(Float32), build.integer(1)}); }).what(),
               "bitwise_and is not defined on Float32 and int");
  EXPECT_STREQ(error_of([&] { sum(of(UInt8), build.integer(300)); }).what(),
               "add: the integer 300 does not fit UInt8");
}

TEST(ArrayTypes, HalvesAreRoundedOnlyByACastOrAStore) {
  const std::vector data{Data::of(Float16, {1}, {2048})};
  Trace t(data);
  (t[0] + 1 - t[0]).give();
  ((t[0] + 1).astype(Float16) - t[0]).give();
  const std::vector<Data> results = simulate(t.build.finish(), data);
  EXPECT_EQ(results[0].values()[0], 1);
  EXPECT_EQ(results[1].values()[0], 0);
}

TEST(ArrayTypes, IntegersOfMixedSignCompareExactly) {
  const std::vector data{Data::of(UInt64, {2}, {1e19, 0}), Data::of(Int8, {2}, {-1, -1})};
  Trace t(data);
  t[1].apply(Opcode::Lt, t[0]).give();
  t[1].apply(Opcode::Lt, t[1].with(t.build.integer(300))).give();
  for (const Data& result : simulate(t.build.finish(), data)) {
    EXPECT_EQ(result.values(), std::vector(2, 1.0));
  }
}

TEST(ArrayReductions, TheFirstExtremeWinsAndNaNBeatsAll) {
  const std::vector data{Data::of(Float32, {2, 4}, {1, 7, 7, 0, 9, 0, NAN, NAN})};
  Trace t(data);
  t[0].reduce(Reduction::ArgMax, 1).give();
  t[0].reduce(Reduction::ArgMin, 1).give();
  t.build.add_result(t.build.variance(t[0].slice(0, 0, 1).array, std::nullopt, false, 1));
  const std::vector<Data> results = simulate(t.build.finish(), data);
  EXPECT_EQ(results[0].values(), (std::vector<double>{1, 2}));
  EXPECT_EQ(results[1].values(), (std::vector<double>{3, 2}));
  EXPECT_EQ(results[2].values()[0], 14.25);
}

TEST(ArrayShapes, AMismatchNamesTheOperationBothShapesAndTheLine) {
  Trace t({Data::zeros(Float32, {3, 4}), Data::zeros(Float32, {5})}, {2, 1});
  t.build.locate({"model.py", 12, 4, 9});
  const Error error = error_of([&] { t[0] * t[1]; });
  EXPECT_STREQ(error.what(), "multiply: the shapes (3, 4) and (5,) do not broadcast together");
  EXPECT_EQ(error.span.file, "model.py");
  EXPECT_EQ(error.span.line, 12);
  EXPECT_STREQ(error_of([&] { t[0].matmul(t[1]); }).what(),
               "matmul: the shapes (3, 4) and (5,) do not match: 4 columns meet 5 rows");
  EXPECT_STREQ(error_of([&] { t[0].reshape({5, -1}); }).what(),
               "reshape: an array of shape (3, 4) cannot take the shape (5, -1)");
  EXPECT_STREQ(error_of([&] { t[0].slice(0, 0, 0).reduce(Reduction::Max, 0); }).what(),
               "max: an array of shape (0, 4) has no elements along the axes to reduce");
}

TEST(ArrayShapes, SlicesCountFromTheEndAndAreClamped) {
  const std::vector data{Data::of(Int64, {5}, {0, 1, 2, 3, 4})};
  Trace t(data, {1});
  t[0].slice(0, -4, 99, 2).give();
  t[0].slice(0, 99, -4, -2).give();
  t[0].slice(0, 3, -99, -1).give();
  t[0].slice(0, 4, 2).give();
  const std::vector<Data> results = simulate(t.build.finish(), data);
  EXPECT_EQ(results[0].values(), (std::vector<double>{1, 3}));
  EXPECT_EQ(results[1].values(), (std::vector<double>{4, 2}));
  EXPECT_EQ(results[2].values(), (std::vector<double>{3, 2, 1, 0}));
  EXPECT_EQ(results[3].size(), 0);
}

TEST(Guards, ADynamicSizeBroadcastsAsOneOnlyUnderAGuard) {
  for (const std::int64_t example : {1, 3}) {
    Trace t({Data::zeros(Float32, {3}), Data::zeros(Float32, {example})}, {1, 1});
    (t[0] + t[1]).give();
    const Graph graph = t.build.finish();
    EXPECT_EQ(serves(graph, {{8}, {1}}), example == 1);
    EXPECT_EQ(serves(graph, {{8}, {8}}), example == 3);
  }
}

TEST(Guards, AnAutomaticAxisIsDynamicOnlyIfChunksCutIt) {
  builder::GraphBuilder build("automatic");
  const std::vector<builder::Axis> axes{{1, builder::Axis::Kind::Automatic},
                                        {6, builder::Axis::Kind::Automatic}};
  const Traced x{&build, build.tensor_argument("x", Float32, axes)};
  const Traced y{&build, build.tensor_argument("y", Float32, axes)};
  chunks(build, 0, x.size(0), {4}, [&](const Size& start, std::int64_t rows) {
    y.slice(0, start, start + rows).assign(x.slice(0, start, start + rows));
  });
  const Graph graph = build.finish();
  EXPECT_TRUE(serves(graph, {{0, 6}, {0, 6}}));
  EXPECT_TRUE(serves(graph, {{37, 6}, {40, 6}}));
  EXPECT_FALSE(serves(graph, {{1, 7}, {1, 7}}));
}

TEST(Windows, OnePastTheEdgeIsABoundsErrorBeforeAnythingIsWritten) {
  const std::vector data{Data::of(Int64, {7}, std::vector(7, 1.0)), Data::zeros(Int64, {6})};
  Trace t(data, {1, 1});
  chunks(t.build, 0, t[0].size(0), {4}, [&](const Size& start, std::int64_t rows) {
    t[1].slice(0, start, start + rows).assign(t[0].slice(0, start, start + rows));
  });
  const Graph graph = t.build.finish();
  const Error error = error_of([&] { simulate(graph, data); });
  EXPECT_EQ(error.kind, ErrorKind::Bounds);
  EXPECT_STREQ(error.what(), "the window 6:7 is out of bounds for axis 0 of 'x', whose size is 6");
  EXPECT_EQ(data[1].values(), std::vector(6, 0.0));
}

TEST(Windows, ARunTimePositionIsCheckedAtEachCall) {
  std::vector data{Data::zeros(Int64, {4}), Data{}, Data{.real = 2.5}};
  Trace t({data[0]});
  const Size position = t.build.integer_argument("position", 0);
  t.build.assign(t[0].slice(0, position, position + 2).array, t.build.float_argument("value"));
  const Graph graph = t.build.finish();
  for (const std::int64_t outside : {std::int64_t{-1}, std::int64_t{3}, INT64_MAX, INT64_MIN}) {
    data[1].integer = outside;
    EXPECT_EQ(error_of([&] { simulate(graph, data); }).kind, ErrorKind::Bounds);
  }
  data[1].integer = 2;
  simulate(graph, data);
  EXPECT_EQ(data[0].values(), (std::vector<double>{0, 0, 2, 2}));
}

TEST(Windows, TakeChecksItsIndicesAgainstTheAxisAndNotTheWholeArray) {
  const std::vector data{Data::zeros(Float32, {3, 2}), Data::of(Int32, {1}, {2})};
  Trace t(data);
  t.build.add_result(t.build.take(t[0].array, t[1].array, 1));
  const Graph graph = t.build.finish();
  EXPECT_TRUE(
      std::string(error_of([&] { simulate(graph, data); }).what()).starts_with(ir::kTakeFailure));
}

TEST(ChunkErrors, AValueThatEscapesIsShownTheInPlaceForm) {
  Trace t({Data::zeros(Float32, {8})}, {1});
  Traced total = t[0].sum(0);
  const Error error = error_of([&] {
    chunks(t.build, 0, t[0].size(0), {4}, [&](const Size& start, std::int64_t rows) {
      total = total + t[0].slice(0, start, start + rows).sum(0);
    });
  });
  EXPECT_NE(error.mend.find("total += x"), std::string::npos);
}

TEST(ChunkErrors, PythonCannotBranchOnAStartOrLeaveTheLoop) {
  Trace t({Data::zeros(Float32, {8})}, {1});
  const Size start = t.build.begin_body(t.build.begin_chunks(0, t[0].size(0), {4})[0]);
  EXPECT_TRUE(t.build.decide(Relation::Less, start, start + 4));
  EXPECT_EQ(error_of([&] { t.build.decide(Relation::Less, 0, start); }).kind, ErrorKind::Compile);
  EXPECT_STREQ(error_of([&] { t.build.finish(); }).what(), "a chunks loop was left before its end");
}

}  // namespace
}  // namespace lanewise::graph::testing::array_builder_test
