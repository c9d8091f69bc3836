#include "rt/pool.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "rt/cores.h"
#include "rt/float_mode.h"

/// A worker usually ends its last chunk within this. A caller that yielded sooner could lose its
/// core to another process for milliseconds.
enum { kLastChunkNanoseconds = 20000 };
enum { kOpen = 1 << 30 };

/// A word that one thread waits on, until it is zero.
typedef struct {
  int value;
  int has_sleeper;
  pthread_mutex_t mutex;
  pthread_cond_t bell;
} __attribute__((aligned(64))) Signal;

typedef struct Pool Pool;

typedef struct {
  Signal idle;
  Pool* pool;
  int seat;
  pthread_t thread;
} Worker;

struct Pool {
  /// `kOpen` while workers may join in, plus the number that have.
  Signal gate;
  int is_closing;
  int is_taken;  ///< Whoever sets it owns the rest.
  RtSeatWork run;
  void* work;
  int worker_count;
  Worker* workers[kRtMostThreads];
};

RT_SHARED Pool* RT_SHARED_NAME(pool);
RT_SHARED int RT_SHARED_NAME(watches_forks);

RT_API int64_t rt_nanoseconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

RT_API int rt_start_thread(pthread_t* thread, const char* name, void* (*body)(void*),
                           void* argument) {
  // A new thread inherits its maker's mask and mode, so no signal can reach it even for an instant.
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  // Faults must still reach a crash reporter, and profilers sample with SIGPROF.
  const int kept[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF};
  for (size_t at = 0; at < sizeof kept / sizeof *kept; ++at) sigdelset(&blocked, kept[at]);
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  const uint64_t mode = rt_use_default_float_mode();
  const int refusal = pthread_create(thread, NULL, body, argument);
  rt_restore_float_mode(mode);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
#ifdef __linux__
  if (refusal == 0) pthread_setname_np(*thread, name);
#else
  (void)name;
#endif
  return refusal;
}

/// Zeroed memory that starts with a signal. Null if there is none.
static void* allocate_with_signal(size_t bytes) {
  void* memory = NULL;
  if (posix_memalign(&memory, 64, bytes) != 0) return NULL;
  Signal* first = (Signal*)memset(memory, 0, bytes);
  pthread_mutex_init(&first->mutex, NULL);
  pthread_cond_init(&first->bell, NULL);
  return memory;
}

/// After `keep_core_for` it yields, because the thread that it waits for may need this very core.
static void await_zero(Signal* awaited, int64_t keep_core_for) {
  if (RT_LOAD(awaited->value) == 0) return;
  const int64_t start = rt_nanoseconds();
  for (int64_t waited = 0; waited <= kRtSpinNanoseconds; waited = rt_nanoseconds() - start) {
    if (RT_LOAD(awaited->value) == 0) return;
    if (waited >= keep_core_for) sched_yield();
  }
  pthread_mutex_lock(&awaited->mutex);
  RT_STORE(awaited->has_sleeper, 1);
  while (RT_LOAD(awaited->value) != 0) pthread_cond_wait(&awaited->bell, &awaited->mutex);
  RT_STORE(awaited->has_sleeper, 0);
  pthread_mutex_unlock(&awaited->mutex);
}

/// Follows the store that made the value zero.
static void ring(Signal* awaited) {
  if (RT_LOAD(awaited->has_sleeper) == 0) return;
  // The sleeper holds the lock from its last look at the value until it sleeps.
  pthread_mutex_lock(&awaited->mutex);
  pthread_mutex_unlock(&awaited->mutex);
  pthread_cond_signal(&awaited->bell);
}

static void call_worker(Worker* worker) {
  RT_STORE(worker->idle.value, 0);
  ring(&worker->idle);
}

static bool enter_gate(Signal* gate) {
  int seen = RT_LOAD(gate->value);
  while ((seen & kOpen) != 0) {
    if (__atomic_compare_exchange_n(&gate->value, &seen, seen + 1, true, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST)) {
      return true;
    }
  }
  return false;
}

static void* serve(void* self) {
  Worker* worker = (Worker*)self;
  Pool* pool = worker->pool;
  while (RT_LOAD(pool->is_closing) == 0) {
    await_zero(&worker->idle, 0);
    RT_STORE(worker->idle.value, 1);
    if (!enter_gate(&pool->gate)) continue;
    pool->run(pool->work, worker->seat);
    if (__atomic_sub_fetch(&pool->gate.value, 1, __ATOMIC_SEQ_CST) == 0) ring(&pool->gate);
  }
  return NULL;
}

/// Gives false if the system refuses a thread.
static bool hire_worker(Pool* pool) {
  Worker* worker = (Worker*)allocate_with_signal(sizeof(Worker));
  if (worker == NULL) return false;
  worker->idle.value = 1;
  worker->pool = pool;
  worker->seat = pool->worker_count + 1;
  const bool has_started = rt_start_thread(&worker->thread, "lanewise-pool", serve, worker) == 0;
  if (has_started) {
    pool->workers[pool->worker_count++] = worker;
  } else {
    free(worker);
  }
  return has_started;
}

/// A forked child has none of the threads.
static void abandon_pool(void) {
  RT_STORE(RT_SHARED_NAME(pool), (Pool*)NULL);
}

static bool take_pool(Pool* pool) {
  return pool != NULL && __atomic_exchange_n(&pool->is_taken, 1, __ATOMIC_ACQUIRE) == 0;
}

static Pool* find_pool(void) {
  Pool* known = RT_LOAD(RT_SHARED_NAME(pool));
  if (known != NULL) return known;
  if (RT_LOAD(RT_SHARED_NAME(watches_forks)) == 0) {
    if (pthread_atfork(NULL, NULL, abandon_pool) != 0) return NULL;
    RT_STORE(RT_SHARED_NAME(watches_forks), 1);
  }
  Pool* fresh = (Pool*)allocate_with_signal(sizeof(Pool));
  if (__atomic_compare_exchange_n(&RT_SHARED_NAME(pool), &known, fresh, false, __ATOMIC_SEQ_CST,
                                  __ATOMIC_SEQ_CST)) {
    return fresh;
  }
  free(fresh);
  return known;
}

RT_API void rt_run_on_pool(int seats, RtSeatWork run, void* work) {
  Pool* pool = find_pool();
  if (!take_pool(pool)) {
    run(work, 0);
    return;
  }
  while (pool->worker_count < seats - 1 && hire_worker(pool)) continue;
  pool->run = run;
  pool->work = work;
  RT_STORE(pool->gate.value, (int)kOpen);
  for (int at = 0; at < rt_min(seats - 1, pool->worker_count); ++at) call_worker(pool->workers[at]);
  run(work, 0);
  __atomic_sub_fetch(&pool->gate.value, (int)kOpen, __ATOMIC_SEQ_CST);
  await_zero(&pool->gate, kLastChunkNanoseconds);
  __atomic_store_n(&pool->is_taken, 0, __ATOMIC_RELEASE);
}

RT_API int rt_list_idle_workers(pthread_t* threads) {
  Pool* pool = find_pool();
  if (!take_pool(pool)) return -1;
  const int count = pool->worker_count;
  for (int at = 0; at < count; ++at) threads[at] = pool->workers[at]->thread;
  __atomic_store_n(&pool->is_taken, 0, __ATOMIC_RELEASE);
  return count;
}

/// No thread may be left in a shared library that is unloaded. The pool stays taken, so a call that
/// comes later still, at exit, works alone.
__attribute__((destructor)) static void close_pool(void) {
  Pool* pool = RT_LOAD(RT_SHARED_NAME(pool));
  if (!take_pool(pool)) return;
  RT_STORE(pool->is_closing, 1);
  for (int at = 0; at < pool->worker_count; ++at) {
    call_worker(pool->workers[at]);
    pthread_join(pool->workers[at]->thread, NULL);
    free(pool->workers[at]);
  }
}
