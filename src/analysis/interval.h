#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "ir/opcode.h"
#include "ir/type.h"
#include "rt/ranges.h"

namespace lanewise::analysis {

/// The integers from `low` to `high`. A UInt64 is taken as the Int64 with the same bits. The
/// rules are the C runtime's, so that exported code proves what the compiler would.
struct Interval {
  std::int64_t low = std::numeric_limits<std::int64_t>::min();
  std::int64_t high = std::numeric_limits<std::int64_t>::max();

  static constexpr Interval exactly(std::int64_t value) { return {value, value}; }
  static constexpr Interval from(std::int64_t low) { return {.low = low}; }
  /// Of a value that is never computed.
  static constexpr Interval nothing() { return {0, -1}; }
  static Interval of(ir::Scalar scalar);
  static constexpr Interval of(RtRange range) { return {range.low, range.high}; }
  operator RtRange() const { return {low, high}; }

  bool is_empty() const { return rt_is_empty(*this); }
  bool is_exact() const { return low == high; }
  bool within(Interval outer) const { return rt_is_within(*this, outer); }
  bool fits_int32() const { return within(of(ir::Scalar::Int32)); }
  /// So far from the ends of Int64 that a few such values can be added without wrapping.
  bool is_modest() const { return rt_is_modest(*this); }

  Interval meet(Interval other) const { return of(rt_meet(*this, other)); }
  Interval hull(Interval other) const { return of(rt_hull(*this, other)); }
};

/// The rule for an element-wise op on integers, with its inputs left to fill in.
RtNode operation_node(ir::Opcode opcode, ir::Scalar scalar);
/// What an element-wise op on integers can give. If it may wrap, that is the whole type.
Interval result_interval(ir::Opcode opcode, ir::Scalar scalar, Interval a, Interval b);
/// What the index of a `for` loop can be.
Interval index_interval(Interval start, Interval stop, Interval step);

}  // namespace lanewise::analysis
