#pragma once

#include <algorithm>
#include <functional>
#include <optional>

#include "ir/builder.h"
#include "support/multiples.h"

namespace lanewise::schedules {

/// Consecutive rows, columns or steps of depth.
struct Slice {
  ir::Value* first = nullptr;
  ir::Value* count = nullptr;
};

/// The few kinds of loop and index that the forms of a product are made of.
class Loops {
 public:
  explicit Loops(ir::Builder& build) : build_(build) {}

  using Body = std::function<void(ir::Value* index)>;
  using TileBody = std::function<void(ir::Value* first, ir::Value* length)>;

  ir::Value* number(std::int64_t value) { return build_.integer(value); }
  /// `major * stride + minor`
  ir::Value* at(ir::Value* major, std::int64_t stride, ir::Value* minor) {
    return build_.add(build_.mul(major, number(stride)), minor);
  }
  /// `first + offset`, or the last index if that is past it. Repeating the last row is cheaper than
  /// masking those beyond it.
  ir::Value* clamped(ir::Value* first, ir::Value* offset, ir::Value* count) {
    return build_.min(build_.add(first, offset), build_.sub(count, number(1)));
  }

  ir::Value* round_up(ir::Value* value, std::int64_t multiple) {
    ir::Value* raised = build_.add(value, number(multiple - 1));
    return build_.mul(build_.floor_div(raised, number(multiple)), number(multiple));
  }

  void in_order(ir::Value* count, const Body& body, std::int64_t step = 1) {
    build_.for_each(number(0), count, number(step), body);
  }
  void side_by_side(ir::Value* count, const Body& body) {
    build_.for_each(number(0), count, number(1), body, ir::LoopKind::Independent);
  }

  /// Covers `count` with tiles of at most `size`. With a count of zero there is one empty tile.
  void in_tiles(ir::Value* count, std::optional<std::int64_t> bound, std::int64_t size,
                const TileBody& body) {
    if (bound && *bound <= size) return body(number(0), count);
    const bool even = count->is_constant && count->bits != 0 && count->bits % size == 0;
    const auto tile = [&](ir::Value* first) {
      body(first, even ? number(size) : build_.min(build_.sub(count, first), number(size)));
    };
    in_order(build_.max(count, number(1)), tile, size);
  }

  /// The same for a positive size that only the launch may know.
  void in_tiles(ir::Value* count, ir::Value* size, const TileBody& body) {
    if (count->is_constant && size->is_constant) {
      return in_tiles(count, count->bits, static_cast<std::int64_t>(size->bits), body);
    }
    build_.for_each(number(0), build_.max(count, number(1)), size, [&](ir::Value* first) {
      body(first, build_.min(build_.sub(count, first), size));
    });
  }

  /// The value if the condition holds, and otherwise zero. It is not computed otherwise.
  ir::Value* or_zero(ir::Value* condition, ir::Scalar dtype,
                     const std::function<ir::Value*()>& value) {
    const auto zero = [&] { return ir::Values{build_.zero(ir::Type::of(dtype))}; };
    return build_.branch(condition, [&] { return ir::Values{value()}; }, zero)[0];
  }

  /// Stores each sum at its place, added to what is there unless this is the first tile of depth.
  void accumulate(ir::Value* array, const ir::Values& places, const ir::Values& sums,
                  ir::Value* first_depth) {
    const auto store_all = [&](bool adds) {
      for (std::size_t index = 0; index < sums.size(); ++index) {
        ir::Value* sum =
            adds ? build_.add(build_.load(array, places[index]), sums[index]) : sums[index];
        build_.store(array, places[index], sum);
      }
    };
    build_.when(
        build_.equal(first_depth, number(0)), [&] { store_all(false); }, [&] { store_all(true); });
  }

 protected:
  ir::Builder& build_;
};

/// The least multiple of `multiple` that holds `bound`, but at most `most`.
inline std::int64_t fitted(std::optional<std::int64_t> bound, std::int64_t multiple,
                           std::int64_t most) {
  return round_up(std::clamp<std::int64_t>(bound.value_or(most), 1, most), multiple);
}

}  // namespace lanewise::schedules
