#include "rt/ranges.h"

#include <stddef.h>

enum { kUnknownLoopLength = 1000 };

static RtRange anything(void) {
  return rt_between(INT64_MIN, INT64_MAX);
}

static RtRange nothing(void) {
  return rt_between(0, -1);
}

/// Gives false if the result overflows. A divisor is positive, and a shift is not negative.
static bool apply(int rule, int64_t a, int64_t b, int64_t* result) {
  switch (rule) {
    case kRtAdd: return !__builtin_add_overflow(a, b, result);
    case kRtSub: return !__builtin_sub_overflow(a, b, result);
    case kRtMul: return !__builtin_mul_overflow(a, b, result);
    case kRtShr: *result = a >> rt_min(b, 63); return true;
    case kRtFloorDiv: *result = a / b - (a % b < 0 ? 1 : 0); return true;
    case kRtTruncDiv: *result = a / b; return true;
    case kRtMin: *result = rt_min(a, b); return true;
    default: *result = rt_max(a, b); return true;
  }
}

/// For an operation that is monotonic in each operand.
static RtRange over_corners(int rule, RtRange a, RtRange b) {
  RtRange result = nothing();
  for (int corner = 0; corner < 4; ++corner) {
    int64_t value = 0;
    if (!apply(rule, corner < 2 ? a.low : a.high, corner % 2 == 0 ? b.low : b.high, &value)) {
      return anything();
    }
    result = rt_hull(result, rt_between(value, value));
  }
  return result;
}

static RtRange remainder_range(int rule, RtRange a, RtRange b) {
  if (b.low < 0) return anything();
  if (a.low >= 0 && a.high < b.low) return a;
  const int64_t most = rt_max(b.high - 1, 0);
  if (a.low >= 0) return rt_between(0, rt_min(a.high, most));
  return rt_between(rule == kRtMod ? 0 : -most, most);
}

static RtRange bitwise_range(int rule, RtRange a, RtRange b) {
  if (rule == kRtAnd && a.low >= 0)
    return rt_between(0, b.low >= 0 ? rt_min(a.high, b.high) : a.high);
  if (rule == kRtAnd && b.low >= 0) return rt_between(0, b.high);
  // Above these bits, each operand has only copies of its sign.
  const uint64_t bits = (uint64_t)(rt_max(a.high, ~a.low) | rt_max(b.high, ~b.low));
  const int64_t high = bits == 0 ? 0 : (int64_t)(UINT64_MAX >> __builtin_clzll(bits));
  return rt_between(a.low < 0 || b.low < 0 ? ~high : 0, high);
}

static RtRange unwrapped_range(int rule, RtRange a, RtRange b) {
  const RtRange zero = rt_between(0, 0);
  switch (rule) {
    case kRtAdd:
    case kRtSub:
    case kRtMul:
    case kRtMin:
    case kRtMax: return over_corners(rule, a, b);
    case kRtNeg: return over_corners(kRtSub, zero, a);
    case kRtAbs:
      if (!rt_is_modest(a)) return anything();
      return rt_meet(rt_hull(a, over_corners(kRtSub, zero, a)), rt_between(0, INT64_MAX));
    case kRtShl:
      if (!rt_is_within(b, rt_between(0, 62))) return anything();
      return over_corners(kRtMul, a, rt_between(INT64_C(1) << b.low, INT64_C(1) << b.high));
    case kRtShr: return b.low >= 0 ? over_corners(rule, a, b) : rt_hull(a, rt_between(-1, 0));
    case kRtFloorDiv:
    case kRtTruncDiv:
      if (b.low < 0) return anything();
      return b.low > 0 ? over_corners(rule, a, b) : rt_hull(a, zero);
    case kRtMod:
    case kRtTruncRem: return remainder_range(rule, a, b);
    case kRtAnd:
    case kRtOr:
    case kRtXor: return bitwise_range(rule, a, b);
    case kRtCast: return a;
    default: return anything();
  }
}

RT_API RtRange rt_operation_range(const RtNode* node, RtRange a, RtRange b) {
  if (rt_is_empty(a) || rt_is_empty(b)) return nothing();
  const int rule = node->rule;
  const bool ignores_sign =
      rule == kRtAdd || rule == kRtSub || rule == kRtMul || rule == kRtAnd || rule == kRtCast;
  if (node->is_uint64 && !ignores_sign && (a.low < 0 || b.low < 0)) return anything();
  const RtRange result = unwrapped_range(rule, a, b);
  return rt_is_within(result, node->fixed) ? result : node->fixed;
}

RT_API RtRange rt_index_range(RtRange start, RtRange stop, RtRange step) {
  RtRange index = nothing();
  if (rt_is_empty(start) || rt_is_empty(stop) || rt_is_empty(step)) return index;
  if (step.high > 0 && start.low < stop.high) index = rt_between(start.low, stop.high - 1);
  if (step.low < 0 && start.high > stop.low)
    index = rt_hull(index, rt_between(stop.low + 1, start.high));
  if (step.low > 0 && step.low == step.high && rt_is_modest(index) && !rt_is_empty(index) &&
      rt_is_modest(start) && start.high - start.low < step.low) {
    // Every start lies within one step, so the last round begins at a known multiple of it.
    const int64_t last_round = (index.high - start.low) / step.low * step.low;
    index.high = rt_min(index.high, start.high + last_round);
  }
  return index;
}

RT_API RtRange rt_node_range(const RtNode* node, const RtRange* ranges, const int64_t* words) {
  if (node->rule == kRtFixed || (node->rule == kRtWord && words == NULL)) return node->fixed;
  if (node->rule == kRtWord) return rt_between(words[node->a], words[node->a]);
  const RtRange a = ranges[node->a];
  const RtRange b = ranges[node->b];
  if (node->rule == kRtHull) return rt_hull(a, b);
  if (node->rule == kRtProvided) return rt_is_within(b, ranges[node->c]) ? a : anything();
  if (rt_is_empty(a) || rt_is_empty(b)) return nothing();
  int64_t bound = 0;
  switch (node->rule) {
    case kRtIndex: return rt_index_range(a, b, ranges[node->c]);
    case kRtMeet: return rt_meet(a, b);
    case kRtAtMost:
      return apply(kRtAdd, b.high, node->fixed.low, &bound)
                 ? rt_meet(a, rt_between(INT64_MIN, bound))
                 : a;
    case kRtAtLeast:
      return apply(kRtAdd, b.low, node->fixed.low, &bound)
                 ? rt_meet(a, rt_between(bound, INT64_MAX))
                 : a;
    case kRtExcept:
      if (b.low != b.high) return a;
      if (a.low == a.high) return a.low == b.low ? nothing() : a;
      return rt_between(a.low + (a.low == b.low ? 1 : 0), a.high - (a.high == b.low ? 1 : 0));
    default: return rt_operation_range(node, a, b);
  }
}

/// Bounds that come from memory span their whole type, which says nothing.
static bool is_known_bound(RtRange bound) {
  return bound.low == bound.high || bound.low > INT32_MIN;
}

RT_API double rt_loop_length(RtRange start, RtRange stop, RtRange step) {
  if (rt_is_empty(start) || rt_is_empty(stop)) return 0;
  if (!is_known_bound(start) || !is_known_bound(stop) || (step.low <= 0 && step.high >= 0)) {
    return (int)kUnknownLoopLength;
  }
  const bool rises = step.low > 0;
  const int64_t low = rises ? start.low : stop.low;
  const int64_t high = rises ? stop.high : start.high;
  if (low >= high) return 0;
  const uint64_t stride = rises ? (uint64_t)step.low : 0 - (uint64_t)step.high;
  const uint64_t length = ((uint64_t)high - (uint64_t)low - 1) / stride + 1;
  return (double)length;
}
