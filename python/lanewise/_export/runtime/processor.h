// What the processor offers: its vectors and its cores.
#pragma once

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>

#include "rt/cores.h"
#include "rt/extensions.h"

#if defined(__x86_64__)

static inline int find_vector_bytes(void) {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt")) return 0;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2")) {
    return 16;
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512cd") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return has_avx512 ? 64 : 32;
}

#elif defined(__aarch64__)

static inline int find_vector_bytes(void) {
  return 16;
}

#elif defined(__riscv)

#include <sys/auxv.h>

/// `vsetvli a0, zero, e8, m1, ta, ma`, which older assemblers do not know. A draft of the vector
/// extension gives zero.
static inline int ask_vector_bytes(void) {
  long bytes = 0;
  __asm__ volatile(".4byte 0x0c007557\n mv %0, a0" : "=r"(bytes) : : "a0");
  return (int)bytes;
}

static sigjmp_buf after_probe;

static void leave_probe(int number) {
  siglongjmp(after_probe, number);
}

/// QEMU before 8.1 does not advertise vectors, so where none are, one instruction is tried.
static int find_vector_bytes(void) {
  if ((getauxval(AT_HWCAP) >> ('V' - 'A') & 1) != 0) return ask_vector_bytes();
  struct sigaction trap;
  struct sigaction previous;
  memset(&trap, 0, sizeof trap);
  trap.sa_handler = leave_probe;
  sigset_t illegal;
  sigset_t mask;
  sigemptyset(&illegal);
  sigaddset(&illegal, SIGILL);
  sigaction(SIGILL, &trap, &previous);
  pthread_sigmask(SIG_UNBLOCK, &illegal, &mask);
  volatile int bytes = 0;
  if (sigsetjmp(after_probe, 1) == 0) bytes = ask_vector_bytes();
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  sigaction(SIGILL, &previous, NULL);
  return bytes;
}

#endif

typedef struct {
  pthread_once_t once;
  int vector_bytes;
  int threads;
  int extensions;
} Processor;

RT_SHARED Processor RT_SHARED_NAME(processor) = {PTHREAD_ONCE_INIT, 0, 0, 0};

static void examine_processor(void) {
  RT_SHARED_NAME(processor).vector_bytes = find_vector_bytes();
  RT_SHARED_NAME(processor).threads = rt_default_thread_count();
  RT_SHARED_NAME(processor).extensions = rt_find_extensions();
}

static inline const Processor* this_processor(void) {
  pthread_once(&RT_SHARED_NAME(processor).once, examine_processor);
  return &RT_SHARED_NAME(processor);
}
