#include "schedules/cpu/strips.h"

#include <bit>

namespace lanewise::schedules::cpu {
namespace {

using namespace ir;

/// An operand that lies along its rows is copied this many strips at once, to use whole cache
/// lines.
constexpr std::int64_t kStripsInBand = 8;

}  // namespace

Strips::Strips(Builder& build, const Matmul& product, RegisterTile registers,
               const CacheTile& cache)
    : Loops(build),
      product_(product),
      lines_(registers.rows),
      most_rows_(cache.most_rows),
      most_depth_(cache.most_depth) {}

void Strips::for_each(Slice rows, Slice depth, const Body& body) {
  const MatmulOperand& left = product_.problem.left;
  if (is_read_in_place(left)) return in_place(rows, depth, body);
  if (left.along_depth) return copy_rows(rows, depth, body);
  copy_columns(rows, depth, body);
}

void Strips::in_place(Slice rows, Slice depth, const Body& body) {
  const auto strip = [&](Value* top) {
    body(top, [&](std::int64_t line, Value* k) {
      Value* row = build_.add(rows.first, clamped(top, number(line), rows.count));
      return product_.left(row, build_.add(depth.first, k));
    });
  };
  in_order(rows.count, strip, lines_);
}

void Strips::copy_rows(Slice rows, Slice depth, const Body& body) {
  const std::int64_t stride = most_depth_ + kLineElements;
  Value* copy = product_.scratch(product_.problem.operand_dtype(), lines_ * stride);
  const auto strip = [&](Value* top) {
    in_order(number(lines_), [&](Value* line) {
      Value* row = build_.add(rows.first, clamped(top, line, rows.count));
      side_by_side(depth.count, [&](Value* k) {
        Value* element = product_.left(row, build_.add(depth.first, k));
        build_.store(copy, at(line, stride, k), element);
      });
    });
    body(top, [&](std::int64_t line, Value* k) {
      return build_.load(copy, at(number(line), stride, k));
    });
  };
  in_order(rows.count, strip, lines_);
}

void Strips::copy_columns(Slice rows, Slice depth, const Body& body) {
  // A strip is copied as one whole vector for each step of depth.
  const auto width = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(lines_)));
  const std::int64_t band_rows = fitted(most_rows_, lines_, kStripsInBand * lines_);
  const std::int64_t stride = most_depth_ * width + kLineElements;
  Value* copy = product_.scratch(product_.problem.operand_dtype(), band_rows / lines_ * stride);
  in_tiles(rows.count, most_rows_, band_rows, [&](Value* band, Value* height) {
    Value* strips = build_.floor_div(round_up(height, lines_), number(lines_));
    in_order(depth.count, [&](Value* k) {
      in_order(strips, [&](Value* strip) {
        side_by_side(number(width), [&](Value* line) {
          Value* row = build_.add(at(strip, lines_, band), line);
          Value* element =
              or_zero(build_.less(row, rows.count), product_.problem.operand_dtype(), [&] {
                return product_.left(build_.add(rows.first, row), build_.add(depth.first, k));
              });
          build_.store(copy, at(strip, stride, at(k, width, line)), element);
        });
      });
    });
    in_order(strips, [&](Value* strip) {
      body(at(strip, lines_, band), [&](std::int64_t line, Value* k) {
        return build_.load(copy, at(strip, stride, at(k, width, number(line))));
      });
    });
  });
}

}  // namespace lanewise::schedules::cpu
