// How the host calls a compiled kernel. The code has no undefined symbols and no global state.
#pragma once

#include "rt/base.h"

RT_BEGIN_DECLS

enum { kRtMostDetails = 32 };

/// One call's box of programs, or of their slices, and its way back to the host.
typedef struct RtTask {
  int64_t begin[3];
  int64_t end[3];
  /// Loops that may run long leave with `kRtInterrupted` once this is not zero.
  const int32_t* stop;
  /// Called for a `print`, with `site` and `details` filled in.
  void (*report)(struct RtTask* task);
  void* context;  ///< For the host's own use.
  int64_t site;
  int64_t details[kRtMostDetails];
  /// Zero, or a power of two: no one else then adds to the elements of the kernel's accumulators
  /// that fall to `owner`, and the task adds to no others.
  int64_t owners;
  int64_t owner;
} RtTask;

/// After `kRtFailed`, the task's `site` and `details` say why.
typedef enum { kRtFinished, kRtFailed, kRtInterrupted } RtStatus;

/// `words` are laid out by `ir::ArgumentWords`. `scratch` belongs to this call alone.
typedef RtStatus RtKernel(const int64_t* words, RtTask* task, void* scratch);

RT_END_DECLS
