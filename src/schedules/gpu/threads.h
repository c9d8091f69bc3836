// The threads of one of a GPU's programs.
#pragma once

#include "ir/builder.h"

namespace lanewise::schedules::gpu {

/// The digit `thread // stride % count` of a thread's number. Both are powers of two.
struct Digit {
  int stride = 1;
  int count = 1;

  int end() const { return stride * count; }
};

struct Threads {
  ir::Builder& build;
  int threads = 1;  ///< A power of two.

  ir::Value* thread() const {
    return threads == 1 ? build.integer(0) : build.query(ir::Opcode::LocalId, 0);
  }

  ir::Value* digit(Digit digit) const {
    if (digit.count == 1) return build.integer(0);
    ir::Value* high = build.floor_div(thread(), build.integer(digit.stride));
    return digit.end() == threads ? high : build.mod(high, build.integer(digit.count));
  }

  void barrier() const {
    const std::vector<ir::Op*>& ops = build.region->ops;
    const bool have_just_met = !ops.empty() && ops.back()->is(ir::Opcode::Barrier);
    if (threads > 1 && !have_just_met) build.append(ir::Opcode::Barrier, {});
  }
};

}  // namespace lanewise::schedules::gpu
