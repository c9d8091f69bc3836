#include "runtime/grid_rules.h"

#include "support/text.h"

namespace lanewise::runtime {
namespace {

/// Leaves room above the last thread's number, for the lanes that pad a vector.
constexpr std::int64_t kMostThreadsInGrid = std::int64_t{1} << 62;

/// The product of `factor` and the extents, or the greatest integer if it is beyond that.
std::int64_t saturated_product(const GridExtents& extents, std::int64_t factor) {
  for (const std::int64_t extent : extents) {
    if (__builtin_mul_overflow(factor, extent, &factor)) factor = INT64_MAX;
  }
  return factor;
}

}  // namespace

Grid make_grid(const GridExtents& programs, const GridExtents& threads) {
  const auto describe = [](const GridExtents& extents) {
    return concat('(', extents[0], ", ", extents[1], ", ", extents[2], ')');
  };
  const std::int64_t count = saturated_product(threads, 1);
  if (count < 1 || count > kMaxThreadsPerProgram) {
    throw Error(ErrorKind::Launch, concat("a program needs 1 to ", kMaxThreadsPerProgram,
                                          " threads, but got ", describe(threads)));
  }
  if (saturated_product(programs, count) > kMostThreadsInGrid) {
    throw Error(ErrorKind::Launch,
                concat("the grid ", describe(programs), " has more than 2**62 threads"));
  }
  return {
      programs,
      {static_cast<int>(threads[0]), static_cast<int>(threads[1]), static_cast<int>(threads[2])}};
}

}  // namespace lanewise::runtime
