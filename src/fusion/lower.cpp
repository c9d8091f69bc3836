// The steps from a graph to kernels, in order. docs/internals/fusion.md explains each.
#include "fusion/gpu/lower.h"

#include "fusion/cpu/choose_blocks.h"
#include "fusion/cpu/emit_stage.h"
#include "fusion/cut_into_blocks.h"
#include "fusion/define.h"
#include "fusion/form_groups.h"
#include "fusion/form_nests.h"
#include "fusion/plan.h"
#include "fusion/split_axes.h"
#include "fusion/split_folds.h"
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
