// Joins two loops into one where every index steps through them as through one.
#pragma once

#include "fusion/common/middle_form.h"

namespace lanewise::fusion::inline common {

/// Merges all that it can within one of the definition's two lists, but for those in `kept`.
void merge_within(MiddleForm& form, Definition& definition, Index Definition::* list,
                  const Index& kept = {});

/// How many of the definition's accesses step to a neighbouring element along `variable`, less how
/// many jump further.
int contiguity(const Definition& definition, const Size& variable);

}  // namespace lanewise::fusion::inline common
