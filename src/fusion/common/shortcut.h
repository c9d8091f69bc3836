// Finds where one condition for a whole array makes its reduction or product needless, as in
// `where(is_rare, x.sum(0), y)`.
#pragma once

#include "fusion/common/middle_form.h"

namespace lanewise::fusion::inline common {

struct Shortcut {
  const Term* condition = nullptr;
  bool is_taken_if = true;
  Nest nest;  ///< A map, which then stores the same values.
};

std::optional<Shortcut> find_shortcut(MiddleForm& form, const Nest& nest);

}  // namespace lanewise::fusion::inline common
