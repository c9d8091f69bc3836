#include "devices/cpu/partition.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace lanewise::cpu {
namespace {

using Point = std::array<std::int64_t, 3>;

template <typename Visit>
void for_each_box(const Partition& partition, const Visit& visit) {
  for (std::int64_t chunk = 0; chunk < partition.chunks(); ++chunk) {
    const std::int64_t end = partition.start_of(chunk + 1);
    ASSERT_LT(partition.start_of(chunk), end);
    for (std::int64_t position = partition.start_of(chunk); position < end;) {
      Task task;
      position = partition.next_box(position, end, task);
      visit(task);
    }
  }
}

void append_programs(std::vector<Point>& programs, const Task& box,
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

TEST(Partition, CoversEveryProgramOnceAndInOrder) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  for (int round = 0; round < 2000; ++round) {
    std::array order{0, 1, 2};
    std::ranges::shuffle(order, random);
    Point grid{};
    for (const int axis : order) grid[axis] = up_to(axis == order[2] ? 70 : 4);
    const Plan plan{.granule = up_to(4), .width = up_to(20)};
    const int needed = up_to(6);
    const Partition partition(grid, order, plan, std::int64_t{needed} * up_to(8), needed);

    std::vector<Point> expected;
    append_programs(expected, {.end = grid}, order);
    std::vector<Point> covered;
    for_each_box(partition, [&](const Task& box) {
      EXPECT_EQ(box.begin[order[2]] % plan.granule, 0);
      append_programs(covered, box, order);
    });
    ASSERT_EQ(covered, expected);
  }
}

TEST(Partition, KeepsVectorsWholeInTheLargestGrid) {
  const std::int64_t programs = (std::int64_t{1} << 62) - 5;
  const Partition partition({programs, 1, 1}, {2, 1, 0}, {.width = 64}, 1001, 2);
  std::int64_t reached = 0;
  for_each_box(partition, [&](const Task& box) {
    EXPECT_EQ(box.begin[0], reached);
    EXPECT_EQ(box.begin[0] % 64, 0);
    reached = box.end[0];
  });
  EXPECT_EQ(reached, programs);
}

TEST(Partition, SplitsAVectorOnlyToGiveEveryThreadWork) {
  EXPECT_EQ(Partition({128, 1, 1}, {2, 1, 0}, {.width = 64}, 32, 2).chunks(), 2);
  EXPECT_EQ(Partition({64, 1, 1}, {2, 1, 0}, {.width = 64}, 32, 2).chunks(), 2);
}

}  // namespace
}  // namespace lanewise::cpu
