// What all functions exported by Lanewise have in common.
#ifndef LANEWISE_INTERFACE_VERSION
#define LANEWISE_INTERFACE_VERSION 1

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// After any status but LANEWISE_OK, the arrays that the function writes hold unspecified values.
typedef enum lanewise_status {
  LANEWISE_OK = 0,
  LANEWISE_BAD_ARGUMENT = 1,   ///< A null or misaligned array, or sizes that do not fit.
  LANEWISE_OUT_OF_BOUNDS = 2,  ///< An index or a window was refused. Nothing outside was touched.
  LANEWISE_ASSERTION_FAILED = 3,  ///< An `assert` failed, or the step of a `range` was zero.
  LANEWISE_DIVERGED = 4,          ///< Only some threads reached a barrier or a matrix operation.
  LANEWISE_UNFIT_CPU = 5,         ///< This processor lacks instructions that the code needs.
  LANEWISE_OUT_OF_MEMORY = 6,
} lanewise_status;

/// The bits of a narrow float.
typedef uint8_t lanewise_float8_e4m3fn;
typedef uint8_t lanewise_float8_e5m2;
typedef uint16_t lanewise_float16;
typedef uint16_t lanewise_bfloat16;

typedef void (*lanewise_task)(void* work, int64_t index);

/// The settings of a call, and the reason if it fails. Zeros are the defaults, and so is a null
/// pointer in place of the whole. A context serves one call at a time.
typedef struct lanewise_context {
  /// The most threads that a call may use, the caller's included. Zero means LANEWISE_NUM_THREADS
  /// if that is set, and otherwise the cores that the process may use.
  int threads;
  /// If set, Lanewise starts no threads. It must call `task(work, index)` once for each index below
  /// `count`, in any order and on any threads, and return when all those calls have.
  void (*parallel_for)(void* user, int64_t count, lanewise_task task, void* work);
  /// If set, it gets each line of a kernel's `print` in place of the standard output.
  void (*print)(void* user, const char* line);
  void* user;
  /// Why the latest call failed, in UTF-8. It is empty after one that succeeded.
  char message[512];
} lanewise_context;

#ifdef __cplusplus
}
#endif

#endif
