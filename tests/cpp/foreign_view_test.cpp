// What a launch makes of its grid and of other libraries' arrays, and what it reports.
#include "runtime/foreign_view.h"

#include <gtest/gtest.h>

#include "devices/dlpack.h"
#include "devices/findings.h"
#include "export/gpu_text.h"
#include "runtime/arrangement.h"
#include "runtime/grid_rules.h"
#include "sim_launches.h"

namespace lanewise::runtime::fixtures::foreign_view_test {
namespace {

using Sizes = std::vector<std::int64_t>;

Sizes sizes_of(Extents extents) {
  return {extents.begin(), extents.end()};
}

View laid_out(int first_byte, const Sizes& shape, const Sizes& byte_strides) {
  alignas(8) static std::array<std::byte, 256> bytes;
  View view{.address = &bytes.at(first_byte), .dtype = ir::Scalar::Float32};
  lay_out(view, static_cast<int>(shape.size()), shape.data(), byte_strides.data(), true);
  return view;
}

TEST(ForeignView, NeedsAlignedElementsUnlessThereAreNone) {
  EXPECT_EQ(sizes_of(laid_out(64, {2, 3}, {-12, 4}).steps()), (Sizes{-3, 1}));
  EXPECT_THROW(laid_out(1, {2}, {4}), UnsuitableArray);
  EXPECT_THROW(laid_out(0, {2}, {6}), UnsuitableArray);
  EXPECT_EQ(laid_out(0, {1}, {6}).size, 1);
  EXPECT_EQ(laid_out(1, {0}, {4}).size, 0);
  EXPECT_THROW(laid_out(0, Sizes(kMaxRank + 1, 1), Sizes(kMaxRank + 1, 4)), UnsuitableArray);
}

TEST(ForeignView, AnotherTypeChangesTheLastAxisOrFlattens) {
  const auto as_doubles = [](View view) {
    reinterpret(view, ir::Scalar::Float64);
    return sizes_of(view.extents());
  };
  EXPECT_EQ(as_doubles(laid_out(0, {3, 4}, {16, 4})), (Sizes{3, 2}));
  EXPECT_EQ(as_doubles(laid_out(0, {2, 3}, {12, 4})), Sizes{3});
  EXPECT_THROW(as_doubles(laid_out(0, {4}, {8})), UnsuitableArray);
  EXPECT_THROW(as_doubles(laid_out(4, {4}, {4})), UnsuitableArray);
}

TEST(Arrangement, ATransposedArrayIsReadAsTheContiguousOneThatItIs) {
  const View transposed = laid_out(0, {3, 2}, {4, 12});
  const View plain = laid_out(0, {2, 3}, {12, 4});
  Arrangement first;
  Arrangement second;
  first.sort_axes(transposed);
  second.sort_axes(plain);
  EXPECT_EQ(first.layout_word(true), second.layout_word(true));
  EXPECT_EQ((std::array{first.source_axis(0), second.source_axis(0)}), (std::array{1, 0}));
  first.flatten(plain);
  EXPECT_EQ(sizes_of(first.argument.view->extents()), Sizes{6});
  EXPECT_EQ(first.order(), 0);
}

TEST(GridRules, CountsThreadsWithoutOverflow) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 62;
  EXPECT_EQ(make_grid({kHuge, 1, 1}, {1, 1, 1}).programs[0], kHuge);
  EXPECT_EQ(make_grid({kHuge, kHuge, 0}, {2, 3, 1}).threads[1], 3);
  EXPECT_THROW(make_grid({kHuge, 1, 1}, {2, 1, 1}), Error);
  EXPECT_THROW(make_grid({1, 1, 1}, {kHuge, 4, 1}), Error);
  EXPECT_THROW(make_grid({1, 1, 1}, {4, 0, 1}), Error);
}

TEST(DlPack, ALentTensorLivesUntilItsDeleterIsCalled) {
  using devices::DlVersioned;
  auto* lent = static_cast<DlVersioned*>(
      devices::kDlForms[1].lend(tensor_of({1, 2, 3}).slice(0, 2, 2, -2), true));
  View view{};
  read_dlpack(*lent, view);
  EXPECT_TRUE(view.read_only);
  EXPECT_EQ(floats_of(Tensor::copy_of(simulator(), view)), (Floats{3, 1}));
  lent->tensor.bits = 8;
  EXPECT_THROW(read_dlpack(*lent, view), UnsuitableArray);
  lent->deleter(lent);
}

TEST(Reports, ATensorThatIsPassedTwiceCountsOnce) {
  const Tensor tensor = tensor_of({1, 2});
  EXPECT_EQ(devices::findings_of(increment(tensor, tensor)).tensor_bytes, 8);
  EXPECT_EQ(devices::findings_of(increment(tensor, tensor_of({1}))).tensor_bytes, 12);
}

TEST(Reports, ALaunchOnAnyDeviceHasTextForAGpu) {
  Command command = increment(tensor_of({1}), tensor_of({1}));
  command.release_arguments();
  EXPECT_NE(exporting::gpu_text(command, "cuda", {}, false).find("__global__"), std::string::npos);
}

}  // namespace
}  // namespace lanewise::runtime::fixtures::foreign_view_test
