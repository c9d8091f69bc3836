// The steps from a graph to a GPU's kernels, in order. docs/internals/fusion.md explains each.
#include "fusion/gpu/lower.h"

#include "fusion/cut_into_blocks.h"
#include "fusion/define.h"
#include "fusion/form_nests.h"
#include "fusion/gpu/choose_blocks.h"
#include "fusion/gpu/emit_stage.h"
#include "fusion/gpu/group_rules.h"
#include "fusion/gpu/split_sums.h"
#include "fusion/gpu/transposes.h"
#include "fusion/split_axes.h"
#include "support/text.h"

namespace lanewise::array::gpu {
namespace {

Policy policy_for(const Graph& graph, const GpuMachine& machine) {
  constexpr std::int64_t kRowsOfFloats = 2 * sizeof(float);
  // Float64 is slow on most GPUs, but it keeps a strict sum from depending on the device.
  return {.widens_sums = machine.has_float64 && graph.math == ir::MathMode::Strict,
          .unrolls_tiny_loops = false,
          .longest_kept_row = machine.shared_bytes / kRowsOfFloats};
}

/// Gives the threads of a program.
int shape_group(Program& program, Group& group, const GpuMachine& machine) {
  order_axes(group);
  const Transposes transposes = stage_transposes(program, group, machine);
  const bool is_pointwise = transposes.count == 0 && make_pointwise(program, group);
  if (!is_pointwise) choose_blocks(program, group, transposes, machine);
  cut_into_blocks(program, group);
  // A product that the block was not chosen for may have been left with one row.
  for (Definition& definition : group.definitions) fold_thin_product(program, group, definition);
  for (Definition& definition : group.prologue) fold_thin_product(program, group, definition);
  const std::vector<Nest> tiles = take_transposes(program, group, transposes);
  form_nests(program, group);
  group.nests.insert(group.nests.begin(), tiles.begin(), tiles.end());
  return is_pointwise ? 1 : choose_threads(group, machine);
}

}  // namespace

Plan lower(const Graph& graph, std::span<const Overlap> overlaps, const GpuMachine& machine) {
  Program program(graph, overlaps);
  program.policy = policy_for(graph, machine);
  make_definitions(graph, program);
  split_axes(program);
  const std::set<int> partials = split_sums(program);
  std::vector<Group> groups = form_groups(program, make_group_test(program, partials, machine));

  Plan plan;
  Temporaries temporaries;
  for (Group& group : groups) {
    const int threads = shape_group(program, group, machine);
    const std::size_t number = plan.stages.size() + 1;
    std::string name = groups.size() == 1 ? graph.name : concat(graph.name, "_stage", number);
    plan.stages.push_back(
        emit_stage(graph, program, group, std::move(name), threads, machine, temporaries));
  }
  plan.temporaries = std::move(temporaries.list);
  return plan;
}

}  // namespace lanewise::array::gpu
