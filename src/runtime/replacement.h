// Puts other tensors in the place of those that a graph's launches were recorded with.
#pragma once

#include <functional>
#include <span>

#include "runtime/recorded_graph.h"

namespace lanewise::runtime {

struct Replacement {
  /// The part of the new tensor that `view` is of the old one. Throws a Launch error.
  View counterpart(const View& view, const Command& command) const;

  View before;
  View after;
  // Of the new tensor.
  Device* device = nullptr;  ///< Null for another library's array in the host's memory.
  Pin owner;
  /// Null unless it is foreign: the tensor as it is read, and as it is written.
  std::array<std::shared_ptr<const ForeignTensor>, 2> foreign;
  bool is_used = false;
};

/// The one that holds the view, or null. A tensor that is named itself goes before a larger one.
Replacement* find_replacement(std::span<Replacement> replacements, const View& view);

/// Replaces each tensor, and each view within it, all at once. `in_kernel` does so in a command
/// that has an origin. Throws a Launch error and changes nothing if one is not in the graph, or
/// cannot be replaced.
void replace_tensors(RecordedGraph& graph, std::span<Replacement> replacements,
                     const std::function<std::optional<Command>(const Command&)>& in_kernel);

}  // namespace lanewise::runtime
