// How a definition's product maps to the rows, columns and depth of a matmul.
#pragma once

#include "fusion/group.h"
#include "schedules/matmul.h"

namespace lanewise::array {

/// The longest variable that only the left operand mentions, and likewise the right. Each is 0 if
/// there is none. The definition's other variables are loops around the matmul.
struct ProductAxes {
  Size row;
  Size column;
};

ProductAxes find_product_axes(const Program& program, const Group& group,
                              const Definition& definition);

/// Swaps the operands if that makes neighbours along the columns neighbours in the target.
void orient_product(const Program& program, const Group& group, Definition& definition);

MatmulShape describe_product(const Group& group, const Definition& definition,
                             const ProductAxes& axes);

}  // namespace lanewise::array
