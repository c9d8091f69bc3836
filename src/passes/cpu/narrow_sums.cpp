#include "passes/cpu/narrow_sums.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/evident_ranges.h"
#include "analysis/reductions.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using analysis::Interval;
using enum Opcode;

/// Each strip ends by reducing its vectors, which a shorter one would not pay for.
constexpr std::int64_t kShortestStrip = 256;

Interval range_of(const Value* value) {
  return analysis::EvidentRanges().of(value);
}

/// A carried integer to which each iteration only adds some terms.
struct Sum {
  std::size_t position = 0;
  Values terms;
  std::int64_t safe_trips = 0;  ///< So many iterations add less than 2^31.
};

/// Whether `value` is `carried` plus other values, which are then added to `terms`.
bool collect_terms(const Value* value, const Value* carried, Values& terms) {
  while (value != carried) {
    const Op* sum = made_by(value, Add);
    if (sum == nullptr || value->region != carried->region) return false;
    // The running sum may be anything, so an operand that is small is the term.
    const std::size_t term = range_of(sum->operands[1]).fits_int32() ? 1 : 0;
    terms.push_back(sum->operands[term]);
    value = sum->operands[1 - term];
  }
  std::ranges::reverse(terms);
  return !terms.empty();
}

std::optional<Sum> find_sum(const Op& loop, std::size_t position) {
  const Value* carried = loop.body().carried()[position];
  Sum sum{.position = position};
  if (carried->type != kInt || !collect_terms(loop.body().yields[position], carried, sum.terms) ||
      analysis::find_reduction(loop, position, MathMode::Strict) != Add) {
    return std::nullopt;
  }
  std::int64_t most = 1;
  for (const Value* term : sum.terms) {
    const Interval range = range_of(term);
    if (range.is_empty() || !range.fits_int32()) return std::nullopt;
    most += std::max(-range.low, range.high);
  }
  sum.safe_trips = INT32_MAX / most;
  return sum;
}

/// Only a plain count up from a constant is cut: its strips' ends cannot wrap.
bool may_cut(const Op& loop) {
  const auto has_more_than_arithmetic = [](const Op& op) {
    return op.is_loop() || op.has(kWrites | kEffect) || op.form() == Form::Array;
  };
  return loop.start()->is_constant && range_of(loop.start()).fits_int32() &&
         constant_integer(loop.step()) == 1 && !contains(loop.body(), has_more_than_arithmetic);
}

std::vector<Sum> find_sums(const Op& loop) {
  if (!loop.is(For) || loop.results.empty()) return {};
  std::int64_t needed = constant_trip_count(loop).value_or(INT64_MAX);
  if (may_cut(loop)) needed = std::min(needed, kShortestStrip);
  std::vector<Sum> sums;
  for (std::size_t at = 0; at < loop.results.size(); ++at) {
    const auto sum = find_sum(loop, at);
    if (sum && sum->safe_trips >= needed) sums.push_back(*sum);
  }
  return sums;
}

class Narrower : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Op& op) override {
    const std::vector<Sum> sums = find_sums(op);
    if (sums.empty()) return copy(op);
    const std::int64_t safe_trips = std::ranges::min(sums, {}, &Sum::safe_trips).safe_trips;
    Value* start = lookup(op.start());
    Value* stop = lookup(op.stop());
    if (constant_trip_count(op).value_or(INT64_MAX) <= safe_trips)
      return bind(op.results, run_strip(op, sums, start, stop, lookup(op.initial())));

    Value* length = build.integer(safe_trips & -kShortestStrip);
    const auto strip = [&](Value* first, const Values& carried) {
      return run_strip(op, sums, first, build.min(build.add(first, length), stop), carried);
    };
    bind(op.results, build.for_loop(start, stop, length, lookup(op.initial()), strip));
  }

  Values run_strip(const Op& loop, const std::vector<Sum>& sums, Value* start, Value* stop,
                   const Values& initial) {
    const auto body = [&](Value* index, const Values& carried) {
      // The wide sums are left unused, so they may start from anything of their type.
      Values arguments = carried;
      for (const Sum& sum : sums) arguments[sum.position] = initial[sum.position];
      Values next = inline_iteration(loop, index, arguments);
      for (const Sum& sum : sums) {
        Value*& total = next[sum.position] = carried[sum.position];
        for (Value* term : sum.terms)
          total = build.add(total, build.cast(lookup(term), Scalar::Int32));
      }
      return next;
    };
    Values narrow = initial;
    for (const Sum& sum : sums) narrow[sum.position] = build.zero(Type::of(Scalar::Int32));
    Values results =
        build.for_loop(start, stop, lookup(loop.step()), narrow, body, loop.loop_kind());
    build.location = loop.location;
    for (const Sum& sum : sums) {
      Value*& total = results[sum.position];
      total = build.add(initial[sum.position], build.cast(total, Scalar::Int64));
    }
    return results;
  }
};

}  // namespace

void narrow_sums(Function& function) {
  if (!contains(*function.body, [](const Op& op) { return !find_sums(op).empty(); })) return;
  ir::Simplifier builder(function);
  Narrower(builder).run();
}

}  // namespace lanewise::passes::cpu
