#pragma once

#include "schedules/matmul.h"

namespace lanewise::array {

/// Whether the product is known to take dot products, however many rows it has.
bool takes_dot_products(const MatmulShape& shape);

/// Outer products of packed panels, in a block of registers. The form for large products.
void emit_packed_product(ir::Builder& build, const Matmul& product, const Machine& machine);

/// A block of dot products at a time, with vectors along the depth. It packs nothing that already
/// lies that way, so it suits a matrix times a few vectors. The sums of a `tile` are kept while the
/// depth goes by.
void emit_dot_products(ir::Builder& build, const Matmul& product, MatmulTile block,
                       MatmulTile tile);

/// Each of at most `most_rows` rows is a weighted sum of the right operand's rows, which are read
/// once and in order.
void emit_weighted_rows(ir::Builder& build, const Matmul& product, std::int64_t most_rows);

}  // namespace lanewise::array
