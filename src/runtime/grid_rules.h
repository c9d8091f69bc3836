// The limits of a launch's grid.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "runtime/launch.h"
#include "support/text.h"

namespace lanewise::runtime {

/// No extent is negative.
using GridExtents = std::array<std::int64_t, 3>;

[[noreturn, gnu::cold]] inline void refuse_extents(const std::string& before,
                                                   const GridExtents& extents, const char* after) {
  throw Error(ErrorKind::Launch,
              concat(before, '(', extents[0], ", ", extents[1], ", ", extents[2], ')', after));
}

/// `what` is "grid" or "shape of a program". The extent is null if it is too large.
inline std::int64_t checked_extent(std::optional<std::int64_t> extent, const char* what) {
  if (extent && *extent >= 0) return *extent;
  throw Error(ErrorKind::Launch,
              extent ? concat("the ", what, " has a negative extent: ", *extent)
                     : concat("an extent of the ", what, " does not fit in 64 bits"));
}

[[noreturn]] inline void refuse_extent(const char* what, const std::string& found, bool is_float) {
  throw Error(ErrorKind::Launch, concat("the ", what, " needs whole numbers, but got ", found), {},
              is_float ? "To divide and round up, write (n + size - 1) // size." : "");
}

inline void check_axes(std::int64_t count, const char* what) {
  if (count >= 1 && count <= 3) return;
  throw Error(ErrorKind::Launch,
              concat("the ", what, " needs one to three extents, but got ", count));
}

/// The product of `factor` and the extents, or the greatest integer if it is beyond that.
inline std::int64_t saturated_product(std::int64_t factor, const GridExtents& extents) {
  const auto times = [](std::int64_t a, std::int64_t b) {
    return __builtin_mul_overflow(a, b, &a) ? INT64_MAX : a;
  };
  return times(times(times(factor, extents[0]), extents[1]), extents[2]);
}

/// Throws a Launch error.
[[gnu::always_inline]] inline Grid make_grid(const GridExtents& programs,
                                             const GridExtents& threads) {
  // It leaves room above the last thread's number, for the lanes that pad a vector.
  constexpr std::int64_t kMostThreadsInGrid = std::int64_t{1} << 62;
  const std::int64_t count = saturated_product(1, threads);
  if (count < 1 || count > kMaxThreadsPerProgram) {
    refuse_extents(concat("a program needs 1 to ", kMaxThreadsPerProgram, " threads, but got "),
                   threads, "");
  }
  if (saturated_product(count, programs) > kMostThreadsInGrid) {
    refuse_extents("the grid ", programs, " has more than 2**62 threads");
  }
  return {
      programs,
      {static_cast<int>(threads[0]), static_cast<int>(threads[1]), static_cast<int>(threads[2])}};
}

}  // namespace lanewise::runtime
