// Chooses the form of a product: at compile time where the sizes are known, and otherwise as it
// runs.

#include "schedules/cpu/matmul.h"

#include "schedules/loops.h"

namespace lanewise::schedules::cpu {
namespace {

using namespace ir;

constexpr std::int64_t kMostSkinnyRows = 4;
/// Dot products win up to this many columns, if they are long enough to pay for their
/// horizontal sums.
constexpr std::int64_t kNarrow = 48;
constexpr std::int64_t kLongDepth = 256;
constexpr std::int64_t kTallRegisterRows = 3;

bool is_known_at_most(std::optional<std::int64_t> size, std::int64_t limit) {
  return size && *size <= limit;
}

bool suits_dot_products(const MatmulProblem& problem) {
  return problem.left.along_depth && problem.right.along_depth &&
         !is_known_at_most(problem.depth, kLongDepth - 1);
}

/// The sums that whole tiles compute to cover the result.
std::int64_t padded_size(std::int64_t rows, std::int64_t columns, MatmulTile registers) {
  return round_up(rows, registers.rows) * round_up(columns, registers.columns);
}

/// A quarter of the registers is left for the operands.
std::int64_t count_sums(const MatmulProblem& problem, const Machine& machine) {
  return machine.vector_registers * 3 / std::max(byte_size(problem.dtype), 4);
}

MatmulTile dot_registers(const MatmulProblem& problem, const Machine& machine) {
  const std::int64_t sums = count_sums(problem, machine);
  const MatmulTile registers{
      fitted(problem.rows, 1, kMostSkinnyRows),
      fitted(problem.columns, 1, std::max<std::int64_t>(sums / kMostSkinnyRows, 2))};
  const std::int64_t rows = problem.rows.value_or(kNarrow + 1);
  const std::int64_t columns = problem.columns.value_or(kNarrow + 1);
  if (std::max(rows, columns) > kNarrow) return registers;
  // In a small result, tiles that overhang the edge are much of the work.
  const MatmulTile turned{registers.columns, registers.rows};
  return padded_size(rows, columns, turned) < padded_size(rows, columns, registers) ? turned
                                                                                    : registers;
}

}  // namespace

bool takes_dot_products(const MatmulProblem& problem) {
  return suits_dot_products(problem) && is_known_at_most(problem.columns, kNarrow);
}

void emit_matmul(Builder& build, const Matmul& product, const Machine& machine) {
  const MatmulProblem& problem = product.problem;
  using Emit = std::function<void()>;
  const auto either = [&](Value* condition, const Emit& if_true, const Emit& if_false) -> Emit {
    return [=, &build] { build.when(condition, if_true, if_false); };
  };
  const auto at_most = [&](Value* size, std::optional<std::int64_t> bound, std::int64_t limit) {
    return is_known_at_most(bound, limit) ? build.boolean(true)
                                          : build.less_equal(size, build.integer(limit));
  };
  const auto rows_at_most = [&](std::int64_t limit) {
    if (problem.rows_are_usual) return build.boolean(is_known_at_most(problem.rows, limit));
    return at_most(product.rows, problem.rows, limit);
  };
  const auto columns_at_most = [&](std::int64_t limit) {
    if (problem.columns_are_usual) return build.boolean(is_known_at_most(problem.columns, limit));
    return at_most(product.columns, problem.columns, limit);
  };
  const auto dots = [&](MatmulTile registers, MatmulTile tile) -> Emit {
    return [&, registers, tile] { emit_dot_products(build, product, registers, tile); };
  };

  const MatmulTile registers = dot_registers(problem, machine);
  const Form packed = [&](const Matmul& each) { emit_packed_product(build, each, machine); };
  Emit form = [&] { packed(product); };
  if (const auto dot = choose_dot(problem, build.function.math, machine))
    form = [&, dot] { emit_narrow_product(build, product, *dot, packed); };
  if (suits_dot_products(problem)) {
    const Emit all_dots = dots(registers, {kNarrow, kNarrow});
    form = takes_dot_products(problem) ? all_dots
                                       : either(rows_at_most(2 * kMostSkinnyRows), all_dots, form);
  }
  if (problem.left.along_depth && !takes_dot_products(problem) &&
      !is_known_at_most(problem.depth, kLongDepth - 1)) {
    // These columns would leave half of a panel's vector empty. Many rows repay turning them.
    const std::int64_t few =
        fitted(problem.columns, 1, count_sums(problem, machine) / kTallRegisterRows);
    Value* is_long = build.less_equal(build.integer(kLongDepth), product.depth);
    form = either(build.bit_and(columns_at_most(few), is_long),
                  dots({kTallRegisterRows, few}, {kMostTileRows, few}), form);
  }
  if (!problem.right.along_depth) {
    form = either(
        rows_at_most(kMostSkinnyRows), [&] { emit_weighted_rows(build, product, kMostSkinnyRows); },
        form);
  } else if (!is_known_at_most(problem.depth, 15)) {
    form = either(rows_at_most(1),
                  dots({1, std::min<std::int64_t>(registers.columns, 4)}, {1, kNarrow}), form);
  }
  if (problem.left.along_depth)
    form = either(columns_at_most(1), dots({registers.rows, 1}, {kNarrow, 1}), form);
  form();
}

}  // namespace lanewise::schedules::cpu
