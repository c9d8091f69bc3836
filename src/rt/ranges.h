// The ranges of a launch's integers, from which its claims are proved. The compiler's analyses use
// the same rules.
#pragma once

#include "rt/base.h"

RT_BEGIN_DECLS

/// The integers from `low` to `high`. The compiler's `Interval` is read as one.
typedef struct __attribute__((may_alias)) {
  int64_t low;
  int64_t high;
} RtRange;

typedef enum {
  kRtFixed,     ///< `fixed`
  kRtWord,      ///< The launch's word `a`, or `fixed` if there is no launch
  kRtIndex,     ///< Of `range(a, b, c)`
  kRtHull,      ///< Either `a` or `b`
  kRtMeet,      ///< Both `a` and `b`
  kRtAtMost,    ///< `a`, given that it is at most `b + fixed.low`
  kRtAtLeast,   ///< `a`, given that it is at least `b + fixed.low`
  kRtExcept,    ///< `a`, given that it is not `b`
  kRtProvided,  ///< `a` if `b` is within `c`, or else anything
  // Operations on `a` and `b`, in a type that holds `fixed`.
  kRtAdd,
  kRtSub,
  kRtMul,
  kRtNeg,
  kRtAbs,
  kRtShl,
  kRtShr,
  kRtFloorDiv,
  kRtTruncDiv,
  kRtMod,
  kRtTruncRem,
  kRtMin,
  kRtMax,
  kRtAnd,
  kRtOr,
  kRtXor,
  kRtCast,
  kRtOther,
} RtRule;

/// How one range follows from earlier ones, which `a`, `b` and `c` number.
typedef struct {
  int rule;
  int a;
  int b;
  int c;
  RtRange fixed;
  bool is_uint64;
} RtNode;

static inline RtRange rt_between(int64_t low, int64_t high) {
  const RtRange range = {low, high};
  return range;
}

static inline bool rt_is_empty(RtRange range) {
  return range.low > range.high;
}

static inline bool rt_is_within(RtRange range, RtRange outer) {
  return rt_is_empty(range) || (outer.low <= range.low && range.high <= outer.high);
}

/// So far from the ends of int64_t that a few such values can be added without wrapping.
static inline bool rt_is_modest(RtRange range) {
  return rt_is_within(range, rt_between(-(INT64_C(1) << 60), INT64_C(1) << 60));
}

static inline RtRange rt_meet(RtRange a, RtRange b) {
  return rt_between(rt_max(a.low, b.low), rt_min(a.high, b.high));
}

static inline RtRange rt_hull(RtRange a, RtRange b) {
  if (rt_is_empty(a) || rt_is_empty(b)) return rt_is_empty(a) ? b : a;
  return rt_between(rt_min(a.low, b.low), rt_max(a.high, b.high));
}

/// The claim that an access makes.
static inline bool rt_is_in_bounds(RtRange index, RtRange limit) {
  return rt_is_empty(index) || (index.low >= 0 && index.high < limit.low);
}

/// What an operation can give. If it may wrap, that is its whole type.
RT_API RtRange rt_operation_range(const RtNode* node, RtRange a, RtRange b);
/// What the index of a `for` loop can be.
RT_API RtRange rt_index_range(RtRange start, RtRange stop, RtRange step);
/// `ranges` are those of the earlier nodes. Null `words` stand for any launch.
RT_API RtRange rt_node_range(const RtNode* node, const RtRange* ranges, const int64_t* words);
/// The most iterations of a loop with such bounds, or a guess if they say nothing.
RT_API double rt_loop_length(RtRange start, RtRange stop, RtRange step);

RT_END_DECLS
