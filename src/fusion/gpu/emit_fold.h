// A nest with reductions: each thread of a team folds its share, and collectives combine those.
#pragma once

#include "fusion/gpu/writer.h"

namespace lanewise::array::gpu {

/// The types of which the nest needs scratch, with an element for each thread.
std::set<ir::Scalar> fold_scratch(const Nest& nest, const Layout& layout, int threads);

void emit_fold(const Writer& writer, const Nest& nest, const Layout& layout);

}  // namespace lanewise::array::gpu
