// Register tiles cover the result exactly, so nothing is masked, padded or copied.
#include "schedules/cpu/matmul.h"
#include "schedules/loops.h"

namespace lanewise::schedules::cpu {

using namespace ir;

void emit_resident_product(Builder& build, const Matmul& product, const Machine& machine,
                           const std::function<Value*(Value*, Value*)>& initial) {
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
            build, product.problem, tile, before, [&](std::int64_t line) { return product.left(row(line), k); },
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

}  // namespace lanewise::schedules::cpu
