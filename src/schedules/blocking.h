// The sizes in which the packed form takes a program's product.
#pragma once

#include "schedules/matmul.h"

namespace lanewise::array {

/// Elements in a cache line. Strides are padded by one, so that they are no power of two and their
/// rows fall into different sets of the cache.
inline constexpr std::int64_t kLineElements = 16;

/// The block of sums that stays in registers.
struct RegisterBlock {
  std::int64_t lanes = 0;
  std::int64_t vectors = 0;  ///< Across a panel.
  std::int64_t rows = 0;     ///< Of a strip.

  std::int64_t columns() const { return lanes * vectors; }
};

/// The blocks that stay in the caches. The values follow from the sizes, so they are constants
/// where those are, and the numbers bound them.
struct CacheBlock {
  ir::Value* columns = nullptr;  ///< Whole panels.
  ir::Value* depth = nullptr;    ///< A multiple of `kLineElements`.
  std::int64_t most_rows = 0;
  std::int64_t most_columns = 0;
  std::int64_t most_depth = 0;
  std::int64_t most_packed = 0;  ///< Columns times depth.
  std::int64_t most_sums = 0;    ///< Rows times columns, where the depth takes several blocks.
};

bool is_read_in_place(const MatmulOperand& left);
RegisterBlock choose_register_block(const MatmulShape& shape, const Machine& machine);
CacheBlock choose_cache_block(ir::Builder& build, const Matmul& product, RegisterBlock registers,
                              const Machine& machine);

}  // namespace lanewise::array
