#include "fusion/gpu/emit_product.h"

#include "fusion/gpu/coalescing.h"
#include "fusion/gpu/lengths.h"
#include "fusion/products.h"
#include "support/limits.h"

namespace lanewise::array::gpu {
namespace {

using ir::Opcode;
using ir::Value;
using ir::Values;

constexpr int kMostSumsOfThread = 16;
constexpr int kDeepest = 32;
/// Up to eight SIMD groups stand in two rows, and each needs a matrix at least.
constexpr int kRowsOfGroups = 2;
constexpr int kNarrowestWithMatrices = 4 * kMatrixSide;

/// The rows or the columns of a tile whose sums one thread or SIMD group holds.
struct Share {
  Value* first = nullptr;
  int step = 1;
  int count = 1;
};

/// One side of the tile that is being worked on.
struct Window {
  Size variable;
  Value* first = nullptr;
  int length = 0;
};

class ProductEmitter {
 public:
  ProductEmitter(const Writer& writer, const Definition& product, const Tile& tile)
      : writer_(writer),
        build_(writer.build),
        product_(product),
        tile_(tile),
        axes_(find_product_axes(writer.program, writer.group, product)),
        type_(product.operands[0]->type),
        scratch_(writer.scratch.at(type_)) {
    if (tile.uses_matrices) {
      share_among_groups();
    } else {
      share_among_threads();
    }
  }

  void run() {
    std::vector<SharedLoop> batches;
    for (const Size& batch : without(product_.variables, {axes_.row, axes_.column})) {
      batches.push_back({batch});
    }
    writer_.share(batches, {}, [&](const Values&) {
      for_each_window(axes_.row, tile_.rows, [&](const Window& rows) {
        for_each_window(axes_.column, tile_.columns,
                        [&](const Window& columns) { emit_tile(rows, columns); });
      });
      return Values{};
    });
  }

 private:
  Value* number(std::int64_t value) const { return build_.integer(value); }
  Value* place(Value* row, int stride, Value* column, int offset = 0) const {
    return build_.add(build_.add(build_.mul(row, number(stride)), column), number(offset));
  }
  Value* position(const Share& share, int at) const {
    return build_.add(share.first, number(at * share.step));
  }

  void share_among_threads() {
    const int across = std::min(kShortestTileSide, writer_.threads);
    const int down = writer_.threads / across;
    columns_ = {writer_.digit({1, across}), across, tile_.columns / across};
    rows_ = {writer_.digit({across, down}), down, tile_.rows / down};
  }

  void share_among_groups() {
    const int groups = writer_.threads / kSimdGroupSize;
    const int down = std::min(groups, kRowsOfGroups);
    const int across = groups / down;
    const auto share = [&](Digit digit, int length) {
      const int step = digit.count * kMatrixSide;
      return Share{build_.mul(writer_.digit(digit), number(kMatrixSide)), step, length / step};
    };
    columns_ = share({kSimdGroupSize, across}, tile_.columns);
    rows_ = share({kSimdGroupSize * across, down}, tile_.rows);
  }

  void for_each_window(const Size& variable, int length,
                       const std::function<void(const Window&)>& visit) const {
    const bool is_one_step = bound_of(writer_.group, variable).value_or(length + 1) <= length;
    writer_.in_steps(variable, length, is_one_step,
                     [&](Value* first) { visit({variable, first, length}); });
  }

  using Visit = std::function<void(Value* row, Value* column, Value* is_inside)>;

  /// Shares a rectangle among the threads, with the variables of its sides bound.
  void for_each_element(const Window& rows, const Window& columns, bool runs_down,
                        const Visit& visit) const {
    const auto enter = [&](const Window& window, Value* offset) {
      Value* index = build_.add(window.first, offset);
      writer_.terms.bind(window.variable, index);
      return writer_.is_inside(index, window.variable, window.length);
    };
    const auto iteration = [&](Value* element, const Values&) {
      Value* run = number(runs_down ? rows.length : columns.length);
      Value* row = build_.floor_div(element, run);
      Value* column = build_.mod(element, run);
      if (runs_down) std::swap(row, column);
      Value* has_row = enter(rows, row);
      Value* is_inside = build_.bit_and(has_row, enter(columns, column));
      writer_.terms.scoped([&] { visit(row, column, is_inside); });
      return Values{};
    };
    build_.for_loop(writer_.thread(), number(rows.length * columns.length), number(writer_.threads),
                    {}, iteration);
  }

  /// Past the edges both operands are zeros, which add nothing.
  void fetch(const Term* operand, const Window& rows, const Window& columns, int offset,
             int stride) const {
    const bool runs_down = coalescing(writer_.group, operand, rows.variable) >
                           coalescing(writer_.group, operand, columns.variable);
    for_each_element(rows, columns, runs_down, [&](Value* row, Value* column, Value* is_inside) {
      const Values element = build_.branch(
          is_inside, [&] { return Values{writer_.terms.value(operand)}; },
          [&] { return Values{build_.zero(ir::Type::of(type_))}; });
      build_.location = product_.location;
      build_.store(scratch_, place(row, stride, column, offset), element[0]);
    });
  }

  ir::Type sum_type() const {
    return tile_.uses_matrices ? ir::Type::matrix(type_) : ir::Type::of(type_);
  }

  Value* read(Value* offset, int stride) const {
    if (!tile_.uses_matrices) return build_.load(scratch_, offset);
    return build_.append(Opcode::MatrixLoad, {scratch_, offset, number(stride)}, {sum_type()})
        ->result();
  }

  void write(Value* offset, int stride, Value* sum) const {
    if (!tile_.uses_matrices) return build_.store(scratch_, offset, sum);
    build_.append(Opcode::MatrixStore, {scratch_, offset, number(stride), sum});
  }

  Value* add_product(Value* sum, Value* left, Value* right) const {
    if (tile_.uses_matrices) return build_.make(Opcode::MatrixMac, sum_type(), {sum, left, right});
    const bool fuses = ir::is_float(type_) && build_.function.math == ir::MathMode::Fast;
    return fuses ? build_.apply(Opcode::MulAdd, {left, right, sum})
                 : build_.add(sum, build_.mul(left, right));
  }

  Values multiply(const Values& initial) const {
    const auto iteration = [&](Value* k, Values sums) {
      Values rights;
      for (int column = 0; column < columns_.count; ++column) {
        const int stride = tile_.right_stride();
        rights.push_back(
            read(place(k, stride, position(columns_, column), tile_.right_offset()), stride));
      }
      auto sum = sums.begin();
      for (int row = 0; row < rows_.count; ++row) {
        const int stride = tile_.left_stride();
        Value* left = read(place(position(rows_, row), stride, k), stride);
        for (Value* right : rights) {
          *sum = add_product(*sum, left, right);
          ++sum;
        }
      }
      return sums;
    };
    Value* step = number(tile_.uses_matrices ? kMatrixSide : 1);
    return build_.for_loop(number(0), number(tile_.depth), step, initial, iteration);
  }

  void emit_tile(const Window& rows, const Window& columns) const {
    const Size& depth = product_.reduced[0];
    const auto iteration = [&](Value* first, const Values& sums) {
      const Window slab{depth, first, tile_.depth};
      fetch(product_.operands[0], rows, slab, 0, tile_.left_stride());
      fetch(product_.operands[1], slab, columns, tile_.right_offset(), tile_.right_stride());
      writer_.barrier();
      Values next = multiply(sums);
      writer_.barrier();
      return next;
    };
    const Values zeros(static_cast<std::size_t>(rows_.count) * columns_.count,
                       build_.zero(sum_type()));
    build_.location = product_.location;
    const Values sums = build_.for_loop(number(0), writer_.terms.size(extent_of(depth)),
                                        number(tile_.depth), zeros, iteration);
    finish(rows, columns, sums);
  }

  /// By way of scratch, so that the epilogue stands once in the code and its accesses coalesce.
  void finish(const Window& rows, const Window& columns, const Values& sums) const {
    for (int at = 0; at < std::ssize(sums); ++at) {
      Value* row = position(rows_, at / columns_.count);
      Value* column = position(columns_, at % columns_.count);
      write(place(row, tile_.columns, column), tile_.columns, sums[at]);
    }
    writer_.barrier();
    const bool runs_down = coalescing(writer_.group, product_, rows.variable) >
                           coalescing(writer_.group, product_, columns.variable);
    for_each_element(rows, columns, runs_down, [&](Value* row, Value* column, Value* is_inside) {
      build_.when(is_inside, [&] {
        writer_.terms.store(product_, build_.load(scratch_, place(row, tile_.columns, column)));
      });
    });
    writer_.barrier();
  }

  const Writer& writer_;
  ir::Builder& build_;
  const Definition& product_;
  const Tile& tile_;
  ProductAxes axes_;
  ir::Scalar type_;
  Value* scratch_;
  Share rows_;
  Share columns_;
};

}  // namespace

Tile choose_tile(const Program& program, const Group& group, const Definition& product, int threads,
                 std::int64_t bytes, bool has_matrices) {
  const ir::Scalar type = product.operands[0]->type;
  const std::int64_t room = bytes / ir::byte_size(type);
  const auto length = [&](const Size& variable, int least, int most) {
    return static_cast<int>(std::clamp<std::int64_t>(length_of(group, variable), least, most));
  };
  const ProductAxes axes = find_product_axes(program, group, product);
  const bool uses_matrices =
      has_matrices && type == ir::Scalar::Float32 && threads >= kSimdGroupSize;
  const int narrowest = uses_matrices ? kNarrowestWithMatrices : kShortestTileSide;
  Tile tile{.rows = length(axes.row, kShortestTileSide, kLongestTileSide),
            .columns = length(axes.column, narrowest, kLongestTileSide),
            .depth = length(product.reduced[0], kMatrixSide, kDeepest),
            .uses_matrices = uses_matrices};
  const std::int64_t most_sums = std::min<std::int64_t>(room, kMostSumsOfThread * threads);
  while (tile.rows * tile.columns > most_sums) {
    if (tile.rows > kShortestTileSide && (tile.rows >= tile.columns || tile.columns == narrowest)) {
      tile.rows /= 2;
    } else if (tile.columns > narrowest) {
      tile.columns /= 2;
    } else {
      break;
    }
  }
  while (tile.depth > kMatrixSide && tile.operand_elements() > room) tile.depth /= 2;
  return tile;
}

void emit_product(const Writer& writer, const Definition& product, const Tile& tile) {
  ProductEmitter(writer, product, tile).run();
}

}  // namespace lanewise::array::gpu
