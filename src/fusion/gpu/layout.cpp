#include "fusion/gpu/layout.h"

#include <algorithm>

#include "fusion/gpu/coalescing.h"
#include "fusion/gpu/lengths.h"
#include "support/limits.h"

namespace lanewise::fusion::gpu {

ThreadLayout lay_out(const Group& group, const Nest& nest) {
  const int threads = group.threads;
  ThreadLayout layout;
  const auto deal = [&](const Index& variables, std::int64_t end, std::vector<SharedLoop>& loops) {
    for (const Size& variable : variables) {
      const std::int64_t count = std::min(length_of(group, variable), end / layout.used);
      const schedules::gpu::Digit digit{layout.used, static_cast<int>(count)};
      const bool is_one_step = bound_of(group, variable).value_or(count + 1) <= count;
      loops.insert(loops.begin(), {variable, digit, is_one_step});
      layout.used = digit.end();
    }
  };
  const Index all = fastest_first(group, nest.members, nest.loops());
  const Index reduced = without(all, nest.outer);
  const Index columns(all.begin(),
                      reduced.empty() ? all.end() : std::ranges::find(all, reduced[0]));
  const Index rows = without(without(all, reduced), columns);

  deal(columns, threads, layout.outer);
  // A team takes the threads that the rows do not need, and at least the rest of a SIMD group.
  const std::int64_t team_end = std::max<std::int64_t>(
      {threads / length_of(group, rows), std::min(kSimdGroupSize, threads), layout.used});
  layout.team.stride = layout.used;
  deal(reduced, team_end, layout.reduced);
  layout.team.count = layout.used / layout.team.stride;
  deal(rows, threads, layout.outer);
  return layout;
}

}  // namespace lanewise::fusion::gpu
