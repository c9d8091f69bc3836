// The passes from a graph to kernels, in order. docs/internals/fusion.md explains them.
#include "fusion/lower.h"

#include <array>

#include "fusion/common/passes.h"
#include "fusion/cpu/passes.h"
#include "fusion/gpu/passes.h"
#include "graph/layer_rules.h"
#include "graph/results_in_place.h"
#include "support/pass_runner.h"

namespace lanewise::fusion {
namespace {

/// A device that has no function skips the pass.
struct Pass {
  std::string_view name;
  void (*on_cpu)(MiddleForm& form);
  void (*on_gpu)(MiddleForm& form);
};

template <void (*kRun)(MiddleForm&, Group&)>
void each_group(MiddleForm& form) {
  for (Group& group : form.groups) kRun(form, group);
}

constexpr std::array kPasses{
    // Definitions.
    Pass{"make_definitions", make_definitions, make_definitions},
    Pass{"split_axes", split_axes, split_axes},
    Pass{"split_reductions", cpu::split_cpu_reductions, gpu::split_gpu_reductions},
    // Groups.
    Pass{"form_groups", cpu::form_cpu_groups, gpu::form_gpu_groups},
    Pass{"merge_axes", each_group<merge_axes>, each_group<merge_axes>},
    Pass{"form_prologues", form_prologues, form_prologues},
    Pass{"find_own_memories", find_own_memories, find_own_memories},
    // Tiles.
    Pass{"order_axes", nullptr, each_group<gpu::order_axes>},
    Pass{"stage_transposes", nullptr, each_group<gpu::stage_transposes>},
    Pass{"choose_tiles", each_group<cpu::choose_cpu_tiles>, each_group<gpu::choose_gpu_tiles>},
    Pass{"cut_into_tiles", each_group<cut_into_tiles>, each_group<cut_into_tiles>},
    Pass{"reduce_thin_products", nullptr, each_group<gpu::reduce_thin_products>},
    // Nests.
    Pass{"form_nests", each_group<cpu::form_cpu_nests>, each_group<gpu::form_gpu_nests>},
    // Kernels.
    Pass{"emit_stages", each_group<cpu::emit_cpu_stage>, each_group<gpu::emit_gpu_stage>},
};

}  // namespace

Plan lower(Graph graph, std::span<const graph::Overlap> overlaps,
           const schedules::Machine& machine) {
  graph::drop_rules(graph);
  graph::build_results_in_place(graph);
  PassRunner{graph.name, "graph", [&] { return to_string(graph); }, [] {}}.run("trace", [] {});
  MiddleForm form(graph, overlaps, machine);
  const PassRunner runner{graph.name, "fusion", [&] { return print(form); }, [&] { verify(form); }};
  for (const Pass& pass : kPasses) {
    if (const auto run = machine.gpu ? pass.on_gpu : pass.on_cpu) {
      runner.run(pass.name, [&] { run(form); });
    }
  }
  return std::move(form.plan);
}

}  // namespace lanewise::fusion
