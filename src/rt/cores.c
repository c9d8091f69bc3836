#include "rt/cores.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kMostPathBytes = 4096 };

/// The number that begins a group's file, and the one after it. Zero for any that is missing.
static int64_t read_group_file(const char* mount, const char* group, const char* name,
                               int64_t* second) {
  char text[kMostPathBytes];
  const bool is_version_1 = second == NULL;
  const int length =
      snprintf(text, sizeof text, "%s%s%s/%s", mount, is_version_1 ? "/cpu" : "", group, name);
  FILE* file = length < (int)sizeof text ? fopen(text, "re") : NULL;
  if (file == NULL) return 0;
  if (fgets(text, sizeof text, file) == NULL) text[0] = '\0';
  (void)fclose(file);
  char* rest = NULL;
  const int64_t first = strtoll(text, &rest, 10);
  if (second != NULL) *second = strtoll(rest, NULL, 10);
  return first;
}

/// Without a limit, version 2 says "max" and version 1 says -1.
static int64_t quota_of(const char* mount, const char* group, bool is_version_2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (is_version_2) {
    quota = read_group_file(mount, group, "cpu.max", &period);
  } else {
    quota = read_group_file(mount, group, "cpu.cfs_quota_us", NULL);
    period = read_group_file(mount, group, "cpu.cfs_period_us", NULL);
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : (int64_t)kRtMostThreads;
}

RT_API int rt_cores_in_quota(const char* membership, const char* mount) {
  int64_t tightest = kRtMostThreads;
  FILE* file = fopen(membership, "re");
  if (file == NULL) return (int)tightest;
  // Each line is "number:controllers:path", and version 2 names no controllers.
  for (char line[kMostPathBytes]; fgets(line, sizeof line, file) != NULL;) {
    char* controllers = strchr(line, ':');
    char* colon = controllers != NULL ? strchr(controllers + 1, ':') : NULL;
    if (colon == NULL) continue;
    *controllers = *colon = ',';
    const char* cpu = strstr(controllers, ",cpu,");
    const bool is_version_2 = colon == controllers + 1;
    if (!is_version_2 && (cpu == NULL || cpu >= colon)) continue;
    char* group = colon + 1;
    for (char* end = group + strcspn(group, "\n"); end != NULL; end = strrchr(group, '/')) {
      *end = '\0';
      tightest = rt_min(tightest, quota_of(mount, group, is_version_2));
    }
  }
  (void)fclose(file);
  return (int)tightest;
}

static int64_t cores_in_affinity_mask(void) {
#ifdef __linux__
  cpu_set_t masks[16];  // One holds only 1,024 cores.
  if (sched_getaffinity(getpid(), sizeof masks, masks) == 0) {
    return CPU_COUNT_S(sizeof masks, masks);
  }
#endif
  return sysconf(_SC_NPROCESSORS_ONLN);
}

RT_API int rt_default_thread_count(void) {
  const char* chosen = getenv("LANEWISE_NUM_THREADS");
  if (chosen != NULL && *chosen != '\0') {
    const bool is_number = chosen[strspn(chosen, "0123456789")] == '\0';
    const long count = strtol(chosen, NULL, 10);
    return is_number && count <= kRtMostThreads ? (int)count : 0;
  }
  const int quota = rt_cores_in_quota("/proc/self/cgroup", "/sys/fs/cgroup");
  return (int)rt_max(rt_min(cores_in_affinity_mask(), quota), 1);
}
