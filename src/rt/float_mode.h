// Kernels round to nearest and keep subnormals, whatever mode another library left the thread in.
#pragma once

#include "rt/base.h"

#if defined(__x86_64__)

enum { kRtDefaultFloatMode = 0x1f80, kRtFloatStatusFlags = 0x3f };
static inline uint64_t rt_read_float_mode(void) {
  return __builtin_ia32_stmxcsr();
}
static inline void rt_write_float_mode(uint64_t mode) {
  __builtin_ia32_ldmxcsr((unsigned)mode);
}

#elif defined(__aarch64__)

enum { kRtDefaultFloatMode = 0, kRtFloatStatusFlags = 0 };
static inline uint64_t rt_read_float_mode(void) {
  uint64_t mode = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static inline void rt_write_float_mode(uint64_t mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

#elif defined(__riscv)

enum { kRtDefaultFloatMode = 0, kRtFloatStatusFlags = 0 };
static inline uint64_t rt_read_float_mode(void) {
  uint64_t mode = 0;
  __asm__ volatile("frrm %0" : "=r"(mode));
  return mode;
}
static inline void rt_write_float_mode(uint64_t mode) {
  __asm__ volatile("fsrm %0" : : "r"(mode));
}

#else
#error "Lanewise runs on x86-64, AArch64 and RISC-V."
#endif

static inline bool rt_is_default_float_mode(uint64_t mode) {
  return (mode & ~(uint64_t)kRtFloatStatusFlags) == kRtDefaultFloatMode;
}

/// Gives the mode to hand to `rt_restore_float_mode`.
static inline uint64_t rt_use_default_float_mode(void) {
  const uint64_t mode = rt_read_float_mode();
  if (!rt_is_default_float_mode(mode)) rt_write_float_mode(kRtDefaultFloatMode);
  return mode;
}

static inline void rt_restore_float_mode(uint64_t mode) {
  if (!rt_is_default_float_mode(mode)) rt_write_float_mode(mode);
}
