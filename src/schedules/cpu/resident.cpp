// Register tiles cover the result exactly, so nothing is masked, padded or copied.
#include "schedules/cpu/matmul.h"
#include "schedules/loops.h"

namespace lanewise::schedules::cpu {
namespace {

using namespace ir;
using Element = std::function<Value*(Value* row, Value* column)>;

/// With fewer rows or columns, making words costs more than their products save.
constexpr std::int64_t kFewestNarrowLines = 8;

void multiply_in_place(Builder& build, const Matmul& product, const Machine& machine,
                       const Element& initial) {
  Loops loops(build);
  const auto multiply = [&](Value* top, Value* first, RegisterTile tile) {
    loops.side_by_side(loops.number(tile.lanes), [&](Value* lane) {
      const auto row = [&](std::int64_t line) { return build.add(top, loops.number(line)); };
      const auto column = [&](std::int64_t vector) {
        return build.add(first, loops.at(loops.number(vector), tile.lanes, lane));
      };
      Values sums;
      for (std::int64_t at = 0; at < tile.rows * tile.vectors; ++at)
        sums.push_back(initial(row(at / tile.vectors), column(at % tile.vectors)));
      const auto step = [&](Value* k, const Values& before) {
        return add_outer_product(
            build, product.problem, tile, before,
            [&](std::int64_t line) { return product.left(row(line), k); },
            [&](std::int64_t vector) { return product.right(k, column(vector)); });
      };
      sums = build.for_loop(loops.number(0), product.depth, loops.number(1), sums, step);
      for (std::int64_t at = 0; at < std::ssize(sums); ++at)
        product.consume(row(at / tile.vectors), column(at % tile.vectors), sums[at]);
    });
  };

  const std::int64_t rows = product.problem.rows.value_or(0);
  const auto multiply_panel = [&](Value* first, RegisterTile tile) {
    const std::int64_t whole = rows - rows % tile.rows;
    loops.in_order(loops.number(whole), [&](Value* top) { multiply(top, first, tile); }, tile.rows);
    if (whole < rows)
      multiply(loops.number(whole), first, {tile.lanes, tile.vectors, rows - whole});
  };

  const RegisterTile tile = choose_register_tile(product.problem, machine);
  const std::int64_t columns = product.problem.columns.value_or(0);
  const std::int64_t whole = columns - columns % tile.columns();
  const std::int64_t ragged = columns % tile.lanes;
  if (whole > 0) {
    loops.in_order(
        loops.number(whole), [&](Value* first) { multiply_panel(first, tile); }, tile.columns());
  }
  if (const std::int64_t vectors = (columns - whole) / tile.lanes; vectors > 0)
    multiply_panel(loops.number(whole), {tile.lanes, vectors, tile.rows});
  if (ragged > 0) multiply_panel(loops.number(columns - ragged), {ragged, 1, tile.rows});
}

Element copied(Builder& build, const Matmul& product, const Element& element, std::int64_t rows,
               std::int64_t columns) {
  Loops loops(build);
  Value* copy = product.scratch(Scalar::Int32, rows * columns);
  loops.in_order(loops.number(rows), [&](Value* row) {
    loops.side_by_side(loops.number(columns), [&](Value* column) {
      build.store(copy, loops.at(row, columns, column), element(row, column));
    });
  });
  return [&build, copy, columns](Value* row, Value* column) {
    return build.load(copy, Loops(build).at(row, columns, column));
  };
}

}  // namespace

void emit_resident_product(Builder& build, const Matmul& product, const Machine& machine,
                           const Element& initial) {
  const std::int64_t rows = product.problem.rows.value_or(0);
  const std::int64_t columns = product.problem.columns.value_or(0);
  const std::optional<Opcode> dot = choose_dot(product.problem, build.function.math, machine);
  if (!dot || std::min(rows, columns) < kFewestNarrowLines || rows > kMostTileRows)
    return multiply_in_place(build, product, machine, initial);

  Matmul adding = product;
  adding.consume = [&](Value* row, Value* column, Value* sum) {
    product.consume(row, column, build.add(initial(row, column), sum));
  };
  emit_narrow_product(build, adding, *dot, [&](Matmul words) {
    const std::int64_t depth = words.problem.depth.value_or(0);
    words.left = copied(build, words, words.left, rows, depth);
    words.right = copied(build, words, words.right, depth, columns);
    multiply_in_place(build, words, machine,
                      [&](Value*, Value*) { return build.zero(Type::of(words.problem.dtype)); });
  });
}

}  // namespace lanewise::schedules::cpu
