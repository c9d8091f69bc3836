// A block of the right operand is packed into panels that stay in the second-level cache. A strip
// of the left one stays in the first, and meets each panel in a block of registers.
#include "array/matmul/forms.h"
#include "array/matmul/loops.h"

namespace lanewise::array {
namespace {

using namespace ir;

constexpr std::int64_t kTileRows = 512;
constexpr std::int64_t kTileColumns = 256;
/// The side of the squares in which an operand is transposed.
constexpr std::int64_t kSquare = 16;

struct Blocking {
  std::int64_t lanes;
  std::int64_t vectors;  ///< Across a panel.
  std::int64_t strip_rows;
  std::int64_t depth;
  MatmulTile tile;

  std::int64_t panel_columns() const { return lanes * vectors; }
};

Blocking choose_blocking(const MatmulShape& shape, const Machine& machine) {
  const int bytes = std::max(byte_size(shape.dtype), 4);
  Blocking blocking{};
  blocking.lanes = std::max(machine.vector_bytes / bytes, 4);
  const std::int64_t registers =
      machine.vector_registers * machine.vector_bytes / (blocking.lanes * bytes);
  // A quarter of the registers is left for the operands.
  blocking.vectors =
      fitted(shape.columns, blocking.lanes, blocking.lanes * registers / 8) / blocking.lanes;
  blocking.strip_rows =
      fitted(shape.rows, 1, std::min<std::int64_t>(registers * 3 / 4 / blocking.vectors, 12));
  blocking.tile = {fitted(shape.rows, 1, kTileRows),
                   fitted(shape.columns, blocking.panel_columns(), kTileColumns)};
  const std::int64_t most_depth = machine.second_cache_bytes / 2 / (kTileColumns * bytes);
  blocking.depth = fitted(shape.depth, kSquare, std::max(most_depth, kSquare));
  return blocking;
}

class PackedProduct {
 public:
  PackedProduct(Builder& build, const Matmul& product, const Machine& machine)
      : build_(build),
        loops_(build),
        product_(product),
        dtype_(product.shape.dtype),
        blocking_(choose_blocking(product.shape, machine)) {
    const bool one_depth_block = product.shape.depth.value_or(INT64_MAX) <= blocking_.depth;
    sums_stride_ = one_depth_block ? 0 : blocking_.tile.columns;
    const std::int64_t sum_rows =
        round_up(one_depth_block ? 1 : blocking_.tile.rows, blocking_.strip_rows);
    sums_ = product.scratch(dtype_, sum_rows * blocking_.tile.columns);
    panels_ = product.scratch(dtype_, blocking_.depth * blocking_.tile.columns);
    strip_ = product.scratch(dtype_, blocking_.depth * blocking_.strip_rows);
  }

  void emit() {
    const MatmulShape& shape = product_.shape;
    loops_.in_blocks(
        product_.columns, shape.columns, blocking_.tile.columns, [&](Value* first, Value* count) {
          columns_ = {first, count};
          loops_.in_blocks(
              product_.rows, shape.rows, blocking_.tile.rows, [&](Value* top, Value* height) {
                rows_ = {top, height};
                loops_.in_blocks(product_.depth, shape.depth, blocking_.depth,
                                 [&](Value* near, Value* length) {
                                   depth_ = {near, length};
                                   pack_panels();
                                   loops_.in_order(
                                       rows_.count, [&](Value* row) { multiply_strip(row); },
                                       blocking_.strip_rows);
                                 });
              });
        });
  }

 private:
  struct Stretch {
    Value* first = nullptr;
    Value* count = nullptr;
  };

  Value* number(std::int64_t value) { return build_.integer(value); }
  Value* left(Value* row, Value* k) {
    return product_.left(build_.add(rows_.first, row), build_.add(depth_.first, k));
  }
  Value* right(Value* k, Value* column) {
    return product_.right(build_.add(depth_.first, k), build_.add(columns_.first, column));
  }

  Value* panel_place(Value* panel_column, Value* k, Value* offset) {
    return loops_.at(panel_column, blocking_.depth,
                     loops_.at(k, blocking_.panel_columns(), offset));
  }

  void pack_panels() {
    const std::int64_t width = blocking_.panel_columns();
    if (product_.shape.right.along_depth && width % kSquare == 0) return pack_panels_transposed();
    const bool whole_panels = columns_.count->is_constant && columns_.count->bits % width == 0;
    loops_.in_order(depth_.count, [&](Value* k) {
      const auto pack_row = [&](Value* panel) {
        loops_.side_by_side(number(width), [&](Value* offset) {
          Value* column = build_.add(panel, offset);
          Value* exists = whole_panels ? build_.boolean(true) : build_.less(column, columns_.count);
          build_.store(panels_, panel_place(panel, k, offset),
                       loops_.or_zero(exists, dtype_, [&] { return right(k, column); }));
        });
      };
      loops_.in_order(columns_.count, pack_row, width);
    });
  }

  void pack_panels_transposed() {
    Value* square = product_.scratch(dtype_, kSquare * kSquare);
    Value* halfway = product_.scratch(dtype_, kSquare * kSquare);
    const auto pack_panel = [&](Value* panel) {
      const auto pack_columns = [&](Value* offset) {
        const auto pack_square = [&](Value* near) {
          read_square(square, near, build_.add(panel, offset));
          transpose_square(square, halfway, panel_place(panel, near, offset));
        };
        loops_.in_order(depth_.count, pack_square, kSquare);
      };
      loops_.in_order(number(blocking_.panel_columns()), pack_columns, kSquare);
    };
    loops_.in_order(columns_.count, pack_panel, blocking_.panel_columns());
  }

  void read_square(Value* square, Value* near, Value* first_column) {
    const bool whole_squares = depth_.count->is_constant && depth_.count->bits % kSquare == 0;
    loops_.in_order(number(kSquare), [&](Value* line) {
      Value* column = loops_.clamped(first_column, line, columns_.count);
      loops_.side_by_side(number(kSquare), [&](Value* offset) {
        Value* k = build_.add(near, offset);
        Value* exists = whole_squares ? build_.boolean(true) : build_.less(k, depth_.count);
        build_.store(square, loops_.at(line, kSquare, offset),
                     loops_.or_zero(exists, dtype_, [&] { return right(k, column); }));
      });
    });
  }

  /// Twice takes every fourth element, which vectors do with a few shuffles; every sixteenth would
  /// need a gather.
  void transpose_square(Value* square, Value* halfway, Value* destination) {
    constexpr std::int64_t kQuarter = kSquare * kSquare / 4;
    const auto take_fourths = [&](Value* from, Value* first) {
      Values fourths;
      for (int phase = 0; phase < 4; ++phase)
        fourths.push_back(build_.load(from, build_.add(first, number(phase))));
      return fourths;
    };
    loops_.side_by_side(number(kQuarter), [&](Value* index) {
      const Values fourths = take_fourths(square, build_.mul(index, number(4)));
      for (int phase = 0; phase < 4; ++phase)
        build_.store(halfway, loops_.at(number(phase), kQuarter, index), fourths[phase]);
    });
    loops_.in_order(number(4), [&](Value* low) {
      loops_.side_by_side(number(kSquare), [&](Value* column) {
        const Values fourths =
            take_fourths(halfway, loops_.at(low, kQuarter, build_.mul(column, number(4))));
        for (int high = 0; high < 4; ++high) {
          Value* k = loops_.at(number(high), 4, low);
          build_.store(panels_,
                       loops_.at(k, blocking_.panel_columns(), build_.add(destination, column)),
                       fourths[high]);
        }
      });
    });
  }

  void multiply_strip(Value* top) {
    loops_.in_order(number(blocking_.strip_rows), [&](Value* line) {
      Value* row = loops_.clamped(top, line, rows_.count);
      loops_.side_by_side(depth_.count, [&](Value* k) {
        build_.store(strip_, loops_.at(line, blocking_.depth, k), left(row, k));
      });
    });
    Value* strip_sums = build_.mul(top, number(sums_stride_));
    loops_.in_order(
        columns_.count, [&](Value* panel) { multiply_panel(panel, build_.add(strip_sums, panel)); },
        blocking_.panel_columns());

    build_.when(build_.equal(build_.add(depth_.first, depth_.count), product_.depth), [&] {
      loops_.in_order(
          build_.min(build_.sub(rows_.count, top), number(blocking_.strip_rows)), [&](Value* line) {
            Value* row = build_.add(build_.add(rows_.first, top), line);
            loops_.side_by_side(columns_.count, [&](Value* column) {
              Value* sum = build_.load(
                  sums_, loops_.at(line, blocking_.tile.columns, build_.add(strip_sums, column)));
              product_.consume(row, build_.add(columns_.first, column), sum);
            });
          });
    });
  }

  /// Written for one lane: the loop round it is the one that becomes a vector.
  void multiply_panel(Value* panel, Value* first_sum) {
    const std::int64_t vectors = blocking_.vectors;
    loops_.side_by_side(number(blocking_.lanes), [&](Value* lane) {
      const auto step = [&](Value* k, Values sums) {
        Values across;
        for (std::int64_t vector = 0; vector < vectors; ++vector) {
          across.push_back(build_.load(
              panels_, panel_place(panel, k, loops_.at(number(vector), blocking_.lanes, lane))));
        }
        for (std::int64_t line = 0; line < blocking_.strip_rows; ++line) {
          Value* factor = build_.load(strip_, loops_.at(number(line), blocking_.depth, k));
          for (std::int64_t vector = 0; vector < vectors; ++vector) {
            Value*& sum = sums[line * vectors + vector];
            sum = build_.add(sum, build_.mul(factor, across[vector]));
          }
        }
        return sums;
      };
      const Values zeros(blocking_.strip_rows * vectors, build_.zero(Type::of(dtype_)));
      const Values sums = build_.for_loop(number(0), depth_.count, number(1), zeros, step);
      Values places;
      for (std::int64_t at = 0; at < std::ssize(sums); ++at) {
        const std::int64_t offset =
            at / vectors * blocking_.tile.columns + at % vectors * blocking_.lanes;
        places.push_back(build_.add(build_.add(first_sum, lane), number(offset)));
      }
      loops_.accumulate(sums_, places, sums, depth_.first);
    });
  }

  Builder& build_;
  Loops loops_;
  const Matmul& product_;
  Scalar dtype_;
  Blocking blocking_;
  std::int64_t
      sums_stride_;  ///< Zero if a strip is finished at once, so that all strips share one place.
  Value* sums_;
  Value* panels_;
  Value* strip_;
  Stretch rows_;
  Stretch columns_;
  Stretch depth_;
};

}  // namespace

MatmulTile packed_tile(const MatmulShape& shape, const Machine& machine) {
  return choose_blocking(shape, machine).tile;
}

void emit_packed_product(Builder& build, const Matmul& product, const Machine& machine) {
  PackedProduct(build, product, machine).emit();
}

}  // namespace lanewise::array
