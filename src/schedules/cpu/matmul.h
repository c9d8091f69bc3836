// A product as scalar loops, shaped so that the vectoriser turns them into tiles of registers.
#pragma once

#include "schedules/machine.h"
#include "schedules/matmul.h"

namespace lanewise::schedules::cpu {

/// The most of a product's result that is computed together.
inline constexpr std::int64_t kMostTileRows = 528;
inline constexpr std::int64_t kMostTileColumns = 1024;

/// Emits only what the simulator runs. In fast math, sums may be regrouped, but never in a way that
/// depends on the number of threads.
void emit_matmul(ir::Builder& build, const Matmul& product, const Machine& machine);

/// Whether the product is known to take dot products, however many rows it has.
bool takes_dot_products(const MatmulProblem& problem);

/// Outer products of packed panels, in a register tile. The form for large products.
void emit_packed_product(ir::Builder& build, const Matmul& product, const Machine& machine);

/// The op that would multiply several of the problem's elements at once, if the machine has one.
std::optional<ir::Opcode> choose_dot(const MatmulProblem& problem, ir::MathMode math,
                                     const Machine& machine);
using Form = std::function<void(const Matmul& product)>;
/// Hands `form` the same product, as one of words for that op.
void emit_narrow_product(ir::Builder& build, const Matmul& product, ir::Opcode dot,
                         const Form& form);

/// A tile of dot products at a time, with vectors along the depth. It packs nothing that already
/// lies that way, so it suits a matrix times a few vectors. The sums of a `tile` are kept while the
/// depth goes by.
void emit_dot_products(ir::Builder& build, const Matmul& product, MatmulTile registers,
                       MatmulTile tile);

/// Each of at most `most_rows` rows is a weighted sum of the right operand's rows, which are read
/// once and in order.
void emit_weighted_rows(ir::Builder& build, const Matmul& product, std::int64_t most_rows);

/// For operands of constant sizes that lie in the first caches already, as a kernel's blocks do. It
/// packs only narrow values. Otherwise each sum starts from `initial`, and takes its terms in
/// order.
void emit_resident_product(
    ir::Builder& build, const Matmul& product, const Machine& machine,
    const std::function<ir::Value*(ir::Value* row, ir::Value* column)>& initial);

// The sizes in which the packed form takes a product: blocking.cpp.

/// Elements in a cache line. Strides are padded by one, so that they are no power of two and their
/// rows fall into different sets of the cache.
inline constexpr std::int64_t kLineElements = 16;

/// The tile of sums that stays in registers.
struct RegisterTile {
  std::int64_t lanes = 0;
  std::int64_t vectors = 0;  ///< Across a panel.
  std::int64_t rows = 0;     ///< Of a strip.

  std::int64_t columns() const { return lanes * vectors; }
};

/// One step of depth for one lane of a tile, whose sums are in row-major order.
ir::Values add_outer_product(ir::Builder& build, const MatmulProblem& problem, RegisterTile tile,
                             ir::Values sums,
                             const std::function<ir::Value*(std::int64_t line)>& left,
                             const std::function<ir::Value*(std::int64_t vector)>& right);

/// The tiles that stay in the caches. The values follow from the sizes, so they are constants
/// where those are, and the numbers bound them.
struct CacheTile {
  ir::Value* columns = nullptr;  ///< Whole panels.
  ir::Value* depth = nullptr;    ///< A multiple of `kLineElements`.
  std::int64_t most_rows = 0;
  std::int64_t most_columns = 0;
  std::int64_t most_depth = 0;
  std::int64_t most_packed = 0;  ///< Columns times depth.
  std::int64_t most_sums = 0;    ///< Rows times columns, where the depth takes several tiles.
};

bool is_read_in_place(const MatmulOperand& left);
RegisterTile choose_register_tile(const MatmulProblem& problem, const Machine& machine);
CacheTile choose_cache_tile(ir::Builder& build, const Matmul& product, RegisterTile registers,
                            const Machine& machine);

}  // namespace lanewise::schedules::cpu
