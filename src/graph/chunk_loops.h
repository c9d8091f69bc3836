// Decides how the chunks of each loop may run.
#pragma once

#include "graph/dependence.h"

namespace lanewise::graph {

enum class BodyMode : std::uint8_t {
  Skipped,  ///< It never runs, or the body of size 1 does its work.
  InOrder,
  /// Its chunks are independent and have one shape, so they become one more axis of all its arrays.
  Batched,
  /// They are independent, but their shapes or inner loops depend on where they start.
  Irregular,
};

/// Gives a mode for each body. Where every chunk does to each row just what a chunk of that one row
/// would, and rows are independent, the body of size 1 is stretched over the whole range: the sizes
/// that the user chose then cost nothing.
std::vector<BodyMode> plan_chunk_loops(Graph& graph, std::span<const Overlap> overlaps);

}  // namespace lanewise::graph
