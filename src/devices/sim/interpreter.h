// Runs the instructions of one thread.
#pragma once

#include "devices/sim/state.h"

namespace lanewise::devices::sim {

enum class Stop : std::uint8_t {
  Meeting,
  Exit,
  LongLoop,  ///< It has had its share of iterations, and is in a `for` loop.
  Spin,      ///< It is in a `while` loop that may be waiting for another thread.
};

inline constexpr int kIterationsPerTurn = 4096;

/// Runs the thread from its next instruction, and leaves `next` where it stopped.
Stop interpret(Program& program, Thread& thread);

/// Runs an element-wise instruction on each of its lanes.
void compute(Program& program, Thread& thread, const Instruction& instruction);

inline void count_operations(Counts& counts, ir::Scalar type, std::uint64_t number) {
  (ir::is_float(type) ? counts.float_operations : counts.integer_operations) += number;
}

}  // namespace lanewise::devices::sim
