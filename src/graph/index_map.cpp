#include "graph/index_map.h"

#include <algorithm>

namespace lanewise::graph {

IndexMap IndexMap::identity(const Shape& shape) {
  IndexMap map{shape, {}};
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    map.source.push_back(map.coordinate(axis));
  return map;
}

// Coordinates have negative ids, so that they never meet the variables of loops.
Size IndexMap::coordinate(std::size_t axis) const {
  return Size::variable(-1 - static_cast<int>(axis), shape[axis]);
}

Index IndexMap::at(const Index& index) const {
  return substitute(source, [&](const Atom& atom) -> std::optional<Size> {
    if (atom.kind != Atom::Kind::Variable || atom.id >= 0) return std::nullopt;
    return index[-1 - atom.id];
  });
}

IndexMap IndexMap::then(const IndexMap& outer) const {
  return {outer.shape, at(outer.source)};
}

IndexMap reshape_map(const Shape& from, const Shape& to) {
  // Axes that both shapes begin or end with map to each other, whatever the sizes between them.
  const auto first = std::ranges::mismatch(from, to).in1 - from.begin();
  const auto last =
      std::mismatch(from.rbegin(), from.rend() - first, to.rbegin(), to.rend() - first).first -
      from.rbegin();
  const auto middle = [&](const std::vector<Size>& sizes) {
    return std::span(sizes.begin() + first, sizes.end() - last);
  };
  const Index coordinates = IndexMap::identity(to).source;
  Index source = unflatten(flatten(middle(coordinates), middle(to)), middle(from));
  source.insert(source.begin(), coordinates.begin(), coordinates.begin() + first);
  source.insert(source.end(), coordinates.end() - last, coordinates.end());
  return {to, source};
}

IndexMap broadcast_map(const Shape& from, const Shape& to) {
  IndexMap map{to, {}};
  const std::size_t added = to.size() - from.size();
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    map.source.push_back(from[axis] == 1 ? Size(0) : map.coordinate(added + axis));
  }
  return map;
}

IndexMap permute_map(const Shape& from, const std::vector<int>& order) {
  IndexMap map{{}, Index(order.size())};
  for (const int axis : order) {
    map.shape.push_back(from[axis]);
    map.source[axis] = map.coordinate(map.shape.size() - 1);
  }
  return map;
}

IndexMap without_axes(const Shape& shape, const std::vector<int>& axes) {
  IndexMap map{shape, {}};
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) map.source.push_back(map.coordinate(axis));
  }
  return map;
}

int weight(const Index& index) {
  int greatest = 0;
  for (const Size& coordinate : index) greatest = std::max(greatest, weight(coordinate));
  return greatest;
}

Size flatten(std::span<const Size> index, std::span<const Size> shape) {
  Size position;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    position = recombine(position * shape[axis] + index[axis]);
  }
  return position;
}

Index unflatten(const Size& position, std::span<const Size> shape) {
  Index index(shape.size());
  const auto is_one = [](const Size& size) { return size == 1; };
  const auto outermost = std::ranges::find_if_not(shape, is_one) - shape.begin();
  Size rest = position;
  for (auto axis = std::ssize(shape) - 1; axis >= outermost; --axis) {
    index[axis] = axis == outermost ? rest : mod(rest, shape[axis]);
    if (axis != outermost) rest = floor_div(rest, shape[axis]);
  }
  return index;
}

}  // namespace lanewise::graph
