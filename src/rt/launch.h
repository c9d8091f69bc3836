// Runs a grid on as many threads as pay for themselves, and learns how long it takes.
#pragma once

#include "rt/partition.h"
#include "rt/pool.h"

RT_BEGIN_DECLS

/// What a kernel may do that affects how its launches are run.
typedef struct {
  bool prints;
  /// Some loop's length depends on more than the launch's sizes and integers.
  bool unbounded;
  /// A program may spin until another one lets it go on.
  bool waits;
} RtTraits;

typedef struct {
  RtGrid grid;  ///< It is not empty.
  RtTraits traits;
  /// Once it is not zero the launch ends soon. A failure may raise it too, to end other threads.
  int32_t* stop;
  /// Runs the task's box, and fills in the rest of the task. Several seats may call it at once.
  RtStatus (*run_box)(void* host, int seat, RtTask* task);
  void* host;
  /// If set, it takes the place of the pool. It must run every seat below `seats`.
  void (*parallel_for)(void* user, int64_t seats, RtSeatWork run, void* work);
  void* user;
} RtLaunch;

typedef struct {
  int64_t chunks;
  int threads;  ///< At most this many, the caller included.
} RtSchedule;

/// The least seconds of work for which a thread pays.
static const double kRtWorthAThread = 5e-6;

/// On one thread. `rate` is what `rt_launch` has learnt of a variant, and starts as zero.
static inline double rt_expected_seconds(double operations, const double* rate) {
  double known = 0;
  __atomic_load(rate, &known, __ATOMIC_RELAXED);
  // Vector code does about 16 scalar operations in each cycle of a 3 GHz core.
  return operations * (known > 0 ? known : 1 / (16 * 3e9));
}

/// Whether such a launch is too short to share among threads.
static inline bool rt_is_brief(double seconds) {
  return seconds < 2 * kRtWorthAThread;
}

/// After `kRtFailed`, `failure` is the task of the lowest chunk that failed, so that an error does
/// not depend on which thread was quickest.
RT_API RtStatus rt_launch(const RtLaunch* launch, int most_threads, double operations, double* rate,
                          RtTask* failure);

/// The same for a given schedule. It adds the time that all threads took to `busy_nanoseconds`.
RT_API RtStatus rt_run_chunks(const RtLaunch* launch, RtSchedule schedule,
                              int64_t* busy_nanoseconds, RtTask* failure);

RT_END_DECLS
