#include "schedules/cpu/matmul.h"
#include "schedules/loops.h"

namespace lanewise::schedules::cpu {
namespace {

using ir::Value;

/// Each row of a strip takes an address register, and a way of the first-level cache.
constexpr std::int64_t kMostStripRows = 8;
constexpr std::int64_t kUsualColumns = 256;
constexpr std::int64_t kFewestColumns = 64;
constexpr std::int64_t kFewRows = 64;
/// A left operand that is read in place comes fastest from memory in long runs, and a copied one
/// must fit in the first-level cache.
constexpr std::int64_t kMostDepthInPlace = 4096;
constexpr std::int64_t kMostDepthCopied = 1024;

}  // namespace

bool is_read_in_place(const MatmulOperand& left) {
  return left.along_depth && left.cost <= 1 && left.depth_period <= 1;
}

RegisterTile choose_register_tile(const MatmulProblem& problem, const Machine& machine) {
  const int bytes = std::max(ir::byte_size(problem.dtype), 4);
  const std::int64_t lanes = std::max(machine.vector_bytes / bytes, 4);
  const std::int64_t registers = machine.vector_registers * machine.vector_bytes / (lanes * bytes);
  // A quarter of the registers is left for the operands.
  const std::int64_t vectors = fitted(problem.columns, lanes, lanes * registers / 8) / lanes;
  const std::int64_t most_rows = std::min(registers * 3 / 4 / vectors, kMostStripRows);
  const std::int64_t rows = fitted(problem.rows, 1, most_rows * most_rows);
  return {lanes, vectors, divide_up(rows, divide_up(rows, most_rows))};
}

CacheTile choose_cache_tile(ir::Builder& build, const Matmul& product, RegisterTile registers,
                            const Machine& machine) {
  const MatmulProblem& problem = product.problem;
  Loops loops(build);
  const auto number = [&](std::int64_t value) { return build.integer(value); };
  const auto clamp = [&](Value* value, std::int64_t low, std::int64_t high) {
    return build.max(build.min(value, number(high)), number(low));
  };
  const auto round_down = [&](Value* value, std::int64_t multiple) {
    return build.mul(build.floor_div(value, number(multiple)), number(multiple));
  };
  // The length of as few equal tiles as cover `count`.
  const auto balanced = [&](Value* count, Value* most, std::int64_t multiple) {
    Value* last = build.max(build.sub(count, number(1)), number(0));
    Value* tiles = build.add(build.floor_div(last, most), number(1));
    return loops.round_up(build.add(build.floor_div(last, tiles), number(1)), multiple);
  };

  // The panels take half of the second-level cache.
  constexpr std::int64_t kLeastRoom = kMostTileColumns * kLineElements;
  const int bytes = std::max(ir::byte_size(problem.dtype), 4);
  const std::int64_t room = std::max(machine.second_cache_bytes / 2 / bytes, kLeastRoom);
  const std::int64_t width = registers.columns();
  CacheTile tile{
      .most_rows = fitted(problem.rows, 1, kMostTileRows),
      .most_columns = fitted(problem.columns, width, kMostTileColumns),
      .most_depth = fitted(problem.depth, kLineElements,
                           is_read_in_place(problem.left) ? kMostDepthInPlace : kMostDepthCopied)};
  tile.most_packed = std::min(room, tile.most_columns * tile.most_depth);

  // With few rows the time goes into reading the right operand, so a tile is long in the direction
  // in which that lies. A wide one leaves room for its sums.
  Value* rows = clamp(product.rows, 1, kMostTileRows);
  Value* for_reading = clamp(build.mul(rows, number(2)), kFewestColumns, kUsualColumns);
  Value* share = number(room);
  if (!problem.right.along_depth) {
    for_reading = clamp(build.floor_div(share, rows), kUsualColumns, kMostTileColumns);
    share = build.select(build.less_equal(rows, number(kFewRows)),
                         number(std::max(room / 4, kLeastRoom)), share);
  }
  // With little depth it goes into writing the result, whose rows should be long.
  Value* depth = loops.round_up(build.max(product.depth, number(1)), kLineElements);
  Value* for_writing =
      build.select(build.less_equal(depth, number(tile.most_depth)),
                   clamp(build.floor_div(share, depth), width, kMostTileColumns), number(width));

  // The outer clamps change nothing, but they tell the passes that the loops are short.
  Value* widest = round_down(build.max(for_reading, for_writing), width);
  tile.columns = clamp(balanced(product.columns, widest, width), width, tile.most_columns);
  Value* deepest = round_down(build.floor_div(share, tile.columns), kLineElements);
  deepest = build.min(deepest, number(tile.most_depth));
  tile.depth =
      clamp(balanced(product.depth, deepest, kLineElements), kLineElements, tile.most_depth);
  tile.most_sums =
      std::min(tile.most_rows * tile.most_columns, std::max(room, tile.most_rows * kUsualColumns));
  return tile;
}

}  // namespace lanewise::schedules::cpu
