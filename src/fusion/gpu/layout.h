// Deals a nest's loops out among a program's threads. Each loop gets some bits of a thread's
// number.
#pragma once

#include "fusion/group.h"

namespace lanewise::array::gpu {

/// The digit `thread // stride % count` of a thread's number. Both are powers of two.
struct Digit {
  int stride = 1;
  int count = 1;

  int end() const { return stride * count; }
};

/// A thread takes the values `digit, digit + count, ...` of the variable.
struct SharedLoop {
  Size variable;
  Digit digit;
  bool is_one_step = false;  ///< There are never more values than threads.
};

struct Layout {
  // Outermost first.
  std::vector<SharedLoop> outer;
  std::vector<SharedLoop> reduced;

  Digit team;    ///< What tells apart the threads that add to one result.
  int used = 1;  ///< Threads from here on are idle.
};

/// For a nest without a product. The lowest bits go to the loop along which accesses coalesce.
Layout lay_out(const Group& group, const Nest& nest, int threads);

}  // namespace lanewise::array::gpu
