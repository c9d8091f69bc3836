#include <gtest/gtest.h>

#include <map>

#include "emit/c_family/abi.h"

namespace lanewise::emit::c_family::dispatches_test {
namespace {

using Grid = std::array<std::int64_t, 3>;

GpuTarget small_target() {
  GpuTarget target = GpuTarget::typical(GpuLanguage::Cuda);
  target.max_blocks = {3, 2, 2};
  target.max_block = {16, 16, 2};
  target.max_scratch_bytes = 4000;
  return target;
}

/// How often each program runs, found as a kernel finds its own position.
std::map<Grid, int> count_runs(const Geometry& geometry, const GpuTarget& target, Grid grid) {
  std::map<Grid, int> runs;
  const Dispatches dispatches(geometry, target, grid);
  for (std::int64_t at = 0; at < dispatches.size(); ++at) {
    const Dispatch dispatch = dispatches[at];
    EXPECT_LE(dispatch.scratch_bytes, target.max_scratch_bytes);
    Grid sides = dispatch.blocks;
    for (const int axis : {0, 1, 2}) {
      EXPECT_LE(dispatch.blocks[axis], target.max_blocks[axis]);
      EXPECT_LE(dispatch.threads[axis], target.max_block[axis]);
      if (geometry.packed) sides[axis] *= dispatch.threads[axis];
    }
    for (std::int64_t slot = 0; slot < sides[0] * sides[1] * sides[2]; ++slot) {
      const Grid within{slot % sides[0], slot / sides[0] % sides[1], slot / sides[0] / sides[1]};
      Grid program = dispatch.first_program;
      for (const int axis : {0, 1, 2}) program[geometry.grid_axes[axis]] += within[axis];
      const bool is_inside = program[0] < grid[0] && program[1] < grid[1] && program[2] < grid[2];
      EXPECT_TRUE(is_inside || (geometry.packed && !dispatches.fills_every_block()));
      if (is_inside) ++runs[program];
    }
  }
  return runs;
}

TEST(Dispatches, RunEachProgramOnceWithinTheLimits) {
  const Geometry packed{.packed = true, .block = {64, 1, 1}, .grid_axes = {1, 2, 0}};
  const Geometry with_scratch{.block = {5, 2, 1}, .scratch_bytes_per_thread = 80};
  for (const Geometry& geometry : {packed, with_scratch}) {
    for (const Grid grid : {Grid{1, 1, 1}, Grid{100, 1, 1}, Grid{7, 70, 9}, Grid{4, 0, 4}}) {
      const std::map<Grid, int> runs = count_runs(geometry, small_target(), grid);
      EXPECT_EQ(std::ssize(runs), grid[0] * grid[1] * grid[2]);
      for (const auto& [program, count] : runs) EXPECT_EQ(count, 1);
    }
  }
}

TEST(ReadPrints, StopsAtTheFirstLineThatDidNotFit) {
  const Status status{.print_capacity = 9, .print_words = 13};
  const std::array<std::int64_t, 9> words{4, 7, 2, 99, 3, 7, 5, 0, 1234};
  const std::vector<PrintRecord> records = read_prints(status, words);
  ASSERT_EQ(records.size(), 2U);
  EXPECT_EQ(records[0].site, 2);
  EXPECT_EQ(records[0].details[0], 99);
  EXPECT_TRUE(records[1].details.empty());
}

}  // namespace
}  // namespace lanewise::emit::c_family::dispatches_test
