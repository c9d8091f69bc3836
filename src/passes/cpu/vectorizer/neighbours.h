// Finds the loads around one load that read at constant distances from it.
#pragma once

#include <functional>
#include <set>
#include <utility>
#include <vector>

#include "ir/function.h"

namespace lanewise::passes::cpu::vectorizer {

/// An index as a value plus a constant, which may be 0.
std::pair<ir::Value*, std::int64_t> split_constant(ir::Value* index);

/// The unmasked loads at constant distances from one load, which are sure to happen if it does.
struct Neighbours {
  std::set<std::int64_t> distances;
  /// Those that follow it, each with its distance.
  std::vector<std::pair<const ir::Op*, std::int64_t>> later;
};

/// Looks `radius` ops each way, but not past a later op for which `ends_search` holds.
Neighbours find_neighbours(const ir::Op& load, std::ptrdiff_t radius,
                           const std::function<bool(const ir::Op&)>& ends_search = {});

}  // namespace lanewise::passes::cpu::vectorizer
