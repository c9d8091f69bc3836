// Products in which one operand is used too few times to be worth packing.
#include "schedules/cpu/matmul.h"
#include "schedules/loops.h"

namespace lanewise::schedules::cpu {
namespace {

using namespace ir;

/// Several lines of this many elements fit in the first-level cache.
constexpr std::int64_t kDotDepth = 1024;
/// With one row or column nothing is used twice, and longer runs read memory faster.
constexpr std::int64_t kVectorDepth = 8192;
/// With one tile of rows or columns, those alone are used again, from the second-level cache.
constexpr std::int64_t kPassingDepth = 4096;
constexpr std::int64_t kWeightedColumns = 2048;
constexpr std::int64_t kWeightedDepth = 8;

using Element = std::function<Value*(Value* line, Value* k)>;

class DotProducts : Loops {
 public:
  DotProducts(Builder& build, const Matmul& product, MatmulTile registers, MatmulTile tile)
      : Loops(build), product_(product), registers_(registers) {
    const MatmulProblem& problem = product.problem;
    tile_ = {fitted(problem.rows, registers.rows, tile.rows),
             fitted(problem.columns, registers.columns, tile.columns)};
    const bool passes_once = tile_.rows == registers.rows || tile_.columns == registers.columns;
    const bool is_vector = registers.rows == 1 || registers.columns == 1;
    tile_depth_ = fitted(problem.depth, 16,
                         is_vector     ? kVectorDepth
                         : passes_once ? kPassingDepth
                                       : kDotDepth);
    sums_ = product.scratch(problem.dtype, tile_.rows * tile_.columns);
  }

  void emit() {
    const MatmulProblem& problem = product_.problem;
    in_tiles(product_.rows, problem.rows, tile_.rows, [&](Value* top, Value* height) {
      const auto tile = [&](Value* first, Value* width) { emit_tile(top, height, first, width); };
      in_tiles(product_.columns, problem.columns, tile_.columns, tile);
    });
  }

 private:
  void emit_tile(Value* top, Value* height, Value* first, Value* width) {
    const MatmulProblem& problem = product_.problem;
    in_tiles(product_.depth, problem.depth, tile_depth_, [&](Value* near, Value* length) {
      Element left = [&](Value* row, Value* k) {
        return product_.left(build_.add(top, row), build_.add(near, k));
      };
      Element right = [&](Value* column, Value* k) {
        return product_.right(build_.add(near, k), build_.add(first, column));
      };
      right =
          stage(right, problem.right, width, tile_.columns, length, tile_.rows > registers_.rows);
      left =
          stage(left, problem.left, height, tile_.rows, length, tile_.columns > registers_.columns);
      add_products(left, height, right, width, near, length);
    });
    in_order(height, [&](Value* row) {
      side_by_side(width, [&](Value* column) {
        Value* sum = build_.load(sums_, at(row, tile_.columns, column));
        product_.consume(build_.add(top, row), build_.add(first, column), sum);
      });
    });
  }

  /// Copies an operand that lies the wrong way, or that is costly and will be read again.
  Element stage(const Element& element, const MatmulOperand& operand, Value* lines,
                std::int64_t most_lines, Value* length, bool is_reused) {
    if (operand.along_depth && (operand.cost <= 2 || !is_reused)) return element;
    const std::int64_t stride = tile_depth_ + kLineElements;
    Value* copy = product_.scratch(product_.problem.dtype, most_lines * stride);
    in_order(lines, [&](Value* line) {
      side_by_side(length,
                   [&](Value* k) { build_.store(copy, at(line, stride, k), element(line, k)); });
    });
    return [this, copy, stride](Value* line, Value* k) {
      return build_.load(copy, at(line, stride, k));
    };
  }

  void add_products(const Element& left, Value* height, const Element& right, Value* width,
                    Value* near, Value* length) {
    const auto add_tile = [&](Value* row, Value* column) {
      const auto step = [&](Value* k, Values sums) {
        // The shorter side stays in registers while the other passes through one.
        const bool holds_rows = registers_.rows < registers_.columns;
        const auto read = [&](bool is_row, std::int64_t line) {
          Value* offset = build_.integer(line);
          return is_row ? left(clamped(row, offset, height), k)
                        : right(clamped(column, offset, width), k);
        };
        Values held(std::min(registers_.rows, registers_.columns));
        for (std::int64_t line = 0; line < std::ssize(held); ++line) {
          held[line] = read(holds_rows, line);
        }
        for (std::int64_t other = 0; other < std::max(registers_.rows, registers_.columns);
             ++other) {
          Value* passing = read(!holds_rows, other);
          for (std::int64_t line = 0; line < std::ssize(held); ++line) {
            Value*& sum =
                sums[holds_rows ? other * registers_.rows + line : line * registers_.rows + other];
            sum = build_.add_product(sum, held[line], passing);
          }
        }
        return sums;
      };
      const Values zeros(registers_.rows * registers_.columns,
                         build_.zero(Type::of(product_.problem.dtype)));
      const Values sums =
          build_.for_loop(build_.integer(0), length, build_.integer(1), zeros, step);
      Values places;
      for (std::int64_t index = 0; index < std::ssize(sums); ++index) {
        const std::int64_t offset =
            index % registers_.rows * tile_.columns + index / registers_.rows;
        places.push_back(build_.add(at(row, tile_.columns, column), build_.integer(offset)));
      }
      accumulate(sums_, places, sums, near);
    };
    const auto add_column_tile = [&](Value* column) {
      in_order(height, [&](Value* row) { add_tile(row, column); }, registers_.rows);
    };
    in_order(width, add_column_tile, registers_.columns);
  }

  const Matmul& product_;
  MatmulTile registers_;
  MatmulTile tile_;
  std::int64_t tile_depth_;
  Value* sums_;
};

}  // namespace

void emit_dot_products(Builder& build, const Matmul& product, MatmulTile registers,
                       MatmulTile tile) {
  DotProducts(build, product, registers, tile).emit();
}

void emit_weighted_rows(Builder& build, const Matmul& product, std::int64_t most_rows) {
  Loops loops(build);
  const Scalar dtype = product.problem.dtype;
  const std::int64_t stride = fitted(product.problem.columns, 16, kWeightedColumns);
  Value* sums = product.scratch(dtype, most_rows * stride);
  loops.in_tiles(product.columns, product.problem.columns, stride, [&](Value* first, Value* width) {
    const auto for_each_sum =
        [&](const std::function<void(Value * row, Value * column, Value * place)>& body) {
          loops.in_order(product.rows, [&](Value* row) {
            loops.side_by_side(width, [&](Value* column) {
              body(row, build.add(first, column), loops.at(row, stride, column));
            });
          });
        };
    const auto add_terms = [&](Value* from, Value* to, std::int64_t count) {
      build.for_each(from, to, build.integer(count), [&](Value* near) {
        for_each_sum([&](Value* row, Value* column, Value* place) {
          Value* before = build.load(sums, place);
          Value* terms = before;
          for (std::int64_t offset = 0; offset < count; ++offset) {
            Value* k = build.add(near, build.integer(offset));
            Value* left = product.left(row, k);
            Value* right = product.right(k, column);
            terms = offset == 0 && count > 1 ? build.mul(left, right)
                                             : build.add_product(terms, left, right);
          }
          build.store(sums, place, count > 1 ? build.add(before, terms) : terms);
        });
      });
    };
    for_each_sum([&](Value*, Value*, Value* place) {
      build.store(sums, place, build.zero(Type::of(dtype)));
    });
    Value* whole = build.bit_and(product.depth, build.integer(-kWeightedDepth));
    add_terms(build.integer(0), whole, kWeightedDepth);
    add_terms(whole, product.depth, 1);
    for_each_sum([&](Value* row, Value* column, Value* place) {
      product.consume(row, column, build.load(sums, place));
    });
  });
}

}  // namespace lanewise::schedules::cpu
