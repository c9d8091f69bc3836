// Views: where each element of an array lies in another. They compose, and move nothing.
#pragma once

#include "graph/size.h"

namespace lanewise::graph {

struct IndexMap {
  Shape shape;
  /// A coordinate for each axis of the source, in terms of `coordinate(axis)`.
  Index source;

  static IndexMap identity(const Shape& shape);
  /// The variable that stands for a position along one of the view's own axes.
  Size coordinate(std::size_t axis) const;
  /// The element of the source that `index` names.
  Index at(const Index& index) const;
  /// The view `outer` of this view, as a view of this one's source.
  IndexMap then(const IndexMap& outer) const;

  friend bool operator==(const IndexMap&, const IndexMap&) = default;
};

/// The view of an array of shape `from` as `to`, which must have as many elements.
IndexMap reshape_map(const Shape& from, const Shape& to);
/// Each axis of `from`, matched from the right, is 1 or stands for the axis of `to`.
IndexMap broadcast_map(const Shape& from, const Shape& to);
IndexMap permute_map(const Shape& from, const std::vector<int>& order);
/// From each element of `shape` to the one that it is reduced into over `axes`, which are sorted.
IndexMap without_axes(const Shape& shape, const std::vector<int>& axes);

/// The greatest `weight` of a coordinate. Each reshape of a permuted view may multiply it.
int weight(const Index& index);

/// Between coordinates and a position in row-major order.
Size flatten(std::span<const Size> index, std::span<const Size> shape);
Index unflatten(const Size& position, std::span<const Size> shape);

}  // namespace lanewise::graph
