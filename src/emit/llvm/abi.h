// What the emitter and the host agree on, besides `RtTask`.
#pragma once

#include <cstddef>

#include "rt/task.h"
#include "support/limits.h"

namespace lanewise::emit::llvm {

inline constexpr const char* kEntryName = "lanewise_kernel";
inline constexpr std::size_t kScratchAlignment = 64;

static_assert(kRtMostDetails == kMaxPrintedValues);

}  // namespace lanewise::emit::llvm
