// What can be proved about going back through a view, from its source to its own elements.
#pragma once

#include <optional>

#include "graph/index_map.h"

namespace lanewise::graph::gradients {

/// If the view names each element of a source of this shape exactly once: the order of its axes
/// in which it would be a plain reshape.
std::optional<std::vector<int>> find_row_major_order(const IndexMap& map, const Shape& source);

/// The view's shape, with an axis cut in two where the map takes its quotient or remainder.
std::optional<Shape> find_finer_shape(const IndexMap& map);

/// Axes such that, while they stand still, the view names no element twice.
std::vector<int> find_colliding_axes(const IndexMap& map, const Shape& source);

}  // namespace lanewise::graph::gradients
