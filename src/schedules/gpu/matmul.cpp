#include "schedules/gpu/matmul.h"

#include "schedules/loops.h"
#include "support/limits.h"

namespace lanewise::schedules::gpu {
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

/// The part of one side that the current tile covers.
struct Extent {
  const GpuMatmul::Side& side;
  Value* first = nullptr;
  int length = 0;
};

class ProductEmitter : Loops {
 public:
  ProductEmitter(const Threads& threads, const GpuMatmul& product)
      : Loops(threads.build),
        threads_(threads),
        product_(product),
        tile_(product.tile),
        scratch_(product.scratch),
        type_(scratch_->type.scalar),
        location_(build_.location) {
    if (tile_.uses_matrices) {
      share_among_groups();
    } else {
      share_among_threads();
    }
  }

  void run() {
    product_.for_each_batch([&] {
      for_each_extent(product_.rows, tile_.rows, [&](const Extent& rows) {
        for_each_extent(product_.columns, tile_.columns,
                        [&](const Extent& columns) { emit_tile(rows, columns); });
      });
    });
  }

 private:
  Value* place(Value* row, int stride, Value* column, int offset = 0) {
    return build_.add(at(row, stride, column), number(offset));
  }
  Value* position(const Share& share, int nth) {
    return build_.add(share.first, number(nth * share.step));
  }

  Value* index(const Extent& extent, Value* offset) { return build_.add(extent.first, offset); }

  void share_among_threads() {
    const int across = std::min(kShortestTileSide, threads_.threads);
    const int down = threads_.threads / across;
    columns_ = {threads_.digit({1, across}), across, tile_.columns / across};
    rows_ = {threads_.digit({across, down}), down, tile_.rows / down};
  }

  void share_among_groups() {
    const int groups = threads_.threads / kSimdGroupSize;
    const int down = std::min(groups, kRowsOfGroups);
    const int across = groups / down;
    const auto share = [&](Digit digit, int length) {
      const int step = digit.count * kMatrixSide;
      return Share{build_.mul(threads_.digit(digit), number(kMatrixSide)), step, length / step};
    };
    columns_ = share({kSimdGroupSize, across}, tile_.columns);
    rows_ = share({kSimdGroupSize * across, down}, tile_.rows);
  }

  void for_each_extent(const GpuMatmul::Side& side, int length,
                       const std::function<void(const Extent&)>& visit) {
    if (side.is_one_tile) return visit({side, number(0), length});
    in_order(side.length(), [&](Value* first) { visit({side, first, length}); }, length);
  }

  /// `row` and `column` count within the rectangle.
  using Visit = std::function<void(Value* row, Value* column, Value* is_inside)>;

  /// Shares a rectangle among the threads.
  void for_each_element(const Extent& rows, const Extent& columns, bool runs_down,
                        const Visit& visit) {
    const auto iteration = [&](Value* element) {
      Value* run = number(runs_down ? rows.length : columns.length);
      Value* row = build_.floor_div(element, run);
      Value* column = build_.mod(element, run);
      if (runs_down) std::swap(row, column);
      Value* has_row = rows.side.contains(index(rows, row));
      visit(row, column, build_.bit_and(has_row, columns.side.contains(index(columns, column))));
    };
    build_.for_each(threads_.thread(), number(rows.length * columns.length),
                    number(threads_.threads), iteration);
  }

  /// Past the edges both operands are zeros, which add nothing.
  void fetch(const std::function<Value*(Value*, Value*)>& operand, bool runs_down,
             const Extent& rows, const Extent& columns, int offset, int stride) {
    for_each_element(rows, columns, runs_down, [&](Value* row, Value* column, Value* is_inside) {
      Value* element = or_zero(is_inside, type_,
                               [&] { return operand(index(rows, row), index(columns, column)); });
      build_.location = location_;
      build_.store(scratch_, place(row, stride, column, offset), element);
    });
  }

  ir::Type sum_type() {
    return tile_.uses_matrices ? ir::Type::matrix(type_) : ir::Type::of(type_);
  }

  Value* read(Value* offset, int stride) {
    if (!tile_.uses_matrices) return build_.load(scratch_, offset);
    return build_.append(Opcode::MatrixLoad, {scratch_, offset, number(stride)}, {sum_type()})
        ->result();
  }

  void write(Value* offset, int stride, Value* sum) {
    if (!tile_.uses_matrices) return build_.store(scratch_, offset, sum);
    build_.append(Opcode::MatrixStore, {scratch_, offset, number(stride), sum});
  }

  Value* add_product(Value* sum, Value* left, Value* right) {
    if (tile_.uses_matrices) return build_.make(Opcode::MatrixMac, sum_type(), {sum, left, right});
    return build_.add_product(sum, left, right);
  }

  Values multiply(const Values& initial) {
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

  void emit_tile(const Extent& rows, const Extent& columns) {
    const auto iteration = [&](Value* first, const Values& sums) {
      const Extent slab{product_.depth, first, tile_.depth};
      fetch(product_.elements.left, product_.left_runs_down, rows, slab, 0, tile_.left_stride());
      fetch(product_.elements.right, product_.right_runs_down, slab, columns, tile_.right_offset(),
            tile_.right_stride());
      threads_.barrier();
      Values next = multiply(sums);
      threads_.barrier();
      return next;
    };
    const Values zeros(static_cast<std::size_t>(rows_.count) * columns_.count,
                       build_.zero(sum_type()));
    build_.location = location_;
    const Values sums =
        build_.for_loop(number(0), product_.depth.length(), number(tile_.depth), zeros, iteration);
    finish(rows, columns, sums);
  }

  /// By way of scratch, so that the epilogue stands once in the code and its accesses coalesce.
  void finish(const Extent& rows, const Extent& columns, const Values& sums) {
    for (int nth = 0; nth < std::ssize(sums); ++nth) {
      Value* row = position(rows_, nth / columns_.count);
      Value* column = position(columns_, nth % columns_.count);
      write(place(row, tile_.columns, column), tile_.columns, sums[nth]);
    }
    threads_.barrier();
    const auto consume = [&](Value* row, Value* column, Value* is_inside) {
      build_.when(is_inside, [&] {
        Value* sum = build_.load(scratch_, place(row, tile_.columns, column));
        product_.elements.consume(index(rows, row), index(columns, column), sum);
      });
    };
    for_each_element(rows, columns, product_.result_runs_down, consume);
    threads_.barrier();
  }

  const Threads& threads_;

  const GpuMatmul& product_;
  const SharedTile& tile_;
  Value* scratch_;
  ir::Scalar type_;
  ir::Location location_;
  Share rows_;
  Share columns_;
};

}  // namespace

SharedTile choose_shared_tile(const MatmulProblem& problem, int threads, std::int64_t bytes,
                              bool has_matrices) {
  const std::int64_t room = bytes / ir::byte_size(problem.dtype);
  const auto length = [](std::optional<std::int64_t> size, int least, int most) {
    return static_cast<int>(std::clamp<std::int64_t>(size.value_or(most), least, most));
  };
  const bool uses_matrices =
      has_matrices && problem.dtype == ir::Scalar::Float32 && threads >= kSimdGroupSize;
  const int narrowest = uses_matrices ? kNarrowestWithMatrices : kShortestTileSide;
  SharedTile tile{.rows = length(problem.rows, kShortestTileSide, kLongestTileSide),
                  .columns = length(problem.columns, narrowest, kLongestTileSide),
                  .depth = length(problem.depth, kMatrixSide, kDeepest),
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

void emit_gpu_matmul(const Threads& threads, const GpuMatmul& product) {
  ProductEmitter(threads, product).run();
}

}  // namespace lanewise::schedules::gpu
