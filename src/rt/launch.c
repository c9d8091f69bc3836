#include "rt/launch.h"

#include <sched.h>
#include <string.h>

// Expected times on one thread, in seconds.
static const double kWorthTiming = 0.2e-6;  // Reading the clock twice costs a quarter of this.
/// A chunk that another thread takes over moves its data between their caches, which costs a
/// shorter one more than the balance gains.
static const double kShortestChunk = 10e-6;
static const double kLongestChunk = 2e-3;

/// Enough for a thread that starts late or runs slowly to be relieved of most of its share.
static const double kChunksPerThread = 16;
static const double kMostChunks = 1 << 30;

static const int64_t kNoChunk = INT64_MAX;
static const int64_t kClaiming = -1;

/// A seat starts on the same share of the chunks every time, so that its data is still in its
/// cache, and then takes what is left of the others'.
typedef struct {
  int64_t next;
  int64_t end;
  int64_t running;  ///< The chunk that the seat is running, whoever's it is.
  int64_t busy_nanoseconds;
} __attribute__((aligned(64))) Share;

typedef struct {
  RtLaunch launch;
  RtPartition partition;
  int seats;
  Share* shares;
  int is_cut_short;
  int is_locked;  ///< Whoever sets it may write the rest.
  int64_t failed_chunk;
  RtTask* failure;
} Job;

static void keep_failure(Job* job, int64_t chunk, const RtTask* task) {
  while (__atomic_exchange_n(&job->is_locked, 1, __ATOMIC_ACQUIRE) != 0) sched_yield();
  if (chunk < RT_LOAD(job->failed_chunk)) {
    *job->failure = *task;
    RT_STORE(job->failed_chunk, chunk);
  }
  __atomic_store_n(&job->is_locked, 0, __ATOMIC_RELEASE);
  // A lower chunk may be waiting for the one that failed, as at a spin lock.
  if (job->launch.traits.waits) RT_STORE(*job->launch.stop, 1);
}

/// Gives false if the stop flag cut it short.
static bool run_chunk(Job* job, int seat, int64_t chunk) {
  if (RT_LOAD(*job->launch.stop) != 0) return false;
  RtTask task;
  RtStatus status = kRtFinished;
  int64_t position = rt_start_of_chunk(&job->partition, chunk);
  const int64_t end = rt_start_of_chunk(&job->partition, chunk + 1);
  while (status == kRtFinished && position < end) {
    position = rt_next_box(&job->partition, position, end, &task);
    status = job->launch.run_box(job->launch.host, seat, &task);
  }
  if (status == kRtFailed) keep_failure(job, chunk, &task);
  return status != kRtInterrupted;
}

static void run_share(Job* job, int seat, Share* share) {
  Share* own = &job->shares[seat];
  while (__atomic_load_n(&share->next, __ATOMIC_RELAXED) < share->end) {
    RT_STORE(own->running, kClaiming);
    const int64_t chunk = __atomic_fetch_add(&share->next, 1, __ATOMIC_SEQ_CST);
    if (chunk >= share->end) return;
    RT_STORE(own->running, chunk);
    if (chunk > RT_LOAD(job->failed_chunk)) return;
    if (!run_chunk(job, seat, chunk)) {
      RT_STORE(job->is_cut_short, 1);
      return;
    }
  }
}

/// Every chunk below the failure has been claimed by now. Once none is still running, the failure
/// is the lowest, and a chunk above it that never ends must not hold it up.
static void stop_chunks_above_failure(Job* job) {
  for (int seat = 0; seat < job->seats; ++seat) {
    if (RT_LOAD(job->shares[seat].running) < RT_LOAD(job->failed_chunk)) return;
  }
  RT_STORE(*job->launch.stop, 1);
}

static void take_part(void* work, int64_t seat) {
  Job* job = (Job*)work;
  if (seat < 0 || seat >= job->seats) return;
  const int64_t start = rt_nanoseconds();
  for (int step = 0; step < job->seats; ++step) {
    run_share(job, (int)seat, &job->shares[(seat + step) % job->seats]);
  }
  RT_STORE(job->shares[seat].running, kNoChunk);
  job->shares[seat].busy_nanoseconds += rt_nanoseconds() - start;
  if (RT_LOAD(job->failed_chunk) != kNoChunk) stop_chunks_above_failure(job);
}

RT_API RtStatus rt_run_chunks(const RtLaunch* launch, RtSchedule schedule,
                              int64_t* busy_nanoseconds, RtTask* failure) {
  const RtPartition partition = rt_cut_grid(&launch->grid, schedule.chunks, schedule.threads);
  const int seats = (int)rt_min(schedule.threads, partition.chunks);
  char* room = (char*)__builtin_alloca(sizeof(Share) * (size_t)(seats + 1));
  Share* shares = (Share*)(void*)(room + (0 - (uintptr_t)room) % sizeof(Share));
  int64_t first = 0;
  for (int seat = 0; seat < seats; ++seat) {
    const int64_t count = partition.chunks / seats + (seat < partition.chunks % seats ? 1 : 0);
    const Share share = {first, first + count, kNoChunk, 0};
    shares[seat] = share;
    first += count;
  }
  Job job = {*launch, partition, seats, shares, 0, 0, kNoChunk, failure};
  if (seats == 1) {
    take_part(&job, 0);
  } else if (launch->parallel_for != NULL) {
    launch->parallel_for(launch->user, seats, take_part, &job);
  } else {
    rt_run_on_pool(seats, take_part, &job);
  }
  for (int seat = 0; seat < seats; ++seat) *busy_nanoseconds += shares[seat].busy_nanoseconds;
  if (job.failed_chunk != kNoChunk) return kRtFailed;
  return job.is_cut_short != 0 ? kRtInterrupted : kRtFinished;
}

static double clamped(double value, double least, double most) {
  return value < least ? least : value > most ? most : value;
}

static RtSchedule plan_schedule(double seconds, int most_threads) {
  const int threads = (int)clamped(seconds / kRtWorthAThread, 1, most_threads);
  const double for_balance =
      threads > 1 ? clamped(seconds / kShortestChunk, threads, threads * kChunksPerThread) : 1;
  const int64_t chunks = (int64_t)clamped(seconds / kLongestChunk, for_balance, kMostChunks);
  const RtSchedule schedule = {chunks / threads * threads, threads};
  return schedule;
}

static void learn_rate(double* rate, double measured) {
  // Page faults and other processes only ever add time, so a quicker launch is believed at once.
  const double known = rt_expected_seconds(1, rate);
  double learnt = measured < known ? measured : (measured + known) / 2;
  __atomic_store(rate, &learnt, __ATOMIC_RELAXED);
}

RT_API RtStatus rt_launch(const RtLaunch* launch, int most_threads, double operations, double* rate,
                          RtTask* failure) {
  const double seconds = rt_expected_seconds(operations, rate);
  const bool is_timed = seconds >= kWorthTiming || launch->traits.unbounded;
  int64_t busy = 0;
  RtStatus status = kRtFinished;
  if (rt_is_brief(seconds)) {
    RtTask* whole = failure;
    memset(whole->begin, 0, sizeof whole->begin);
    memcpy(whole->end, launch->grid.programs, sizeof whole->end);
    whole->owners = 0;
    whole->owner = 0;
    if (is_timed) busy -= rt_nanoseconds();
    status = launch->run_box(launch->host, 0, whole);
    if (is_timed) busy += rt_nanoseconds();
  } else {
    // On one thread, lines come out in the order of the programs.
    const RtSchedule schedule = plan_schedule(seconds, launch->traits.prints ? 1 : most_threads);
    status = rt_run_chunks(launch, schedule, &busy, failure);
  }
  if (status == kRtFinished && is_timed && operations >= 1) {
    learn_rate(rate, 1e-9 * (double)busy / operations);
  }
  return status;
}
