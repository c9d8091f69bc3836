// What a launch tells the compiler about its arguments' layouts and overlap.
#include <gtest/gtest.h>

#include <algorithm>

#include "devices/registry.h"
#include "ir/builder.h"
#include "runtime/launch.h"

namespace lanewise::runtime::launch_table_test {
namespace {

using Layouts = std::vector<ir::Layout>;

std::array<float, 256> memory;

View view_of(int first, std::vector<std::int64_t> shape, std::vector<std::int64_t> strides = {1}) {
  View view{.address = reinterpret_cast<std::byte*>(&memory.at(first)),
            .dtype = ir::Scalar::Float32,
            .rank = static_cast<int>(shape.size())};
  std::ranges::copy(shape, view.shape.begin());
  std::ranges::copy(strides, view.strides.begin());
  view.measure();
  return view;
}

/// `uses` has a letter for each parameter: r if it is read, w if written, and - if neither.
Layouts layouts_of(std::string_view uses, const std::vector<View>& views) {
  auto function = std::make_shared<ir::Function>("kernel");
  ir::Builder build(*function);
  std::vector<Argument> arguments;
  for (const char use : uses) {
    ir::Value* tensor = function->add_parameter("X", ir::Type::buffer(ir::Scalar::Float32));
    if (use == 'r') build.load(tensor, build.integer(0));
    if (use == 'w') build.store(tensor, build.integer(0), build.zero(ir::kFloat32));
    arguments.push_back({&views[arguments.size()]});
  }
  Device& device = devices::open("sim");
  WordBuffer words;
  return LaunchTable(function).resolve(device, {}, arguments, words).specialization.layouts;
}

constexpr ir::Layout kSameAsFirst{.overlaps = 0};
constexpr ir::Layout kShiftedFromFirst{.overlaps = 0, .overlap_shifted = true};

TEST(Overlap, NeighboursAndEmptyViewsDoNotOverlap) {
  EXPECT_EQ(layouts_of("rww", {view_of(0, {8}), view_of(8, {8}), view_of(4, {0})}), Layouts(3));
}

TEST(Overlap, CountsOnlyWhereOneIsWrittenAndTheOtherUsed) {
  const View same = view_of(0, {8});
  EXPECT_EQ(layouts_of("rr", {same, same}), Layouts(2));
  EXPECT_EQ(layouts_of("w-", {same, same}), Layouts(2));
  EXPECT_EQ(layouts_of("-w", {same, same}), Layouts(2));
  EXPECT_EQ(layouts_of("rrw", {same, same, same}), Layouts(3, kSameAsFirst));
}

TEST(Overlap, OneSharedElementIsAShift) {
  EXPECT_EQ(layouts_of("rw", {view_of(0, {8}), view_of(7, {8})}), Layouts(2, kShiftedFromFirst));
}

TEST(Overlap, AnotherShapeOverTheSameBytesIsAShift) {
  EXPECT_EQ(layouts_of("rw", {view_of(0, {2, 4}, {4, 1}), view_of(0, {4, 2}, {2, 1})}),
            Layouts(2, kShiftedFromFirst));
}

TEST(Overlap, SetsMergeThroughATensorThatOverlapsBoth) {
  const View low = view_of(0, {8});
  const View high = view_of(16, {8});
  EXPECT_EQ(layouts_of("rwrwr", {low, high, high, low, view_of(4, {16})}),
            Layouts(5, kShiftedFromFirst));
}

TEST(Overlap, AReversedViewReachesBelowItsAddress) {
  const Layouts layouts = layouts_of("rw", {view_of(0, {4}), view_of(10, {8}, {-1})});
  EXPECT_EQ(layouts[1], (ir::Layout{true, 1, 0, true}));
}

TEST(Overlap, OnlyAWrittenViewThatRepeatsElementsOverlapsItself) {
  const Layouts layouts =
      layouts_of("wwwr", {view_of(0, {3, 4}, {0, 1}), view_of(32, {3, 4}, {3, 1}),
                          view_of(64, {3, 4}, {1, 3}), view_of(96, {3, 4}, {0, 1})});
  const ir::Layout plain{.strided = true, .rank = 2};
  const ir::Layout repeating{.strided = true, .rank = 2, .overlap_shifted = true};
  EXPECT_EQ(layouts, (Layouts{repeating, repeating, plain, plain}));
}

}  // namespace
}  // namespace lanewise::runtime::launch_table_test
