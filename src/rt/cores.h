// How many threads a launch may use.
#pragma once

#include "rt/base.h"

RT_BEGIN_DECLS

enum { kRtMostThreads = 1024 };

/// `LANEWISE_NUM_THREADS` if that is set, and otherwise the cores that the process's affinity mask
/// and control groups allow. Zero if the variable is not a number from 1 to `kRtMostThreads`.
RT_API int rt_default_thread_count(void);

/// The tightest quota, in whole cores, of the process's control groups and their ancestors, and at
/// most `kRtMostThreads`. `membership` is a file like /proc/self/cgroup, and `mount` a folder like
/// /sys/fs/cgroup.
RT_API int rt_cores_in_quota(const char* membership, const char* mount);

RT_END_DECLS
