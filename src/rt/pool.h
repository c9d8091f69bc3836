// Threads that help the caller. They spin briefly between calls, and then sleep.
#pragma once

#include <pthread.h>

#include "rt/base.h"

RT_BEGIN_DECLS

/// Long enough to span the Python between two launches, and so to save a wake-up.
enum { kRtSpinNanoseconds = 100000 };

typedef void (*RtSeatWork)(void* work, int64_t seat);

/// Runs seat 0 here, and any other seat whose worker comes in time: the caller never waits for one
/// that has not begun. So each seat must be able to finish the work alone, as the caller's does
/// while the pool serves another call. A worker that was late for an earlier call may bring a seat
/// beyond `seats`. A forked child gets a pool of its own.
RT_API void rt_run_on_pool(int seats, RtSeatWork run, void* work);

/// Fills in up to `kRtMostThreads`, and gives their number. That is -1 while they serve a call.
/// An export has no use for it.
__attribute__((unused)) RT_API int rt_list_idle_workers(pthread_t* threads);

/// Starts a thread that leaves the process's signals to others and has the default floating-point
/// mode. Gives zero, or the system's reason for refusing.
RT_API int rt_start_thread(pthread_t* thread, const char* name, void* (*body)(void*),
                           void* argument);

/// On a steady clock.
RT_API int64_t rt_nanoseconds(void);

RT_END_DECLS
