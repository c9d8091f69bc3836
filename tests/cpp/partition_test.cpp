#include "rt/partition.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <vector>

namespace lanewise::compile::partition_test {
namespace {

using Point = std::array<std::int64_t, 3>;

template <typename Visit>
void for_each_box(const RtPartition& partition, const Visit& visit) {
  for (std::int64_t chunk = 0; chunk < partition.chunks; ++chunk) {
    const std::int64_t end = rt_start_of_chunk(&partition, chunk + 1);
    ASSERT_LT(rt_start_of_chunk(&partition, chunk), end);
    for (std::int64_t position = rt_start_of_chunk(&partition, chunk); position < end;) {
      RtTask task;
      position = rt_next_box(&partition, position, end, &task);
      visit(task);
    }
  }
}

void append_programs(std::vector<Point>& programs, const RtTask& box,
                     const std::array<int, 3>& order) {
  const auto [outer, middle, inner] = order;
  Point at{};
  for (at[outer] = box.begin[outer]; at[outer] < box.end[outer]; ++at[outer]) {
    for (at[middle] = box.begin[middle]; at[middle] < box.end[middle]; ++at[middle]) {
      for (at[inner] = box.begin[inner]; at[inner] < box.end[inner]; ++at[inner]) {
        programs.push_back(at);
      }
    }
  }
}

/// A grid of one axis, in vectors of 64 programs.
RtPartition cut_row(std::int64_t programs, std::int64_t wanted, std::int64_t needed) {
  static constexpr std::array kOrder{2, 1, 0};
  const Point extents{programs, 1, 1};
  const RtGrid grid{extents.data(), kOrder.data(), 1, 64};
  return rt_cut_grid(&grid, wanted, needed);
}

TEST(Partition, CoversEveryProgramOnceAndInOrder) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  for (int round = 0; round < 2000; ++round) {
    std::array order{0, 1, 2};
    std::ranges::shuffle(order, random);
    Point grid{};
    for (const int axis : order) grid[axis] = up_to(axis == order[2] ? 70 : 4);
    const RtGrid cut{grid.data(), order.data(), up_to(4), up_to(20), round % 2 == 1};
    const int needed = up_to(6);
    const RtPartition partition = rt_cut_grid(&cut, std::int64_t{needed} * up_to(8), needed);

    std::vector<Point> expected;
    append_programs(expected, {.end = {grid[0], grid[1], grid[2]}}, order);
    std::vector<Point> covered;
    for_each_box(partition, [&](const RtTask& box) {
      EXPECT_EQ(box.begin[order[2]] % cut.granule, 0);
      append_programs(covered, box, order);
    });
    // A column's programs come together.
    if (cut.by_columns) std::ranges::sort(covered);
    if (cut.by_columns) std::ranges::sort(expected);
    ASSERT_EQ(covered, expected);
  }
}

TEST(Partition, KeepsVectorsWholeInTheLargestGrid) {
  const std::int64_t programs = (std::int64_t{1} << 62) - 5;
  const RtPartition partition = cut_row(programs, 1001, 2);
  std::int64_t reached = 0;
  for_each_box(partition, [&](const RtTask& box) {
    EXPECT_EQ(box.begin[0], reached);
    EXPECT_EQ(box.begin[0] % 64, 0);
    reached = box.end[0];
  });
  EXPECT_EQ(reached, programs);
}

TEST(Partition, CutsColumnsOnlyIfThereAreTooFew) {
  constexpr std::array kOrder{2, 1, 0};
  for (const auto& [columns, height] : {std::pair{16, 100}, std::pair{2, 25}}) {
    const Point extents{std::int64_t{columns} * 4, 100, 1};
    const RtGrid grid{extents.data(), kOrder.data(), 1, 4, true};
    for_each_box(rt_cut_grid(&grid, 32, 2), [expected = height](const RtTask& box) {
      EXPECT_EQ(box.end[1] - box.begin[1], expected);
    });
  }
}

TEST(Partition, SplitsAVectorOnlyToGiveEveryThreadWork) {
  EXPECT_EQ(cut_row(128, 32, 2).chunks, 2);
  EXPECT_EQ(cut_row(64, 32, 2).chunks, 2);
}

}  // namespace
}  // namespace lanewise::compile::partition_test
