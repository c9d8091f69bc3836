#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "ir/opcode.h"
#include "ir/type.h"

namespace lanewise::analysis {

/// The integers from `low` to `high`. A UInt64 is taken as the Int64 with the same bits.
struct Interval {
  std::int64_t low = std::numeric_limits<std::int64_t>::min();
  std::int64_t high = std::numeric_limits<std::int64_t>::max();

  static constexpr Interval exactly(std::int64_t value) { return {value, value}; }
  static constexpr Interval from(std::int64_t low) { return {.low = low}; }
  /// Of a value that is never computed.
  static constexpr Interval nothing() { return {0, -1}; }
  static Interval of(ir::Scalar scalar);

  bool is_empty() const { return low > high; }
  bool is_exact() const { return low == high; }
  bool within(Interval outer) const {
    return is_empty() || (outer.low <= low && high <= outer.high);
  }
  bool fits_int32() const { return within(of(ir::Scalar::Int32)); }
  /// So far from the ends of Int64 that a few such values can be added without wrapping.
  bool is_modest() const { return within({-(std::int64_t{1} << 60), std::int64_t{1} << 60}); }

  Interval meet(Interval other) const {
    return {std::max(low, other.low), std::min(high, other.high)};
  }
  Interval hull(Interval other) const {
    if (is_empty() || other.is_empty()) return is_empty() ? other : *this;
    return {std::min(low, other.low), std::max(high, other.high)};
  }
};

/// What an element-wise op on integers can give. If it may wrap, that is the whole type.
Interval result_interval(ir::Opcode opcode, ir::Scalar scalar, Interval a, Interval b);
/// What the index of a `for` loop can be.
Interval index_interval(Interval start, Interval stop, Interval step);

}  // namespace lanewise::analysis
