#include "ir/builder.h"

#include <gtest/gtest.h>

#include "ir/constant.h"
#include "ir/printer.h"
#include "ir/rewriter.h"
#include "ir/verifier.h"

namespace lanewise::ir::builder_test {
namespace {

/// Stores the sum of the first `count` elements of X, if there are any.
Function sum_kernel() {
  Function function("sum");
  function.files = {"sum.py"};
  Value* tensor = function.add_parameter("X", Type::buffer(Scalar::Float32));
  Value* count = function.add_parameter("count", kInt);
  Builder build(function);
  Value* zero = build.integer(0);
  const auto add_element = [&](Value* index, const Values& carried) {
    return Values{build.add(carried[0], build.load(tensor, index))};
  };
  const Values total =
      build.for_loop(zero, count, build.integer(1), {build.zero(kFloat32)}, add_element);
  build.location = {0, 3, 4, 9};
  build.when(build.less(zero, count), [&] { build.store(tensor, zero, total[0]); });
  return function;
}

TEST(Builder, BuildsStructuredControlFlow) {
  const Function function = sum_kernel();
  verify(function);
  EXPECT_EQ(print(function, Locations::Omit),
            R"(kernel "sum"(%0: buffer<f32> "X", %1: i64 "count") {
  %2: f32 = for i64 0, %1, i64 1, f32 0 [0] (%3: i64, %4: f32) {
    %5: f32 = load %0, bool 1, f32 0, %3
    %6: f32 = add %4, %5
    yield %6
  }
  %7: bool = lt i64 0, %1
  if %7 {
    store %0, bool 1, %2, i64 0
  } {
  }
}
)");
}

TEST(Builder, FoldsConstantsAndSharesThem) {
  Function function("k");
  Builder build(function);
  EXPECT_EQ(build.mul(build.integer(6), build.integer(7)), build.integer(42));
  EXPECT_EQ(build.splat(build.floating(kFloat32, 2), 8), build.integer(kFloat32.with_lanes(8), 2));
  EXPECT_EQ(build.cast(build.integer(300), Scalar::UInt8)->bits, 44U);
  EXPECT_TRUE(function.body->ops.empty());
}

TEST(Builder, LeavesADivisionByZeroForTheSimulatorToReport) {
  Function function("k");
  Builder build(function);
  EXPECT_NE(made_by(build.floor_div(build.integer(1), build.integer(0)), Opcode::FloorDiv),
            nullptr);
}

TEST(Builder, BuildsOnlyTheBranchThatAConstantConditionTakes) {
  Function function("k");
  Builder build(function);
  build.when(build.boolean(false), [&] { build.append(Opcode::Exit, {}); });
  build.when(build.boolean(true), [&] { build.append(Opcode::Barrier, {}); });
  EXPECT_EQ(print(function), "kernel \"k\"() {\n  barrier\n}\n");
}

TEST(Printer, ShowsSourceLocationsUnlessToldNotTo) {
  const std::string text = print(sum_kernel());
  EXPECT_NE(text.find(" files [\"sum.py\"] {\n"), std::string::npos);
  EXPECT_NE(text.find("%7: bool = lt i64 0, %1 @0:3:4:9\n"), std::string::npos);
}

TEST(Printer, EscapesNamesSoThatTheyStayText) {
  EXPECT_EQ(print(Function("a\"\n\\")), "kernel \"a\\22\\0a\\5c\"() {\n}\n");
}

TEST(Rewriter, CopiesAFunctionUnchanged) {
  const std::string original = print(sum_kernel());
  Function copy = clone(sum_kernel());
  verify(copy);
  EXPECT_EQ(print(copy), original);

  Builder build(copy);
  Rewriter(build).run();
  verify(copy);
  EXPECT_EQ(print(copy), original);
}

}  // namespace
}  // namespace lanewise::ir::builder_test
