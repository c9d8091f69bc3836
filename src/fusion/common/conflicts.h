// Whether two accesses of definitions must keep their order.
#pragma once

#include "fusion/common/middle_form.h"

namespace lanewise::fusion::inline common {

/// Whether their order may matter: one writes, and they are not proved to be apart.
bool may_conflict(const MiddleForm& form, const Access& a, const Access& b);

/// Whether two accesses that conflict do so only when every variable has the same value in both.
bool is_same_element(const MiddleForm& form, const Access& a, const Access& b);

/// The distance between the elements for neighbouring values of `variable`, if it is one digit of
/// `position`: nothing else in it can carry into that digit.
std::optional<Size> digit_stride(const Size& position, const Size& variable);

/// True only if `a` and `b` touch the same element just when their two variables are equal, in any
/// iterations of any repeats.
bool are_aligned(const MiddleForm& form, const Access& a, const Size& variable_of_a,
                 const Access& b, const Size& variable_of_b);

}  // namespace lanewise::fusion::inline common
