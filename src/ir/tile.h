// The shapes that the ops on blocks of several axes hold as attributes.
#pragma once

#include <vector>

#include "ir/function.h"

namespace lanewise::ir {

struct ViewAxis {
  std::int64_t extent;
  std::int64_t stride;
};

/// Of a `rearrange`, the outermost first.
inline std::vector<ViewAxis> view_axes(const Numbers& numbers) {
  std::vector<ViewAxis> axes;
  for (std::size_t at = 1; at + 1 < numbers.size(); at += 2)
    axes.push_back({numbers[at], numbers[at + 1]});
  return axes;
}

/// Of the operand of an op along an axis.
struct AxisShape {
  explicit AxisShape(const Op& op)
      : length(op.numbers[0]),
        inner(op.numbers[1]),
        outer(op.operands[0]->type.lanes / (length * inner)) {}

  std::int64_t length;
  std::int64_t inner;
  std::int64_t outer;
};

struct DotShape {
  explicit DotShape(const Op& op)
      : rows(op.numbers[0]),
        depth(op.numbers[1]),
        columns(op.numbers[2]),
        batches(op.result()->type.lanes / (rows * columns)) {}

  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  std::int64_t batches;
};

}  // namespace lanewise::ir
