// Joins two loops into one where every index steps through them as through one.
#pragma once

#include "fusion/program.h"

namespace lanewise::array {

bool can_merge(const Definition& definition, const Size& outer, const Size& inner);
/// Gives the variable that takes the place of both.
Size merge(Program& program, Definition& definition, const Size& outer, const Size& inner);

/// Merges all that it can within one of the definition's two lists, but for those in `kept`.
void merge_within(Program& program, Definition& definition, Index Definition::* list,
                  const Index& kept = {});

/// How many of the definition's accesses step to a neighbouring element along `variable`, less how
/// many jump further.
int contiguity(const Definition& definition, const Size& variable);

}  // namespace lanewise::array
