// A tile of the right operand is packed into panels that stay in the second-level cache. A strip
// of the left one meets each panel in a register tile.
#include "ir/constant.h"
#include "schedules/cpu/matmul.h"
#include "schedules/cpu/panels.h"
#include "schedules/cpu/strips.h"

namespace lanewise::schedules::cpu {
namespace {

using namespace ir;

/// A longer sum in one register would lose more to rounding than it gains in speed.
constexpr std::int64_t kLongestSum = 1024;

class PackedProduct : Loops {
 public:
  PackedProduct(Builder& build, const Matmul& product, const Machine& machine)
      : Loops(build),
        product_(product),
        registers_(choose_register_tile(product.problem, machine)),
        cache_(choose_cache_tile(build, product, registers_, machine)),
        panels_(build, product, registers_, cache_),
        strips_(build, product, registers_, cache_),
        sums_stride_(build.add(cache_.columns, number(kLineElements))),
        is_one_tile_(build.less_equal(product.depth, cache_.depth)) {
    const std::int64_t one_strip = registers_.rows * (cache_.most_columns + kLineElements);
    const std::int64_t all_strips = cache_.most_sums + cache_.most_rows * kLineElements;
    sums_ = product.scratch(product.problem.dtype,
                            one_strip + (is_true(is_one_tile_) ? 0 : all_strips));
  }

  void emit() {
    const auto multiply_tile = [&](Value* near, Value* length) {
      depth_ = {near, length};
      panels_.pack(depth_, columns_);
      strips_.for_each(rows_, depth_,
                       [&](Value* top, const Strips::Element& left) { multiply_strip(top, left); });
    };
    in_tiles(product_.columns, cache_.columns, [&](Value* first, Value* count) {
      columns_ = {first, count};
      in_tiles(product_.rows, product_.problem.rows, cache_.most_rows,
               [&](Value* top, Value* height) {
                 rows_ = {top, height};
                 in_tiles(product_.depth, cache_.depth, multiply_tile);
               });
    });
  }

 private:
  void multiply_strip(Value* top, const Strips::Element& left) {
    // If a strip is finished at once, all strips share one place.
    Value* first_sum = build_.select(is_one_tile_, number(0), build_.mul(top, sums_stride_));
    const auto multiply = [&](Value* panel, std::int64_t vectors) {
      in_tiles(depth_.count, cache_.most_depth, kLongestSum, [&](Value* near, Value* length) {
        multiply_panel(left, panel, vectors, {near, length}, build_.add(first_sum, panel));
      });
    };
    // The last panel takes only the vectors that it needs.
    Value* padded = round_up(columns_.count, registers_.lanes);
    Value* rest = build_.mod(padded, number(registers_.columns()));
    Value* whole = build_.sub(padded, rest);
    in_order(
        whole, [&](Value* panel) { multiply(panel, registers_.vectors); }, registers_.columns());
    for (std::int64_t vectors = 1; vectors < registers_.vectors; ++vectors) {
      build_.when(build_.equal(rest, number(vectors * registers_.lanes)),
                  [&] { multiply(whole, vectors); });
    }
    build_.when(build_.equal(build_.add(depth_.first, depth_.count), product_.depth),
                [&] { consume_strip(top, first_sum); });
  }

  /// Written for one lane: the loop round it is the one that becomes a vector.
  void multiply_panel(const Strips::Element& left, Value* panel, std::int64_t vectors, Slice steps,
                      Value* first_sum) {
    side_by_side(number(registers_.lanes), [&](Value* lane) {
      const auto offset = [&](std::int64_t vector) {
        return at(number(vector), registers_.lanes, lane);
      };
      const auto step = [&](Value* position, const Values& sums) {
        Value* k = build_.add(steps.first, position);
        return add_outer_product(
            build_, product_.problem, {registers_.lanes, vectors, registers_.rows}, sums,
            [&](std::int64_t line) { return left(line, k); },
            [&](std::int64_t vector) { return panels_.load(panel, k, offset(vector)); });
      };
      const Values zeros(registers_.rows * vectors, build_.zero(Type::of(product_.problem.dtype)));
      const Values sums = build_.for_loop(number(0), steps.count, number(1), zeros, step);
      Values places;
      for (std::int64_t index = 0; index < std::ssize(sums); ++index) {
        Value* row_start = build_.add(first_sum, build_.mul(number(index / vectors), sums_stride_));
        places.push_back(build_.add(row_start, offset(index % vectors)));
      }
      accumulate(sums_, places, sums, build_.add(depth_.first, steps.first));
    });
  }

  void consume_strip(Value* top, Value* first_sum) {
    Value* lines = build_.min(build_.sub(rows_.count, top), number(registers_.rows));
    in_order(lines, [&](Value* line) {
      Value* row = build_.add(build_.add(rows_.first, top), line);
      Value* row_start = build_.add(first_sum, build_.mul(line, sums_stride_));
      side_by_side(columns_.count, [&](Value* column) {
        Value* sum = build_.load(sums_, build_.add(row_start, column));
        product_.consume(row, build_.add(columns_.first, column), sum);
      });
    });
  }

  const Matmul& product_;
  RegisterTile registers_;
  CacheTile cache_;
  Panels panels_;
  Strips strips_;
  Value* sums_stride_;
  Value* is_one_tile_;
  Value* sums_ = nullptr;
  Slice rows_;
  Slice columns_;
  Slice depth_;
};

Value* add_product(Builder& build, const MatmulProblem& problem, Value* sum, Value* left,
                   Value* right) {
  if (!problem.dot) return build.add_product(sum, left, right);
  if (!problem.is_left_unsigned) std::swap(left, right);
  Value* bits = build.apply(*problem.dot, {left, right, build.bitcast(sum, Scalar::Int32)});
  return build.bitcast(bits, problem.dtype);
}

}  // namespace

Values add_outer_product(Builder& build, const MatmulProblem& problem, RegisterTile tile,
                         Values sums, const std::function<Value*(std::int64_t)>& left,
                         const std::function<Value*(std::int64_t)>& right) {
  Values across;
  for (std::int64_t vector = 0; vector < tile.vectors; ++vector) across.push_back(right(vector));
  for (std::int64_t line = 0; line < tile.rows; ++line) {
    Value* factor = left(line);
    for (std::int64_t vector = 0; vector < tile.vectors; ++vector) {
      Value*& sum = sums[line * tile.vectors + vector];
      sum = add_product(build, problem, sum, factor, across[vector]);
    }
  }
  return sums;
}

void emit_packed_product(Builder& build, const Matmul& product, const Machine& machine) {
  PackedProduct(build, product, machine).emit();
}

}  // namespace lanewise::schedules::cpu
