#include "analysis/dependence.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <unordered_set>

#include "analysis/affine.h"
#include "analysis/memory.h"
#include "ir/constant.h"
#include "ir/written_buffers.h"

namespace lanewise::analysis {
namespace {

using namespace ir;
using enum Opcode;

constexpr int kMostOpsSearched = 256;
constexpr std::size_t kMaxPairs = 100'000;

/// Reads indices in terms of a loop's index and of values that the loop does not change.
class LoopIndices {
 public:
  LoopIndices(const Function& function, const Op& loop, const Facts& facts)
      : body_(loop.body()), values_(&facts), written_(function, body_) {}

  std::optional<Affine> of(const Value* value) {
    const Affine form = values_.of(value);
    budget_ = kMostOpsSearched;
    const auto is_known = [&](const Value* each) {
      return each == body_.arguments[0] || is_invariant(each);
    };
    return values_.all_unknowns(form, is_known) ? std::optional(form) : std::nullopt;
  }

 private:
  bool is_invariant(const Value* value) {
    if (!is_defined_in(value, body_)) return true;
    const Op* op = value->producer;
    if (op == nullptr || --budget_ < 0) return false;
    if (!op->has(kPure) && !(op->is(Load) && !written_.may_change(op->buffer()))) return false;
    return std::ranges::all_of(op->operands, [&](const Value* used) { return is_invariant(used); });
  }

  const Region& body_;
  AffineValues values_;
  WrittenBuffers written_;
  int budget_ = 0;
};

/// How many iterations apart two accesses to one buffer must be before they can meet.
std::int64_t meeting_distance(LoopIndices& indices, const Op& loop, const Op& store,
                              const Op& other) {
  const int index = AffineValues::unknown(loop.body().arguments[0]);
  const auto stored = indices.of(store.index());
  const auto touched = indices.of(other.index());
  const std::int64_t factor = stored ? stored->factor_of(index) : 0;
  if (!stored || !touched || factor == 0 || touched->factor_of(index) != factor) return 1;
  const Affine gap = *stored - *touched;
  const auto start = indices.of(loop.start());
  const auto stop = indices.of(loop.stop());
  // The two run over neighbouring ranges, as the halves of a row do.
  for (const std::int64_t sign : {1, -1}) {
    if (start && stop && gap == (*stop - *start) * (sign * factor)) return INT64_MAX;
  }
  if (!gap.terms.empty()) return 1;
  const std::int64_t advance = factor * static_cast<std::int64_t>(loop.step()->bits);
  if (gap.constant == 0 || gap.constant % advance != 0) return INT64_MAX;
  const std::int64_t distance = std::abs(gap.constant / advance);
  return distance >= constant_trip_count(loop).value_or(INT64_MAX) ? INT64_MAX : distance;
}

}  // namespace

Dependence find_dependence(const Function& function, const Op& loop, const Facts& facts) {
  std::vector<const Op*> accesses;
  std::unordered_set<const Op*> repeated;
  walk(loop.body(), [&](const Op& op) {
    if (op.has(kReads | kWrites)) accesses.push_back(&op);
    if (op.is_loop()) walk(op.body(), [&](const Op& inner) { repeated.insert(&inner); });
    if (op.is(While)) walk(*op.regions[0], [&](const Op& inner) { repeated.insert(&inner); });
  });
  LoopIndices indices(function, loop, facts);
  Dependence dependence;
  std::size_t pairs = 0;
  for (const Op* store : accesses) {
    if (!store->has(kWrites)) continue;
    for (const Op* other : accesses) {
      const Overlap shared = overlap(function, store->buffer(), other->buffer());
      const bool commute = store->has(kReduces) && other->opcode == store->opcode;
      // The lanes of one vector store are written in order.
      const bool ordered = store == other && !repeated.contains(store);
      if (shared == Overlap::None || commute || ordered) continue;
      std::int64_t width = 1;
      if (shared == Overlap::Same && ++pairs < kMaxPairs) {
        if (facts.range(store->index()).meet(facts.range(other->index())).is_empty()) continue;
        width = meeting_distance(indices, loop, *store, *other);
      }
      if (width < dependence.safe_width) dependence = {width, store->buffer()};
      if (width == 1) return dependence;
    }
  }
  return dependence;
}

bool follows_index(const Value* value, const Region& body) {
  AffineValues values;
  const Affine rest = values.of(value) - values.of(body.arguments[0]);
  return values.all_unknowns(rest, [&](const Value* each) { return !is_defined_in(each, body); });
}

}  // namespace lanewise::analysis
