// One kernel of an export, and the choice among its variants.
#pragma once

#include "messages.h"
#include "ranges.h"

/// One call's box of programs. It is `cpu::Task` of the compiler's emit/llvm/abi.h.
typedef struct Task {
  int64_t begin[3];
  int64_t end[3];
  const int32_t* stop;
  void (*report)(struct Task* task);
  void* launch;
  int64_t site;
  int64_t details[kMostDetails];
} Task;

enum { kFinished, kFailed };

typedef int32_t Kernel(const int64_t* words, Task* task, void* scratch);

typedef struct {
  Kernel* kernel;
  int64_t scratch_bytes;
  /// Along the inner axis, a box must begin at a multiple of `granule`. It runs best on whole
  /// multiples of `width`.
  int64_t granule;
  int64_t width;
} Variant;

/// The range of `node` lies within `range`, or if there is a `limit`, below that node and from 0.
typedef struct {
  int node;
  int limit;
  Range range;
} Claim;

/// A loop, with the nodes of its bounds, and the operations in each run of its body.
typedef struct {
  int parent;
  int start;
  int stop;
  int step;
  double operations;
} Loop;

enum { kChecked, kProved, kFallback };

typedef struct {
  int variant;  ///< Or `kFallback`.
  double operations;
} Choice;

/// What earlier launches have taught.
typedef struct {
  double seconds_per_operation[2];  ///< For each variant, or zero until it has been timed.
  int is_taken;                     ///< Whoever sets it owns the rest, and the stage's `memo`.
  bool is_valid;
  Choice choice;
} History;

typedef struct Stage {
  /// The second is for the launches that prove all the claims, and the first for the others.
  Variant variants[2];
  int axis_order[3];  ///< From the axis that varies slowest in a box to the inner one.
  bool prints;
  int node_count;
  int claim_count;
  int loop_count;
  int word_count;
  const Node* nodes;
  const Claim* claims;
  const Loop* loops;  ///< The first is the kernel itself.
  const Site* sites;
  const int* words;  ///< The positions of those that the nodes read.
  int64_t* memo;     ///< Their values in the launch that `history` knows.
  History* history;
  /// The first so many claims show that threads do not collide. A launch that fails one of them
  /// goes to `fallback`, whose updates are atomic.
  int collision_claim_count;
  const struct Stage* fallback;
} Stage;

static inline bool claim_holds(const Claim* claim, const Range* ranges) {
  const Range range = ranges[claim->node];
  if (claim->limit < 0) return is_within(range, claim->range);
  return is_empty(range) || (range.low >= 0 && range.high < ranges[claim->limit].low);
}

static inline double loop_length(Range start, Range stop, Range step) {
  if (is_empty(start) || is_empty(stop)) return 0;
  // Bounds that come from memory span their whole type, which says nothing.
  const bool is_known = (start.low == start.high || start.low > INT32_MIN) &&
                        (stop.low == stop.high || stop.low > INT32_MIN);
  if (!is_known || (step.low <= 0 && step.high >= 0)) return 1000;
  const double length = step.low > 0 ? ((double)stop.high - (double)start.low) / (double)step.low
                                     : ((double)stop.low - (double)start.high) / (double)step.high;
  return length <= 0 ? 0 : length < 1 ? 1 : length;
}

/// Gives false if there is not enough memory.
static inline bool prove(const Stage* stage, const int64_t* words, Choice* choice) {
  Range* ranges = (Range*)malloc(sizeof(Range) * (size_t)stage->node_count +
                                 sizeof(double) * (size_t)stage->loop_count);
  if (ranges == NULL) return false;
  for (int at = 0; at < stage->node_count; ++at) {
    ranges[at] = node_range(&stage->nodes[at], ranges, words);
  }
  choice->variant = kProved;
  for (int at = 0; at < stage->claim_count && choice->variant == kProved; ++at) {
    if (claim_holds(&stage->claims[at], ranges)) continue;
    choice->variant = at < stage->collision_claim_count ? kFallback : kChecked;
  }
  double* runs = (double*)(void*)(ranges + stage->node_count);
  runs[0] = 1;
  choice->operations = 1 + stage->loops[0].operations;
  for (int at = 1; at < stage->loop_count; ++at) {
    const Loop* loop = &stage->loops[at];
    const double length = loop_length(ranges[loop->start], ranges[loop->stop], ranges[loop->step]);
    runs[at] = runs[loop->parent] * length < 1e30 ? runs[loop->parent] * length : 1e30;
    choice->operations += runs[at] * loop->operations;
  }
  free(ranges);
  return true;
}

/// The same, but a launch with the last one's sizes and integers proves nothing again.
static inline bool choose(const Stage* stage, const int64_t* words, Choice* choice) {
  History* history = stage->history;
  if (__atomic_exchange_n(&history->is_taken, 1, __ATOMIC_ACQUIRE) != 0) {
    return prove(stage, words, choice);
  }
  for (int at = 0; at < stage->word_count; ++at) {
    if (stage->memo[at] == words[stage->words[at]]) continue;
    stage->memo[at] = words[stage->words[at]];
    history->is_valid = false;
  }
  if (!history->is_valid) history->is_valid = prove(stage, words, &history->choice);
  const bool has_chosen = history->is_valid;
  *choice = history->choice;
  __atomic_store_n(&history->is_taken, 0, __ATOMIC_RELEASE);
  return has_chosen;
}

/// On one thread.
static inline double seconds_per_operation(const Stage* stage, int variant) {
  double rate = 0;
  __atomic_load(&stage->history->seconds_per_operation[variant], &rate, __ATOMIC_RELAXED);
  // Vector code does about 16 scalar operations in each cycle of a 3 GHz core.
  return rate > 0 ? rate : 1 / (16 * 3e9);
}

static inline void learn(const Stage* stage, Choice choice, double seconds) {
  // Page faults and other processes only ever add time, so a quicker launch is believed at once.
  const double known = seconds_per_operation(stage, choice.variant);
  double rate = seconds / choice.operations;
  if (rate > known) rate = (rate + known) / 2;
  __atomic_store(&stage->history->seconds_per_operation[choice.variant], &rate, __ATOMIC_RELAXED);
}
