// Runs one stage, on as many threads as pay for themselves.
#pragma once

#include "blocks.h"
#include "partition.h"
#include "pool.h"

// Expected times on one thread, in seconds.
static const double kWorthAThread = 5e-6;
static const double kShortestChunk = 2e-6;
static const double kLongestChunk = 2e-3;

/// Seats beyond the shares join in on another seat's.
enum { kChunksPerThread = 16, kMostChunks = 1 << 30, kMostShares = 128 };

/// A thread starts on the same share every time, so that its data is still in its cache, and then
/// takes what is left of the others'.
typedef struct {
  int64_t next;
  int64_t end;
} __attribute__((aligned(64))) Share;

typedef struct {
  lanewise_context* context;
  const Stage* stage;
  const Variant* variant;
  const int64_t* words;
  Partition partition;
  int seats;
  int share_count;
  Share* shares;
  int32_t stop;  ///< Whoever raises it sets the status and the message.
  lanewise_status status;
  int64_t busy_nanoseconds;
} Launch;

static inline bool is_first_to_fail(Launch* launch) {
  return __atomic_exchange_n(&launch->stop, 1, __ATOMIC_RELAXED) == 0;
}

static inline lanewise_status refuse_for_memory(lanewise_context* context) {
  return refuse(context, LANEWISE_OUT_OF_MEMORY, "there is not enough memory");
}

static inline void fail_for_memory(Launch* launch) {
  if (is_first_to_fail(launch)) launch->status = refuse_for_memory(launch->context);
}

static void report(Task* task) {
  Launch* launch = (Launch*)task->launch;
  const Site* site = &launch->stage->sites[task->site];
  if (!print_site(launch->context, site, task->details)) fail_for_memory(launch);
}

static inline void run_box(Launch* launch, Task* task, char* scratch) {
  task->stop = &launch->stop;
  task->report = report;
  task->launch = launch;
  if (launch->variant->kernel(launch->words, task, scratch) != kFailed) return;
  if (!is_first_to_fail(launch)) return;
  const Site* site = &launch->stage->sites[task->site];
  launch->status = site->status;
  lanewise_context* context = launch->context;
  if (context == NULL) return;
  format_site(context->message, sizeof context->message, site->text, task->details);
}

static inline void run_share(Launch* launch, Share* share, char* scratch) {
  Task task;
  while (__atomic_load_n(&share->next, __ATOMIC_RELAXED) < share->end) {
    const int64_t chunk = __atomic_fetch_add(&share->next, 1, __ATOMIC_RELAXED);
    if (chunk >= share->end) return;
    const int64_t end = start_of_chunk(&launch->partition, chunk + 1);
    for (int64_t position = start_of_chunk(&launch->partition, chunk); position < end;) {
      if (__atomic_load_n(&launch->stop, __ATOMIC_RELAXED) != 0) return;
      position = next_box(&launch->partition, position, end, &task);
      run_box(launch, &task, scratch);
    }
  }
}

static inline void run_grid(Launch* launch, char* scratch) {
  Task task;
  memset(task.begin, 0, sizeof task.begin);
  memcpy(task.end, launch->words, sizeof task.end);
  run_box(launch, &task, scratch);
}

static void take_part(void* work, int64_t seat) {
  Launch* launch = (Launch*)work;
  if (seat < 0 || seat >= launch->seats) return;
  const int shelf = kFirstScratchShelf + (int)seat;
  const int64_t bytes = launch->variant->scratch_bytes;
  char* scratch = bytes != 0 ? take_block(shelf, bytes) : NULL;
  if (bytes != 0 && scratch == NULL) {
    fail_for_memory(launch);
    return;
  }
  const uint64_t mode = use_default_float_mode();
  const int64_t start = nanoseconds();
  if (launch->seats == 1) run_grid(launch, scratch);
  for (int step = 0; step < launch->share_count; ++step) {
    run_share(launch, &launch->shares[(seat + step) % launch->share_count], scratch);
  }
  __atomic_fetch_add(&launch->busy_nanoseconds, nanoseconds() - start, __ATOMIC_RELAXED);
  restore_float_mode(mode);
  return_block(shelf, scratch);
}

/// `seconds` is the time that one thread would take.
static inline void run_on_threads(Launch* launch, int threads, double seconds) {
  double chunks = seconds / kShortestChunk;
  if (chunks > threads * kChunksPerThread) chunks = threads * kChunksPerThread;
  if (chunks < seconds / kLongestChunk) chunks = seconds / kLongestChunk;
  const int64_t each = (chunks < (int)kMostChunks ? (int64_t)chunks : (int)kMostChunks) / threads;
  launch->partition =
      cut_grid(launch->words, launch->stage->axis_order, launch->variant, each * threads, threads);
  const int64_t count = launch->partition.chunks;
  launch->seats = (int)lesser(threads, count);
  if (launch->seats == 1) {
    take_part(launch, 0);
    return;
  }
  Share shares[kMostShares];
  launch->shares = shares;
  launch->share_count = (int)lesser(launch->seats, kMostShares);
  for (int at = 0; at < launch->share_count; ++at) {
    shares[at].next = count * at / launch->share_count;
    shares[at].end = count * (at + 1) / launch->share_count;
  }
  const lanewise_context* context = launch->context;
  if (context != NULL && context->parallel_for != NULL) {
    context->parallel_for(context->user, launch->seats, take_part, launch);
  } else {
    run_on_pool(launch->seats, take_part, launch);
  }
  launch->shares = NULL;
}

/// `words` start with the grid.
static inline lanewise_status run_stage(lanewise_context* context, int threads, const Stage* stage,
                                        const int64_t* words) {
  if (words[0] <= 0 || words[1] <= 0 || words[2] <= 0) return LANEWISE_OK;
  Choice choice;
  if (!choose(stage, words, &choice)) return refuse_for_memory(context);
  if (choice.variant == kFallback) return run_stage(context, threads, stage->fallback, words);
  Launch launch;
  memset(&launch, 0, sizeof launch);
  launch.context = context;
  launch.stage = stage;
  launch.variant = &stage->variants[choice.variant];
  launch.words = words;
  launch.seats = 1;
  const double seconds = choice.operations * seconds_per_operation(stage, choice.variant);
  if (seconds < threads * kWorthAThread) threads = (int)(seconds / kWorthAThread);
  // On one thread, lines come out in the order of the programs.
  if (threads <= 1 || stage->prints) {
    take_part(&launch, 0);
  } else {
    run_on_threads(&launch, threads, seconds);
  }
  if (launch.status == LANEWISE_OK) learn(stage, choice, 1e-9 * (double)launch.busy_nanoseconds);
  return launch.status;
}
