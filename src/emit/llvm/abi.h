// How the host calls a compiled kernel. The code has no undefined symbols and no global state.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "support/limits.h"

namespace lanewise::cpu {

inline constexpr const char* kEntryName = "lanewise_kernel";
inline constexpr std::size_t kScratchAlignment = 64;

/// One call's box of programs, and its way back to the host.
struct Task {
  std::array<std::int64_t, 3> begin{};
  std::array<std::int64_t, 3> end{};
  /// Loops that may run long leave with `kInterrupted` once this is not zero.
  const std::atomic<std::int32_t>* stop = nullptr;
  /// Called for a `print`, with `site` and `details` filled in.
  void (*report)(Task* task) = nullptr;
  void* context = nullptr;  ///< For the host's own use.
  std::int64_t site = 0;
  std::array<std::int64_t, kMaxPrintedValues> details{};
};

/// After `kFailed`, the task's `site` and `details` say why.
enum Status : std::int32_t { kFinished, kFailed, kInterrupted };

/// `arguments` are laid out by `ir::ArgumentWords`. `scratch` belongs to this call alone.
using Entry = Status (*)(const std::int64_t* arguments, Task* task, void* scratch);

}  // namespace lanewise::cpu
