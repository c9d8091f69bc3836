#pragma once

#include <cstdint>

#include "ir/function.h"
#include "ir/site.h"

namespace lanewise::passes::inline common {

/// How a device runs the SIMD groups of a program.
enum class SimdGroups : std::uint8_t {
  Vectorized,  ///< As vectors, whose masks already say which lanes reach an op.
  Apart,       ///< Each in hardware, on a path of its own.
  Together,    ///< Through shared memory, so that they can meet only at the program's barriers.
};

/// Makes every thread of a program take the same path to each barrier and group op. Where threads
/// may disagree, all walk the path and a flag idles those that should not; the barrier then checks
/// that all or none of the live threads have arrived. Afterwards no `exit` remains.
///
/// Unless `groups` is `Vectorized`, all 32 lanes likewise reach each SIMD op and matrix op, and the
/// idle ones play no part in its result. A matrix access then stands between two `simd_barrier`s.
void make_control_uniform(ir::Function& function, int thread_count, ir::Sites& sites,
                          SimdGroups groups = SimdGroups::Vectorized);

/// The same for a function straight from a front end, but it checks nothing and leaves each `exit`:
/// threads that would have missed a barrier pass it idly. Any device takes the result.
void bring_all_threads_to_barriers(ir::Function& function);

}  // namespace lanewise::passes::inline common
