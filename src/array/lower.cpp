// The steps from a graph to kernels, in order. docs/internals/fusion.md explains each.
#include "array/gpu/lower.h"

#include "array/lower/choose_blocks.h"
#include "array/lower/cut_into_blocks.h"
#include "array/lower/define.h"
#include "array/lower/emit_stage.h"
#include "array/lower/form_groups.h"
#include "array/lower/form_nests.h"
#include "array/lower/split_axes.h"
#include "array/lower/split_folds.h"
#include "array/plan.h"
#include "support/text.h"

namespace lanewise::array {

Plan lower(const Graph& graph, std::span<const Overlap> overlaps, const Machine& machine) {
  if (machine.gpu) return gpu::lower(graph, overlaps, *machine.gpu);
  Program program(graph, overlaps);
  make_definitions(graph, program);
  split_axes(program);
  split_folds(program);
  std::vector<Group> groups = form_groups(program);

  Plan plan;
  Temporaries temporaries;
  for (Group& group : groups) {
    choose_blocks(program, group, machine);
    cut_into_blocks(program, group);
    form_nests(program, group);
    const std::size_t number = plan.stages.size() + 1;
    std::string name = groups.size() == 1 ? graph.name : concat(graph.name, "_stage", number);
    plan.stages.push_back(emit_stage(graph, program, group, std::move(name), machine, temporaries));
  }
  plan.temporaries = std::move(temporaries.list);
  return plan;
}

}  // namespace lanewise::array
