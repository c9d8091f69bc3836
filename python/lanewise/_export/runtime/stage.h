// One kernel of an export, and the choice among its variants.
#pragma once

#include "messages.h"
#include "rt/launch.h"
#include "rt/ranges.h"

/// The last two are those of `RtGrid`.
typedef struct {
  RtKernel* kernel;
  int64_t scratch_bytes;
  int64_t granule;
  int64_t width;
} Variant;

/// The range of `node` lies within `range`, or if there is a `limit`, below that node and from 0.
typedef struct {
  int node;
  int limit;
  RtRange range;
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
  double rates[2];  ///< For each variant, what `rt_launch` has learnt.
  int is_taken;     ///< Whoever sets it owns the rest, and the stage's `memo`.
  bool is_valid;
  Choice choice;
} History;

typedef struct Stage {
  /// The second is for the launches that prove all the claims, and the first for the others.
  Variant variants[2];
  int axis_order[3];  ///< From the axis that varies slowest in a box to the inner one.
  int slices[3];      ///< A box counts these: so many along each axis of a program.
  bool by_columns;
  RtTraits traits;
  int node_count;
  int claim_count;
  int loop_count;
  int word_count;
  const RtNode* nodes;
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

static inline bool claim_holds(const Claim* claim, const RtRange* ranges) {
  const RtRange range = ranges[claim->node];
  if (claim->limit < 0) return rt_is_within(range, claim->range);
  return rt_is_in_bounds(range, ranges[claim->limit]);
}

/// Gives false if there is not enough memory.
static inline bool prove(const Stage* stage, const int64_t* words, Choice* choice) {
  RtRange* ranges = (RtRange*)malloc(sizeof(RtRange) * (size_t)stage->node_count +
                                     sizeof(double) * (size_t)stage->loop_count);
  if (ranges == NULL) return false;
  for (int at = 0; at < stage->node_count; ++at) {
    ranges[at] = rt_node_range(&stage->nodes[at], ranges, words);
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
    const double length =
        rt_loop_length(ranges[loop->start], ranges[loop->stop], ranges[loop->step]);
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
