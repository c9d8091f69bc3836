// Whether two accesses may touch the same element.
#pragma once

#include "fusion/program.h"

namespace lanewise::array {

enum class Sharing : std::uint8_t {
  None,
  SameElements,  ///< Equal indices name the same element, and no others do.
  Unknown,
};

Sharing sharing(const Program& program, int first, int second);

/// True only if no values of their variables make them equal. The variables of one are taken to be
/// unrelated to those of the other.
bool are_disjoint(const Index& a, const Index& b);

/// Whether their order may matter: one writes, and they are not proved to be apart.
bool may_conflict(const Program& program, const Access& a, const Access& b);

/// Whether two accesses that conflict do so only when every variable has the same value in both.
bool is_same_element(const Program& program, const Access& a, const Access& b);

/// The distance between the elements for neighbouring values of `variable`, if it is one digit of
/// `position`: nothing else in it can carry into that digit.
std::optional<Size> digit_stride(const Size& position, const Size& variable);

/// True only if `a` and `b` touch the same element just when their two variables are equal, in any
/// iterations of any repeats.
bool are_aligned(const Program& program, const Access& a, const Size& variable_of_a,
                 const Access& b, const Size& variable_of_b);

}  // namespace lanewise::array
