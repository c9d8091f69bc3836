// Deals a nest's loops out among a program's threads. Each loop gets some bits of a thread's
// number.
#pragma once

#include "fusion/common/middle_form.h"
#include "schedules/gpu/threads.h"

namespace lanewise::fusion::gpu {

/// A thread takes the values `digit, digit + count, ...` of the variable.
struct SharedLoop {
  Size variable;
  schedules::gpu::Digit digit;
  bool is_one_step = false;  ///< There are never more values than threads.
};

struct ThreadLayout {
  // Outermost first.
  std::vector<SharedLoop> outer;
  std::vector<SharedLoop> reduced;

  schedules::gpu::Digit team;  ///< What tells apart the threads that add to one result.
  int used = 1;                ///< Threads from here on are idle.
};

/// For a nest without a product. The lowest bits go to the loop along which accesses coalesce.
ThreadLayout lay_out(const Group& group, const Nest& nest);

}  // namespace lanewise::fusion::gpu
