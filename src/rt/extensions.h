// The instructions for narrow products that a processor may have beyond its width of vectors.
#pragma once

#include "rt/base.h"

#if defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

RT_BEGIN_DECLS

enum {
  kRtAvx512Vnni = 1,
  kRtAvx512Bf16 = 2,
  kRtAvxVnni = 4,
  kRtArmDot = 8,
  kRtArmBf16 = 16,
};

#if defined(__x86_64__)
typedef struct {
  unsigned a, b, c, d;
} RtCpuid;

static inline RtCpuid rt_cpuid(unsigned leaf, unsigned subleaf) {
  RtCpuid out;
  __asm__("cpuid" : "=a"(out.a), "=b"(out.b), "=c"(out.c), "=d"(out.d) : "a"(leaf), "c"(subleaf));
  return out;
}
#elif defined(__aarch64__) && defined(__APPLE__)
static inline bool rt_system_has(const char* name) {
  int answer = 0;
  size_t size = sizeof answer;
  return sysctlbyname(name, &answer, &size, NULL, 0) == 0 && answer != 0;
}
#endif

/// It does not say whether the system lets a program use vectors of their width.
static inline int rt_find_extensions(void) {
  int found = 0;
#if defined(__x86_64__)
  if (rt_cpuid(0, 0).a < 7) return 0;
  if ((rt_cpuid(7, 0).c >> 11 & 1) != 0) found |= kRtAvx512Vnni;
  const unsigned later = rt_cpuid(7, 0).a >= 1 ? rt_cpuid(7, 1).a : 0;
  if ((later >> 4 & 1) != 0) found |= kRtAvxVnni;
  if ((later >> 5 & 1) != 0) found |= kRtAvx512Bf16;
#elif defined(__aarch64__) && defined(__APPLE__)
  if (rt_system_has("hw.optional.arm.FEAT_DotProd")) found |= kRtArmDot;
  if (rt_system_has("hw.optional.arm.FEAT_BF16")) found |= kRtArmBf16;
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) >> 20 & 1) != 0) found |= kRtArmDot;
  if ((getauxval(AT_HWCAP2) >> 14 & 1) != 0) found |= kRtArmBf16;
#endif
  return found;
}

RT_END_DECLS
