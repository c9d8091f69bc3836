#include "graph/dependence.h"

#include <algorithm>
#include <numeric>

namespace lanewise::array {
namespace {

bool lies_below(const Size& a, const Size& b) {
  const auto top = upper_bound(a);
  const auto bottom = lower_bound(b);
  return top && bottom && is_below(*top, *bottom);
}

/// As even and odd positions do.
bool interleave(const Size& a, const Size& b) {
  std::int64_t period = 0;
  for (const Size* size : {&a, &b}) {
    for (const Size::Monomial& part : size->monomials()) {
      period = std::gcd(period, part.coefficient);
    }
  }
  return period > 1 && mod(Size(a.offset()) - b.offset(), period) != 0;
}

/// `position` as `stride * (variable + shift)` and something below the stride.
struct Stepping {
  Size stride;
  Size shift;

  friend bool operator==(const Stepping&, const Stepping&) = default;
};

std::optional<Stepping> find_stepping(const Size& position, const Size& variable) {
  const std::optional<Size> stride = coefficient_of(position, variable);
  if (!stride || *stride == 0 || has_variable(*stride)) return std::nullopt;
  const Size shift = floor_div(position - *stride * variable, max(*stride, 0 - *stride));
  if (has_variable(shift)) return std::nullopt;
  return Stepping{*stride, shift};
}

}  // namespace

Sharing sharing(const Program& program, int first, int second) {
  if (first == second) return Sharing::SameElements;
  for (const Overlap& overlap : program.overlaps) {
    if (std::minmax(overlap.first, overlap.second) != std::minmax(first, second)) continue;
    const bool same_shape = program.memories[first].shape == program.memories[second].shape;
    return overlap.same_elements && same_shape ? Sharing::SameElements : Sharing::Unknown;
  }
  return Sharing::None;
}

bool are_disjoint(const Index& a, const Index& b) {
  if (a.size() != b.size()) return false;
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    const Size& x = a[axis];
    const Size& y = b[axis];
    if (interleave(x, y) || lies_below(x, y) || lies_below(y, x)) return true;
  }
  return false;
}

bool may_conflict(const Program& program, const Access& a, const Access& b) {
  if (!a.writes && !b.writes) return false;
  const Sharing shared = sharing(program, a.memory, b.memory);
  if (shared != Sharing::SameElements) return shared == Sharing::Unknown;
  // The two may run in different iterations, where one symbol has two values.
  const auto repeats = [&](const Size& size) { return program.mentions_repeat(size); };
  return std::ranges::any_of(a.index, repeats) || !are_disjoint(a.index, b.index);
}

bool is_same_element(const Program& program, const Access& a, const Access& b) {
  return sharing(program, a.memory, b.memory) == Sharing::SameElements && a.index == b.index;
}

std::optional<Size> digit_stride(const Size& position, const Size& variable) {
  std::optional<Size> stride = coefficient_of(position, variable);
  if (!stride || *stride == 0 || has_variable(*stride)) return std::nullopt;
  if (mod(floor_div(position, *stride), extent_of(variable)) != variable) return std::nullopt;
  return stride;
}

bool are_aligned(const Program& program, const Access& a, const Size& variable_of_a,
                 const Access& b, const Size& variable_of_b) {
  if (sharing(program, a.memory, b.memory) != Sharing::SameElements) return false;
  if (a.index.size() != b.index.size()) return false;
  for (std::size_t axis = 0; axis < a.index.size(); ++axis) {
    const auto stride = digit_stride(a.index[axis], variable_of_a);
    if (stride && stride == digit_stride(b.index[axis], variable_of_b) &&
        !program.mentions_repeat(*stride)) {
      return true;
    }
    const auto stepping = find_stepping(a.index[axis], variable_of_a);
    if (stepping && stepping == find_stepping(b.index[axis], variable_of_b) &&
        !program.mentions_repeat(stepping->stride) && !program.mentions_repeat(stepping->shift)) {
      return true;
    }
  }
  return false;
}

}  // namespace lanewise::array
