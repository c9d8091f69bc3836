#pragma once

#include "passes/common/pass.h"

namespace lanewise::passes::cpu {

/// Prefetches the streams that a processor's own prefetchers miss. Where each program moves a tile,
/// its rows are too short or come in bursts, so those of a program soon to come are fetched. AMD's
/// do not learn from masked moves, which halves their speed from memory, so each gets a prefetch of
/// its own line.
void prefetch_streams(ir::Function& function, const Context& context);

}  // namespace lanewise::passes::cpu
