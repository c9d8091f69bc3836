// A graph lowered to kernels, and what a call must do to run them:
//
//   SymbolValues symbols;
//   if (!bind_symbols(graph, actuals, thread_count, symbols)) { try another trace }
//   check_windows(graph, symbols);
//   const Plan& plan = lower(graph, overlaps, machine), made once for each list of overlaps;
//   allocate graph.results and plan.temporaries, with `evaluate(size, symbols)`;
//   for each stage, launch `evaluate(stage.programs, symbols)` programs of `stage.threads` threads.
#pragma once

#include "fusion/common/stage.h"
#include "graph/call.h"
#include "graph/dependence.h"
#include "schedules/machine.h"

namespace lanewise::fusion {

/// The result is as if each operation ran to its end before the next began, as in NumPy.
Plan lower(Graph graph, std::span<const graph::Overlap> overlaps = {},
           const schedules::Machine& machine = {});

}  // namespace lanewise::fusion
