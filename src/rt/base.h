// What the files of the C runtime have in common. The JIT links them, and an export pastes them
// into its one C file, so they are valid as C99 and as C++11, and no two use one private name.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// An export has its own definitions, which keep the functions private and let all exports in one
// program share the variables.
#ifndef RT_API
#define RT_API
#define RT_SHARED static
#define RT_SHARED_NAME(name) shared_##name
#endif

#ifdef __cplusplus
#define RT_BEGIN_DECLS extern "C" {
#define RT_END_DECLS }
#else
#define RT_BEGIN_DECLS
#define RT_END_DECLS
#endif

#define RT_LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define RT_STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_SEQ_CST)

static inline int64_t rt_min(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t rt_max(int64_t a, int64_t b) {
  return a > b ? a : b;
}
