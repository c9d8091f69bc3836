#include "schedules/cpu/panels.h"

namespace lanewise::schedules::cpu {
namespace {

using namespace ir;

/// The depth of each column that is read before it is transposed: a long run, of which a vector of
/// columns still fits in the first-level cache.
constexpr std::int64_t kRunLength = 256;
/// The vectoriser transposes the loads of this many neighbours in registers.
constexpr std::int64_t kNeighbours = 4;

/// Memory comes faster when several runs of it are read at once. A costly operand does not wait for
/// memory, and each copy of its code would take time to compile.
std::int64_t count_streams(const MatmulOperand& operand) {
  return operand.cost <= 2 ? 8 : 1;
}

}  // namespace

Panels::Panels(Builder& build, const Matmul& product, RegisterTile registers,
               const CacheTile& cache)
    : Loops(build),
      product_(product),
      registers_(registers),
      most_depth_(cache.most_depth),
      stride_(build.add(cache.depth, build.integer(1))),
      panels_(product.scratch(product.problem.operand_dtype(),
                              cache.most_packed + cache.most_columns)) {}

Value* Panels::place(Value* panel, Value* k, Value* offset) {
  return build_.add(build_.mul(panel, stride_), at(k, registers_.columns(), offset));
}

Value* Panels::load(Value* panel, Value* k, Value* offset) {
  return build_.load(panels_, place(panel, k, offset));
}

void Panels::pack(Slice depth, Slice columns) {
  if (product_.problem.right.along_depth) return pack_columns(depth, columns);
  pack_rows(depth, columns);
}

void Panels::pack_rows(Slice depth, Slice columns) {
  const std::int64_t width = registers_.columns();
  Value* whole = build_.mul(build_.floor_div(columns.count, number(width)), number(width));
  const auto pack_piece = [&](Value* near, std::int64_t lines, Value* panel, bool is_whole) {
    side_by_side(number(width), [&](Value* offset) {
      Value* column = build_.add(panel, offset);
      Value* exists = is_whole ? build_.boolean(true) : build_.less(column, columns.count);
      for (std::int64_t line = 0; line < lines; ++line) {
        Value* k = clamped(near, number(line), depth.count);
        Value* element = or_zero(exists, product_.problem.operand_dtype(), [&] {
          return product_.right(build_.add(depth.first, k), build_.add(columns.first, column));
        });
        build_.store(panels_, place(panel, build_.add(near, number(line)), offset), element);
      }
    });
  };
  const std::int64_t streams = count_streams(product_.problem.right);
  const auto pack_band = [&](Value* near) {
    in_order(whole, [&](Value* panel) { pack_piece(near, streams, panel, true); }, width);
  };
  in_order(depth.count, pack_band, streams);
  build_.when(build_.less(whole, columns.count),
              [&] { in_order(depth.count, [&](Value* k) { pack_piece(k, 1, whole, false); }); });
}

/// Columns are computed along the depth, as they lie, and then transposed.
void Panels::pack_columns(Slice depth, Slice columns) {
  const std::int64_t lanes = registers_.lanes;
  const std::int64_t run = std::min(most_depth_, kRunLength);
  const std::int64_t stride = run + kLineElements;
  Value* runs = product_.scratch(product_.problem.operand_dtype(), lanes * stride);

  const auto read_runs = [&](Value* first_column, Value* near, Value* length) {
    const std::int64_t streams = std::min(count_streams(product_.problem.right), lanes);
    const auto read_band = [&](Value* first_line) {
      side_by_side(round_up(length, kLineElements), [&](Value* k) {
        for (std::int64_t offset = 0; offset < streams; ++offset) {
          Value* line = build_.add(first_line, number(offset));
          Value* column = build_.add(columns.first, clamped(first_column, line, columns.count));
          Value* element = or_zero(build_.less(k, length), product_.problem.operand_dtype(), [&] {
            return product_.right(build_.add(build_.add(depth.first, near), k), column);
          });
          build_.store(runs, at(line, stride, k), element);
        }
      });
    };
    in_order(number(lanes), read_band, streams);
  };
  const auto transpose_runs = [&](Value* first_column, Value* near, Value* length) {
    Value* offset = build_.mod(first_column, number(registers_.columns()));
    Value* corner = place(build_.sub(first_column, offset), near, offset);
    const auto transpose = [&](Value* k) {
      side_by_side(number(lanes), [&](Value* line) {
        for (std::int64_t step = 0; step < kNeighbours; ++step) {
          Value* from = build_.add(at(line, stride, k), number(step));
          Value* to = build_.add(at(k, registers_.columns(), build_.add(corner, line)),
                                 number(step * registers_.columns()));
          build_.store(panels_, to, build_.load(runs, from));
        }
      });
    };
    in_order(length, transpose, kNeighbours);
  };
  const auto pack_vector = [&](Value* first_column) {
    in_tiles(depth.count, most_depth_, run, [&](Value* near, Value* length) {
      read_runs(first_column, near, length);
      transpose_runs(first_column, near, length);
    });
  };
  in_order(columns.count, pack_vector, lanes);
}

}  // namespace lanewise::schedules::cpu
