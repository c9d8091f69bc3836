#pragma once

#include <functional>
#include <optional>

#include "analysis/affine_indices.h"

namespace lanewise::analysis {

/// Looks for the thread, iteration and lane in which a write meets a given element.
///
/// `index` and `conditions` are the write's. The unknowns in them that `is_own` may differ from
/// those of `element`, and are chosen in terms of the others. Gives what must hold of those others
/// for the choice to be a real one, or null if it finds none. The write has `most_lanes` lane
/// positions.
std::optional<Constraints> find_witness(AffineIndices& forms, const Affine& index,
                                        const Constraints& conditions, const Affine& element,
                                        const std::function<bool(const Unknown&)>& is_own,
                                        int most_lanes);

}  // namespace lanewise::analysis
