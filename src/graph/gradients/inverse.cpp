#include "graph/gradients/inverse.h"

#include <algorithm>
#include <limits>

namespace lanewise::graph::gradients {
namespace {

struct Stride {
  int axis;
  Size length;
};

/// Nothing unless `position` is linear in each of these axes that it mentions.
std::optional<std::vector<Stride>> find_strides(const IndexMap& map, const Size& position,
                                                const std::vector<int>& axes) {
  std::vector<Stride> strides;
  for (const int axis : axes) {
    if (!mentions(position, map.coordinate(axis))) continue;
    const std::optional<Size> step = coefficient_of(position, map.coordinate(axis));
    if (!step || has_variable(*step)) return std::nullopt;
    if (!is_at_most(0, *step) && !is_at_most(*step, 0)) return std::nullopt;
    strides.push_back({axis, is_at_most(0, *step) ? *step : 0 - *step});
  }
  return strides;
}

/// Removes the axes whose coordinates follow from `position`, as digits do from a number.
void remove_determined(const IndexMap& map, const Size& position, std::vector<int>& unknown) {
  std::vector<Stride> strides =
      find_strides(map, position, unknown).value_or(std::vector<Stride>());
  const auto outreaches_the_rest = [&](const Stride& stride) {
    Size reach = 0;
    for (const Stride& other : strides) {
      if (other.axis != stride.axis) reach = reach + other.length * (map.shape[other.axis] - 1);
    }
    return is_below(reach, stride.length);
  };
  while (!strides.empty()) {
    const auto longest = std::ranges::find_if(strides, outreaches_the_rest);
    if (longest == strides.end()) return;
    std::erase(unknown, longest->axis);
    strides.erase(longest);
  }
}

}  // namespace

std::optional<std::vector<int>> find_row_major_order(const IndexMap& map, const Shape& source) {
  if (product(map.shape) != product(source)) return std::nullopt;
  const Size position = flatten(map.source, source);
  std::vector<int> order;
  std::vector<int> left;
  for (int axis = 0; axis < std::ssize(map.shape); ++axis) {
    (map.coordinate(axis).atom() == nullptr ? order : left).push_back(axis);
  }
  Size stride = 1;
  Size expected = 0;
  while (!left.empty()) {
    const auto next = std::ranges::find_if(
        left, [&](int axis) { return coefficient_of(position, map.coordinate(axis)) == stride; });
    if (next == left.end()) return std::nullopt;
    expected = expected + stride * map.coordinate(*next);
    stride = stride * map.shape[*next];
    order.insert(order.begin(), *next);
    left.erase(next);
  }
  return expected == position ? std::optional(order) : std::nullopt;
}

std::optional<Shape> find_finer_shape(const IndexMap& map) {
  std::optional<Shape> finer;
  const auto consider = [&](const Atom& atom) {
    const bool divides = atom.kind == Atom::Kind::FloorDiv || atom.kind == Atom::Kind::Mod;
    if (finer || !divides || has_variable(atom.right) || atom.right == 1) return;
    for (int axis = 0; axis < std::ssize(map.shape) && !finer; ++axis) {
      if (atom.left != map.coordinate(axis)) continue;
      const std::optional<Size> high = exact_quotient(map.shape[axis], atom.right);
      if (!high || *high == 1) continue;
      finer = map.shape;
      (*finer)[axis] = atom.right;
      finer->insert(finer->begin() + axis, *high);
    }
  };
  for (const Size& coordinate : map.source) for_each_atom(coordinate, consider);
  return finer;
}

std::vector<int> find_colliding_axes(const IndexMap& map, const Shape& source) {
  Index positions = map.source;
  positions.push_back(flatten(map.source, source));
  std::vector<int> unknown;
  for (int axis = 0; axis < std::ssize(map.shape); ++axis) {
    if (map.coordinate(axis).atom() != nullptr) unknown.push_back(axis);
  }
  const auto extent = [&](int axis) {
    return map.shape[axis].constant().value_or(std::numeric_limits<std::int64_t>::max());
  };
  std::vector<int> colliding;
  while (!unknown.empty()) {
    const std::size_t before = unknown.size();
    for (const Size& position : positions) remove_determined(map, position, unknown);
    if (unknown.size() < before) continue;
    colliding.push_back(*std::ranges::min_element(unknown, {}, extent));
    std::erase(unknown, colliding.back());
  }
  return colliding;
}

}  // namespace lanewise::graph::gradients
