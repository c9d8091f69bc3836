// Loads under `bounds="zero"` whose indices have not been proved in range. Few ever pass an edge,
// so they should cost no more than a check does.
#include <algorithm>

#include "analysis/edge_tests.h"
#include "passes/cpu/vectorizer/widener.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

namespace {

constexpr std::int64_t kFarthestOffset = std::int64_t{1} << 30;
/// Beyond every buffer, and far from wrapping.
constexpr std::int64_t kFarthestIndex = std::int64_t{1} << 61;

bool has_near_offsets(const Piece& piece) {
  const auto is_near = [](std::int64_t offset) {
    return offset > -kFarthestOffset && offset < kFarthestOffset;
  };
  return piece.is_affine() && !piece.offsets.empty() && std::ranges::all_of(piece.offsets, is_near);
}

Value* clamp(Builder& build, Value* value, std::int64_t farthest) {
  return build.min(build.max(value, build.integer(-farthest)), build.integer(farthest));
}

/// Moves the edges to the lanes' constant offsets, so that the comparisons take few registers.
Bundle offsets_inside(Builder& build, const Bundle& index, Value* limit) {
  Bundle inside;
  for (const Piece& piece : index) {
    const int lanes = static_cast<int>(piece.offsets.size());
    Value* base = clamp(build, piece.value, kFarthestIndex);
    const auto relative = [&](Value* edge) {
      Value* distance = clamp(build, build.sub(edge, base), kFarthestOffset);
      return build.splat(build.cast(distance, Scalar::Int32), lanes);
    };
    Value* offsets = build.make(Lanes, kInt32.with_lanes(lanes), {}, piece.offsets);
    Value* has_begun = build.less_equal(relative(build.integer(0)), offsets);
    inside.push_back({build.bit_and(has_begun, build.less(offsets, relative(limit)))});
  }
  return inside;
}

}  // namespace

bool Widener::load_up_to_edge(const Op& op, const Bundle& index) {
  if (is_uniform(op.mask()) || private_arrays_.contains(op.buffer())) return false;
  const analysis::EdgeTests found = analysis::find_edge_tests(build.function, op);
  if (found.tests.size() != 1 || found.tests[0].index != op.index()) return false;
  Bundle wanted = bundles.uniform(build.boolean(true));
  for (Value* condition : found.others) wanted = bundles.apply(And, {wanted, get(condition)});
  const Bundle limit = get(found.tests[0].limit);
  const Bundle other = get(op.value());

  const auto load_where = [&](const Bundle& condition) {
    const Mask lanes = narrowed(condition);
    Bundle loaded;
    for (std::size_t at = 0; at < index.size(); ++at) {
      loaded.push_back(load_piece(op, index[at], lanes.lanes[at], other[at]));
    }
    return Bundles{loaded};
  };
  const auto load_all = [&] { return load_where(wanted); };
  const auto load_some = [&] {
    const bool is_compact =
        uniform_value(limit) != nullptr && std::ranges::all_of(index, has_near_offsets);
    const Bundle inside = is_compact ? offsets_inside(build, index, uniform_value(limit))
                                     : bundles.apply(Not, {out_of_range(index, limit)});
    return load_where(bundles.apply(And, {wanted, inside}));
  };
  Value* passes = surely_in_range(index, uniform_value(limit));
  set(op.result(),
      (passes != nullptr ? choose(passes, load_all, load_some, kLikely) : load_some())[0]);
  return true;
}

}  // namespace lanewise::passes::cpu::vectorizer
