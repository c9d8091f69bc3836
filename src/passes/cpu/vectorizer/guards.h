#pragma once

#include "analysis/uniformity.h"
#include "ir/function.h"
#include "passes/cpu/interior.h"

namespace lanewise::passes::cpu::vectorizer {

/// The conditions at the top of a loop's body that look like tests for an edge, such as `i < n`.
/// They follow from the index alone and usually hold in every lane, so it pays to test them first
/// and to run without masks when they do. It leaves out those that the interior settles.
ir::Values find_guards(const ir::Op& loop, const analysis::Uniformity& uniformity,
                       const Interior& interior);

}  // namespace lanewise::passes::cpu::vectorizer
