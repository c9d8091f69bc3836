#include "passes/tiles/split_padding.h"

#include <limits>
#include <optional>

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"

namespace lanewise::passes::tiles {
namespace {

using namespace ir;
using enum Opcode;

/// The least lengths that repay a second loop. A block with an offset is one of several along its
/// row, of which only the last has padding.
constexpr std::int64_t kLeastLength = 256;
constexpr std::int64_t kLeastLengthWithOffset = 4096;
/// The padding starts at a multiple of this, so that no vector lies across both loops.
constexpr std::int64_t kGrain = 64;

/// The comparison `offset + index < limit`.
struct Edge {
  const Op* test;
  Value* offset;  ///< May be null.
  Value* limit;
};

std::optional<Edge> edge_in(const Value* mask, const Op& loop, int depth = 0) {
  if (const Op* both = made_by(mask, And); both != nullptr && depth < 4) {
    const std::optional<Edge> first = edge_in(both->operands[0], loop, depth + 1);
    return first ? first : edge_in(both->operands[1], loop, depth + 1);
  }
  const Op* test = made_by(mask, Lt);
  if (test == nullptr || is_defined_in(test->operands[1], loop.body())) return std::nullopt;
  const Value* index = loop.body().arguments[0];
  if (test->operands[0] == index) return Edge{test, nullptr, test->operands[1]};
  const Op* sum = made_by(test->operands[0], Add);
  if (sum == nullptr || constant_trip_count(loop) < kLeastLengthWithOffset) return std::nullopt;
  const std::size_t at = position_in(sum->operands, index);
  if (at > 1 || is_defined_in(sum->operands[1 - at], loop.body())) return std::nullopt;
  return Edge{test, sum->operands[1 - at], test->operands[1]};
}

bool is_load_or_store(const Op& op) {
  return op.is(Load) || op.is(Store);
}

std::optional<Edge> find_edge(const Op& op) {
  if (!op.is(For) || op.loop_kind() != LoopKind::Independent || op.stop()->type != kInt ||
      constant_integer(op.start()) != 0 || constant_integer(op.step()) != 1 ||
      constant_trip_count(op) < kLeastLength ||
      contains(op.body(), [](const Op& inner) { return !inner.regions.empty(); })) {
    return std::nullopt;
  }
  for (const Op* inner : op.body().ops) {
    if (!is_load_or_store(*inner)) continue;
    if (const std::optional<Edge> edge = edge_in(inner->mask(), op)) return edge;
  }
  return std::nullopt;
}

class PaddingSplitter : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Op& op) override {
    if (&op == failing_) return bind(op.result(), build.boolean(false));
    if (is_load_or_store(op) && is_false(lookup(op.mask()))) {
      if (op.is(Load)) bind(op.result(), lookup(op.value()));
      return;
    }
    const std::optional<Edge> edge = find_edge(op);
    if (!edge) return copy(op);
    Value* middle = start_of_padding(*edge, op.stop());
    const Values carried = build_part(op, op.start(), middle, lookup(op.initial()));
    const auto pad = [&] {
      failing_ = edge->test;
      return build_part(op, middle, op.stop(), carried);
    };
    const auto skip = [&] { return Values(carried); };
    bind(op.results, build.branch(build.less(middle, op.stop()), pad, skip));
  }

  /// How many lanes come before the edge, or all of them if the sum wraps in some lane.
  Value* count_before(const Edge& edge, Value* length) {
    Value* limit = lookup(edge.limit);
    if (edge.offset == nullptr) return limit;
    Value* offset = lookup(edge.offset);
    Value* greatest = build.integer(std::numeric_limits<std::int64_t>::max());
    Value* wraps = build.less(build.sub(greatest, length), offset);
    Value* end = build.min(build.max(limit, offset), build.add(offset, length));
    return build.select(wraps, length, build.sub(end, offset));
  }

  Value* start_of_padding(const Edge& edge, Value* length) {
    Value* count = build.min(build.max(count_before(edge, length), build.integer(0)), length);
    Value* grain = build.integer(kGrain);
    Value* grains = build.floor_div(build.add(count, build.integer(kGrain - 1)), grain);
    return build.min(build.mul(grains, grain), length);
  }

  Values build_part(const Op& loop, Value* start, Value* stop, const Values& initial) {
    build.location = loop.location;
    const auto body = [&](Value* index, const Values& carried) {
      return inline_iteration(loop, index, carried);
    };
    return build.for_loop(start, stop, loop.step(), initial, body, loop.loop_kind());
  }

  const Op* failing_ = nullptr;  ///< The test of the loop whose padding was last built.
};

}  // namespace

void split_padding(Function& function) {
  if (!contains(*function.body, [](const Op& op) { return find_edge(op).has_value(); })) return;
  Simplifier build(function);
  PaddingSplitter(build).run();
}

}  // namespace lanewise::passes::tiles
