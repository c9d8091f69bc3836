// The view from which layers make windows and padded rows.
#pragma once

#include "graph/builder/builder.h"

namespace lanewise::graph {

/// Puts axes of `shape` in the place of `axis`: their element (i, j...) is its element
/// `first + i * steps[0] + j * steps[1]...`. Nothing checks that this lies within the axis, nor
/// that a view which is assigned into names each element once.
builder::Array strided_view(const builder::Array& array, int axis, const Size& first,
                            const Shape& shape, const Shape& steps);

}  // namespace lanewise::graph
