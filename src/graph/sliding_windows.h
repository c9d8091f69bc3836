// The view that makes a convolution a matrix product.
#pragma once

#include "graph/builder/builder.h"

namespace lanewise::graph {

/// Replaces `axis` by two, of `taps` and `count` elements, whose element (tap, position) is the old
/// element `tap * dilation + position * step`. The caller has checked that all of those exist.
builder::Array sliding_windows(const builder::Array& array, int axis, const Size& taps,
                               const Size& count, std::int64_t step, std::int64_t dilation);

}  // namespace lanewise::graph
