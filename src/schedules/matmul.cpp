// Chooses the form of a product: at compile time where the sizes are known, and otherwise as it
// runs.
#include "schedules/matmul.h"

#include "schedules/forms.h"
#include "schedules/loops.h"

namespace lanewise::array {
namespace {

using namespace ir;

constexpr std::int64_t kMostSkinnyRows = 4;
/// Dot products win up to this many columns, if they are long enough to pay for their
/// folds.
constexpr std::int64_t kNarrow = 48;
constexpr std::int64_t kLongDepth = 256;
constexpr std::int64_t kTallBlockRows = 3;
constexpr std::int64_t kTallTileRows = 528;

bool is_at_most(std::optional<std::int64_t> size, std::int64_t limit) {
  return size && *size <= limit;
}

bool suits_dot_products(const MatmulShape& shape) {
  return shape.left.along_depth && shape.right.along_depth &&
         !is_at_most(shape.depth, kLongDepth - 1);
}

/// The sums that whole blocks compute to cover the result.
std::int64_t padded_size(std::int64_t rows, std::int64_t columns, MatmulTile block) {
  const auto padded = [](std::int64_t size, std::int64_t step) {
    return size + (step - size % step) % step;
  };
  return padded(rows, block.rows) * padded(columns, block.columns);
}

/// A quarter of the registers is left for the operands.
std::int64_t count_sums(const MatmulShape& shape, const Machine& machine) {
  return machine.vector_registers * 3 / std::max(byte_size(shape.dtype), 4);
}

MatmulTile dot_block(const MatmulShape& shape, const Machine& machine) {
  const std::int64_t sums = count_sums(shape, machine);
  const MatmulTile block{
      fitted(shape.rows, 1, kMostSkinnyRows),
      fitted(shape.columns, 1, std::max<std::int64_t>(sums / kMostSkinnyRows, 2))};
  const std::int64_t rows = shape.rows.value_or(kNarrow + 1);
  const std::int64_t columns = shape.columns.value_or(kNarrow + 1);
  if (std::max(rows, columns) > kNarrow) return block;
  // In a small result, blocks that overhang the edge are much of the work.
  const MatmulTile turned{block.columns, block.rows};
  return padded_size(rows, columns, turned) < padded_size(rows, columns, block) ? turned : block;
}

}  // namespace

bool takes_dot_products(const MatmulShape& shape) {
  return suits_dot_products(shape) && is_at_most(shape.columns, kNarrow);
}

void emit_matmul(Builder& build, const Matmul& product, const Machine& machine) {
  const MatmulShape& shape = product.shape;
  using Form = std::function<void()>;
  const auto either = [&](Value* condition, const Form& if_true, const Form& if_false) -> Form {
    const auto without_results = [](const Form& form) {
      return [form] {
        form();
        return Values{};
      };
    };
    return [=, &build] {
      build.branch(condition, without_results(if_true), without_results(if_false));
    };
  };
  const auto at_most = [&](Value* size, std::optional<std::int64_t> bound, std::int64_t limit) {
    return is_at_most(bound, limit) ? build.boolean(true)
                                    : build.less_equal(size, build.integer(limit));
  };
  const auto rows_at_most = [&](std::int64_t limit) {
    if (shape.rows_are_usual) return build.boolean(is_at_most(shape.rows, limit));
    return at_most(product.rows, shape.rows, limit);
  };
  const auto columns_at_most = [&](std::int64_t limit) {
    if (shape.columns_are_usual) return build.boolean(is_at_most(shape.columns, limit));
    return at_most(product.columns, shape.columns, limit);
  };
  const auto dots = [&](MatmulTile block, MatmulTile tile) -> Form {
    return [&, block, tile] { emit_dot_products(build, product, block, tile); };
  };

  const MatmulTile block = dot_block(shape, machine);
  Form form = [&] { emit_packed_product(build, product, machine); };
  if (suits_dot_products(shape)) {
    const Form all_dots = dots(block, {kNarrow, kNarrow});
    form = takes_dot_products(shape) ? all_dots
                                     : either(rows_at_most(2 * kMostSkinnyRows), all_dots, form);
  }
  if (shape.left.along_depth && !takes_dot_products(shape) &&
      !is_at_most(shape.depth, kLongDepth - 1)) {
    // These columns would leave half of a panel's vector empty. Many rows repay turning them.
    const std::int64_t few = fitted(shape.columns, 1, count_sums(shape, machine) / kTallBlockRows);
    Value* is_long = build.less_equal(build.integer(kLongDepth), product.depth);
    form = either(build.bit_and(columns_at_most(few), is_long),
                  dots({kTallBlockRows, few}, {kTallTileRows, few}), form);
  }
  if (!shape.right.along_depth) {
    form = either(
        rows_at_most(kMostSkinnyRows), [&] { emit_weighted_rows(build, product, kMostSkinnyRows); },
        form);
  } else if (!is_at_most(shape.depth, 15)) {
    form = either(rows_at_most(1),
                  dots({1, std::min<std::int64_t>(block.columns, 4)}, {1, kNarrow}), form);
  }
  if (shape.left.along_depth)
    form = either(columns_at_most(1), dots({block.rows, 1}, {kNarrow, 1}), form);
  form();
}

}  // namespace lanewise::array
