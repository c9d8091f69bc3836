// What each of fusion's passes does to the text of the middle form, as LANEWISE_DUMP writes it.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "array_harness.h"

namespace lanewise::graph::testing::array_passes_test {
namespace {

using Passes = std::vector<std::pair<std::string, std::string>>;

const schedules::Machine kOnCpu;
const schedules::Machine kOnGpu{.gpu = schedules::GpuMachine{}};

/// Each pass's name and the text after it, in order, for a function of Float32 arrays.
Passes dump_passes(const schedules::Machine& machine, const std::vector<Extents>& shapes,
                   const std::function<void(Trace&)>& function) {
  std::vector<Data> arguments;
  arguments.reserve(shapes.size());
  for (const Extents& shape : shapes) arguments.push_back({.shape = shape});
  Trace trace(arguments);
  function(trace);

  namespace fs = std::filesystem;
  const fs::path folder = ::testing::TempDir() + "lanewise_dump_" + std::to_string(getpid());
  setenv("LANEWISE_DUMP", folder.c_str(), 1);
  EXPECT_NO_THROW(fusion::lower(trace.build.finish(), {}, machine));
  unsetenv("LANEWISE_DUMP");
  Passes passes;
  for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(folder), {})) {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    passes.emplace_back(path.stem().extension().string().substr(1), text.str());
  }
  fs::remove_all(folder);
  return passes;
}

/// The lines are there after the pass, and were not before it.
void expect_made(const Passes& passes, const std::string& pass, const std::string& lines) {
  std::string before;
  for (const auto& [name, after] : passes) {
    if (name == pass) {
      EXPECT_NE(after.find(lines), std::string::npos) << "after " << pass << ":\n" << after;
      EXPECT_EQ(before.find(lines), std::string::npos) << "before " << pass << ":\n" << before;
      return;
    }
    before = after;
  }
  ADD_FAILURE() << pass << " did not run";
}

void give_softmax(Trace& t) {
  t[0].softmax(-1).give();
}
void give_product(Trace& t) {
  t[0].matmul(t[1]).give();
}
void give_first_sums(Trace& t) {
  t[0].sum(0, false).give();
}
void give_transpose(Trace& t) {
  t[0].permute({1, 0}).give();
}

TEST(FusionPasses, MakeDefinitionsStoresWhatIsCostlyAndUsedTwice) {
  expect_made(dump_passes(kOnCpu, {{64, 1024}}, give_softmax), "make_definitions", R"(
for [i4 < 64, i5 < 1024]
  m3[1024*i4 + i5] = exp(sub(m0[i4, i5], m4[i4]))
for [i2 < 64, i3 < 1024]
  total = add(f64(m3[1024*i2 + i3])) over [i3]
  m2[i2] = f32(total)
for [i0 < 64, i1 < 1024]
  m1[i0, i1] = div(m3[1024*i0 + i1], m2[i0])
)");
}

TEST(FusionPasses, MakeDefinitionsInlinesWhatIsCheap) {
  const Passes passes = dump_passes(kOnCpu, {{100}}, [](Trace& t) {
    const Traced y = t[0] + 0.5;
    (y * y).give();
  });
  expect_made(passes, "make_definitions", R"(
for [i0 < 100]
  %0 = add(m0[i0], 0.5)
  m1[i0] = mul(%0, %0)
)");
}

TEST(FusionPasses, MakeDefinitionsKeepsDependentChunksInARepeat) {
  const Passes passes = dump_passes(kOnCpu, {{10, 100}}, [](Trace& t) {
    chunks(t.build, 1, 10, {1}, [&](const Size& row, std::int64_t) {
      t[0].slice(0, row, row + 1).assign(t[0].slice(0, row - 1, row));
    });
  });
  expect_made(passes, "make_definitions", R"(
repeat s1 from 1 by 1, 9 times
for [i1 < 100] in s1
  m0[s1, i1] = m0[s1 + -1, i1]
)");
}

TEST(FusionPasses, SplitAxesCutsAConcatenationAtItsSeam) {
  const Passes passes = dump_passes(kOnCpu, {{30}, {70}}, [](Trace& t) {
    t.build.add_result(t.build.concat({t[0].array, t[1].array}, 0));
  });
  expect_made(passes, "split_axes", R"(
for [i1 < 30]
  m2[i1] = m0[i1]
for [i2 < 70]
  m2[i2 + 30] = m1[i2]
)");
}

TEST(FusionPasses, SplitAxesRemovesDivisions) {
  const Passes passes =
      dump_passes(kOnCpu, {{30, 70}}, [](Trace& t) { t[0].permute({1, 0}).reshape({-1}).give(); });
  expect_made(passes, "split_axes", R"(
for [i1 < 70, i2 < 30]
  m1[30*i1 + i2] = m0[i1 + 70*i2]
)");
}

TEST(FusionPasses, SplitReductionsMakesPartialResultsOfALongSum) {
  expect_made(dump_passes(kOnCpu, {{1 << 20}}, give_first_sums), "split_reductions", R"(
for [i1 < 32, i2 < 32768]
  total = add(f64(m0[32768*i1 + i2])) over [i2]
  m2[i1] = total
for [i1 < 32]
  total = add(m2[i1]) over [i1]
  m1[0] = f32(total)
)");
  expect_made(dump_passes(kOnGpu, {{1 << 20}}, give_first_sums), "split_reductions", R"(
for [i1 < 256, i2 < 4096]
  total = add(m0[4096*i1 + i2]) over [i2]
)");
}

TEST(FusionPasses, SplitReductionsAddsColumnsInBandsOnACpu) {
  expect_made(dump_passes(kOnCpu, {{800, 1024}}, give_first_sums), "split_reductions", R"(
repeat s1 from 0 by 8, 100 times
for [i0 < 1024]
  m2[i0] = 0
for [i0 < 1024, i2 < 8] in s1
  total = add(f64(m0[1024*s1 + i0 + 1024*i2])) over [i2]
  m2[i0] = add(m2[i0], total)
)");
}

TEST(FusionPasses, SplitReductionsReducesAThinProductOnAGpu) {
  expect_made(dump_passes(kOnGpu, {{2, 64}, {64, 100}}, give_product), "split_reductions", R"(
  total = add(mul(m0[64*i0 + i2], m1[i1 + 100*i2])) over [i2]
)");
}

TEST(FusionPasses, FormGroupsFindsTheAxisThatDefinitionsShare) {
  expect_made(dump_passes(kOnCpu, {{64, 1024}}, give_softmax), "form_groups", R"(
  axis [i6, i4, i2, i0] < 64, tile 1
  for [i6 < 64, i7 < 1024]
)");
}

TEST(FusionPasses, FormGroupsKeepsWithinAGpusTensors) {
  const Passes passes =
      dump_passes({.gpu = schedules::GpuMachine{.tensors = 3}}, {{100}, {100}}, [](Trace& t) {
        t[0].give();
        t[1].give();
      });
  expect_made(passes, "form_groups", R"(
    m2[i1] = m0[i1]
group, threads 1
  axis [i0] < 100, tile 1
)");
}

TEST(FusionPasses, MergeAxesJoinsAxesThatAreContiguous) {
  const Passes passes = dump_passes(kOnCpu, {{30, 70}}, [](Trace& t) { t[0].give(); });
  expect_made(passes, "merge_axes", R"(
  axis [i2] < 2100, tile 1
  for [i2 < 2100]
    m1[i2] = m0[i2]
)");
}

TEST(FusionPasses, FormProloguesMovesASmallGroupIntoTheNext) {
  const Passes passes =
      dump_passes(kOnCpu, {{1 << 20}, {32}}, [](Trace& t) { (t[0] * t[1].sum(0)).give(); });
  expect_made(passes, "form_prologues", R"(
  private m3[1]
  prologue for [i1 < 32]
    total = add(f64(m1[i1])) over [i1]
    m3[0] = f32(total)
  for [i0 < 1048576]
)");
}

TEST(FusionPasses, FindOwnMemoriesTakesWhatOneGroupUses) {
  expect_made(dump_passes(kOnCpu, {{64, 1024}}, give_softmax), "find_own_memories", R"(
  own m2
  own m3
  own m4
)");
}

TEST(FusionPasses, OrderAxesPutsLastTheAxisThatCoalesces) {
  const Passes passes = dump_passes(kOnGpu, {{30, 70}, {70, 30}},
                                    [](Trace& t) { t[0].permute({1, 0}).assign(t[1]); });
  expect_made(passes, "order_axes", R"(
  axis [i1] < 30, tile 1
  axis [i0] < 70, tile 1
)");
}

TEST(FusionPasses, StageTransposesLoadsThroughASquare) {
  expect_made(dump_passes(kOnGpu, {{64, 128}}, give_transpose), "stage_transposes", R"(
  axis [i0, i0] < 128, tile 32
  axis [i1, i1] < 64, tile 32
  own m2
  for [i0 < 128, i1 < 64]
    m2[64*i0 + i1] = m0[i0 + 128*i1]
  for [i0 < 128, i1 < 64]
    m1[64*i0 + i1] = m2[64*i0 + i1]
)");
}

TEST(FusionPasses, ChooseTilesGivesAProgramSeveralRows) {
  expect_made(dump_passes(kOnCpu, {{64, 1024}}, give_softmax), "choose_tiles", R"(
  axis [i6, i4, i2, i0] < 64, tile 2
)");
  expect_made(dump_passes(kOnGpu, {{64, 256}}, give_softmax), "choose_tiles", R"(
group, threads 256
  axis [i6, i4, i2, i0] < 64, tile 8
)");
}

TEST(FusionPasses, ChooseTilesCutsBothSidesOfAProduct) {
  const std::vector<Extents> shapes{{1024, 512}, {512, 2048}};
  expect_made(dump_passes(kOnCpu, shapes, give_product), "choose_tiles", R"(
  axis [i0] < 1024, tile 516
  axis [i1] < 2048, tile 512
)");
  expect_made(dump_passes(kOnGpu, shapes, give_product), "choose_tiles", R"(
  axis [i0] < 1024, tile 64
  axis [i1] < 2048, tile 64
)");
}

TEST(FusionPasses, CutIntoTilesShrinksAGroupsOwnMemory) {
  expect_made(dump_passes(kOnCpu, {{64, 1024}}, give_softmax), "cut_into_tiles", R"(
  private m3[2048]
  private m4[2]
  tile s1 < 32
  s2 = s1
  for [i8 < 2, i7 < 1024]
    total = max(m0[2048*s2 + i7 + 1024*i8]) over [i7]
    m4[i8] = total
)");
}

TEST(FusionPasses, ReduceThinProductsTakesOneThatItsTileLeftARow) {
  // The tile is chosen for the first product, which has the rows as a batch.
  const Passes passes = dump_passes(kOnGpu, {{16, 64, 64}, {16, 64}, {64, 32}}, [](Trace& t) {
    t[0].matmul(t[0]).give();
    t[1].matmul(t[2]).give();
  });
  expect_made(passes, "reduce_thin_products", R"(
    total = dot(m0[4096*s2 + 64*i4 + i6], m0[4096*s2 + i5 + 64*i6]) over [i6]
    m3[4096*s2 + 64*i4 + i5] = total
  for [i1 < 32, i2 < 64]
    total = add(mul(m1[64*s2 + i2], m2[i1 + 32*i2])) over [i2]
)");
}

TEST(FusionPasses, FormNestsJoinsNeighboursWithTheSameLoops) {
  expect_made(dump_passes(kOnCpu, {{64, 1024}}, give_softmax), "form_nests", R"(
  nest for [i8 < 2, i5 < 1024]
    m3[i5 + 1024*i8] = exp(sub(m0[2048*s2 + i5 + 1024*i8], m4[i8]))
    total = add(f64(m3[i5 + 1024*i8])) over [i5]
    m2[i8] = f32(total)
  nest for [i8 < 2, i1 < 1024]
)");
}

TEST(FusionPasses, FormNestsUnrollsTinyLoopsOnACpu) {
  const Passes passes =
      dump_passes(kOnCpu, {{8192, 2}}, [](Trace& t) { t[0].slice(1, -1, -3, -1).give(); });
  expect_made(passes, "form_nests", R"(
  nest for [i2 < 2048]
    m1[4096*s2 + 2*i2] = m0[4096*s2 + 2*i2 + 1]
    m1[4096*s2 + 2*i2 + 1] = m0[4096*s2 + 2*i2]
)");
}

TEST(FusionPasses, FormNestsPadsASquareAndKeepsItsNestApartOnAGpu) {
  expect_made(dump_passes(kOnGpu, {{64, 128}}, give_transpose), "form_nests", R"(
    m2[33*i2 + i3] = m0[32*s2 + 4096*s3 + i2 + 128*i3]
  nest for [i2 < 32, i3 < 32]
    m1[2048*s2 + 32*s3 + 64*i2 + i3] = m2[33*i2 + i3]
)");
}

TEST(FusionPasses, FormNestsDropsIdleThreadsOnAGpu) {
  expect_made(dump_passes(kOnGpu, {{50}}, give_first_sums), "form_nests", R"(
group, threads 64
)");
}

TEST(FusionPasses, EmitStagesPassesValuesThroughTemporaries) {
  expect_made(dump_passes(kOnCpu, {{1 << 20}}, give_first_sums), "emit_stages", R"(
stage traced_stage1: 32 programs
stage traced_stage2: 1 programs
temporary f64[32]
)");
  expect_made(dump_passes(kOnGpu, {{1 << 20}}, give_first_sums), "emit_stages", R"(
stage traced_stage1: 256 programs
stage traced_stage2: 1 programs
temporary f32[256]
)");
}

}  // namespace
}  // namespace lanewise::graph::testing::array_passes_test
