#include "fusion/common/conflicts.h"

#include <algorithm>

namespace lanewise::fusion::inline common {
namespace {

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

/// With a variable of the same range in the place of each repeat's symbol, where that is fixed.
Size in_any_turn(const MiddleForm& form, Size position) {
  constexpr int kFirstTurnVariable = 1 << 24;
  for (int at = 0; at < std::ssize(form.repeats); ++at) {
    const Repeat& repeat = form.repeats[at];
    if (!mentions(position, repeat.symbol) || !repeat.first.constant() ||
        has_variable(repeat.count) || form.mentions_repeat(repeat.count)) {
      continue;
    }
    const Size turn = Size::variable(kFirstTurnVariable + at, repeat.count);
    position = substitute(position, replacing(repeat.symbol, repeat.first + turn * repeat.step));
  }
  return position;
}

}  // namespace

bool may_conflict(const MiddleForm& form, const Access& a, const Access& b) {
  if (!a.writes && !b.writes) return false;
  const graph::Sharing shared = form.sharing(a.memory, b.memory);
  if (shared != graph::Sharing::SameElements) return shared == graph::Sharing::Unknown;
  // Even in loops that are provably empty, which `are_disjoint` would take to be apart.
  if (a.index == b.index) return true;
  // The two may run in different iterations, where one symbol has two values.
  const auto repeats = [&](const Size& size) { return form.mentions_repeat(size); };
  return std::ranges::any_of(a.index, repeats) || !are_disjoint(a.index, b.index);
}

bool is_same_element(const MiddleForm& form, const Access& a, const Access& b) {
  return form.sharing(a.memory, b.memory) == graph::Sharing::SameElements && a.index == b.index;
}

std::optional<Size> digit_stride(const Size& position, const Size& variable) {
  std::optional<Size> stride = coefficient_of(position, variable);
  if (!stride || *stride == 0 || has_variable(*stride)) return std::nullopt;
  if (mod(floor_div(position, *stride), extent_of(variable)) != variable) return std::nullopt;
  return stride;
}

bool are_aligned(const MiddleForm& form, const Access& a, const Size& variable_of_a,
                 const Access& b, const Size& variable_of_b) {
  if (form.sharing(a.memory, b.memory) != graph::Sharing::SameElements) return false;
  if (a.index.size() != b.index.size()) return false;
  for (std::size_t axis = 0; axis < a.index.size(); ++axis) {
    const auto stride = digit_stride(a.index[axis], variable_of_a);
    if (stride && stride == digit_stride(b.index[axis], variable_of_b) &&
        !form.mentions_repeat(*stride)) {
      return true;
    }
    const auto stepping = find_stepping(in_any_turn(form, a.index[axis]), variable_of_a);
    if (stepping && stepping == find_stepping(in_any_turn(form, b.index[axis]), variable_of_b) &&
        !form.mentions_repeat(stepping->stride) && !form.mentions_repeat(stepping->shift)) {
      return true;
    }
  }
  return false;
}

}  // namespace lanewise::fusion::inline common
