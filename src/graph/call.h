// What is checked on the host for each call of a graph, before anything runs.
#pragma once

#include "graph/graph.h"

namespace lanewise::graph {

/// One argument of a call.
struct Actual {
  std::span<const std::int64_t> shape;  ///< Of a tensor.
  std::int64_t integer = 0;             ///< Of an integer.
};

/// The symbol that stands for how many threads run a launch. No result depends on it.
inline constexpr int kThreadCountSymbol = 0;

/// Fills `symbols`, and says whether ranks, static sizes and guards allow the graph to serve this
/// call. Dtypes are the caller's to match.
bool bind_symbols(const Graph& graph, std::span<const Actual> actuals, int thread_count,
                  SymbolValues& symbols);
/// Throws a Bounds error for a window past an edge. It overwrites the symbols of chunks' starts.
void check_windows(const Graph& graph, SymbolValues& symbols);
void check_window(const Graph& graph, const Window& window, const SymbolValues& symbols);

/// For each argument, whether the graph assigns into it.
std::vector<bool> written_arguments(const Graph& graph);

}  // namespace lanewise::graph
