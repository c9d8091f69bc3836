// How a product is shared among a CPU's programs.
#pragma once

#include "fusion/common/tiles.h"
#include "schedules/matmul.h"

namespace lanewise::fusion::cpu {

/// Of the values that one program keeps between its definitions.
inline constexpr double kMostProductTileBytes = 1 << 20;

schedules::MatmulProblem describe_product(const Group& group, const Definition& definition,
                                          const ProductAxes& axes);

/// The most of the result that one program should compute. A tile may have fewer rows or columns
/// (to fit scratch, or to have enough programs), or all of either (when a reduction follows).
schedules::MatmulTile largest_product_tile(const schedules::MatmulProblem& whole);

/// The sizes of a whole product.
struct MatmulSizes {
  Size rows;
  Size columns;
  Size depth;
  Size batches;
};

/// The rows and the columns of equal tiles, none larger than `most`, that are enough to share
/// among cores. They follow from the sizes alone.
std::pair<Size, Size> balance_product_tiles(const schedules::MatmulProblem& problem,
                                            const MatmulSizes& whole, schedules::MatmulTile most,
                                            const schedules::Machine& machine);

}  // namespace lanewise::fusion::cpu
