// What a CPU and a GPU both weigh when they choose how much of each axis one program takes.
// A cell is one position on all of a group's axes.
#pragma once

#include "fusion/common/middle_form.h"

namespace lanewise::fusion::inline common {

inline constexpr std::int64_t kTinyExtent = 8;
inline constexpr std::int64_t kTinySpace = 32;

/// Whether its loops, but for those over `shared`, are too short to fill vectors.
bool is_tiny(const Definition& definition, const Index& shared);

/// For a memory of the group's own.
Size elements_in_cell(const MiddleForm& form, const Group& group, int memory);
/// What a cell keeps in such memories at once. `count` puts a number on their elements.
double private_bytes_in_cell(const MiddleForm& form, const Group& group,
                             const std::function<double(const Size&)>& count);

/// An axis that one tile would cover stops being an axis.
void drop_covered_axes(Group& group);

/// The longest variable that only the left operand mentions, and likewise the right. Each is 0 if
/// there is none. The definition's other variables are loops around the matmul.
struct ProductAxes {
  Size row;
  Size column;
};

ProductAxes find_product_axes(const MiddleForm& form, const Group& group,
                              const Definition& definition);

/// Swaps operands where that makes neighbours along the columns neighbours in the target.
void orient_products(const MiddleForm& form, Group& group);

}  // namespace lanewise::fusion::inline common
