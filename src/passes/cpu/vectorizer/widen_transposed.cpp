// Where each lane loads four neighbouring elements of a row of its own, one short load for each
// lane and a transposition in registers stand in for four gathers.
#include <algorithm>
#include <array>
#include <set>

#include "analysis/memory.h"
#include "ir/constant.h"
#include "passes/cpu/vectorizer/neighbours.h"
#include "passes/cpu/vectorizer/widener.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

namespace {

constexpr std::ptrdiff_t kOpsAroundQuad = 128;

/// The later ones would give the same if they stood in the place of `load`.
Neighbours find_movable_neighbours(const Function& function, const Op& load) {
  const auto may_overwrite = [&](const Op& op) {
    return op.has(kWrites) &&
           analysis::overlap(function, op.buffer(), load.buffer()) != analysis::Overlap::None;
  };
  return find_neighbours(load, kOpsAroundQuad, may_overwrite);
}

/// The distance to the first of four neighbours in a row, among which is the load itself.
std::optional<std::int64_t> find_quad(const std::set<std::int64_t>& distances) {
  for (std::int64_t first = 0; first > -kQuad; --first) {
    const auto count =
        std::distance(distances.lower_bound(first), distances.lower_bound(first + kQuad));
    if (count == kQuad) return first;
  }
  return std::nullopt;
}

Value* join(Builder& build, std::span<Value* const> parts) {
  if (parts.size() == 1) return parts[0];
  Value* low = join(build, parts.first(parts.size() / 2));
  Value* high = join(build, parts.subspan(parts.size() / 2));
  Numbers lanes(2 * low->type.lanes);
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] = std::int64_t(lane);
  return build.shuffle(low, high, lanes);
}

/// Transposes each square that the same four lanes of the four vectors make.
std::array<Value*, kQuad> transpose(Builder& build, const std::array<Value*, kQuad>& rows) {
  // In a pattern, 0 to 3 are lanes of the first vector and 4 to 7 of the second.
  const auto mix = [&](Value* first, Value* second, const std::array<int, kQuad>& pattern) {
    const int count = first->type.lanes;
    Numbers lanes(count);
    for (int lane = 0; lane < count; ++lane) {
      const int source = pattern[lane % kQuad];
      lanes[lane] = source / kQuad * count + lane / kQuad * kQuad + source % kQuad;
    }
    return build.shuffle(first, second, lanes);
  };
  Value* top_left = mix(rows[0], rows[1], {0, 4, 1, 5});
  Value* top_right = mix(rows[0], rows[1], {2, 6, 3, 7});
  Value* bottom_left = mix(rows[2], rows[3], {0, 4, 1, 5});
  Value* bottom_right = mix(rows[2], rows[3], {2, 6, 3, 7});
  return {mix(top_left, bottom_left, {0, 1, 4, 5}), mix(top_left, bottom_left, {2, 3, 6, 7}),
          mix(top_right, bottom_right, {0, 1, 4, 5}), mix(top_right, bottom_right, {2, 3, 6, 7})};
}

}  // namespace

bool needs_gather(const Piece& index) {
  if (index.is_same()) return false;
  if (!index.is_affine()) return true;
  const auto apart = [](std::int64_t a, std::int64_t b) { return std::abs(a - b) > kQuad; };
  return std::ranges::equal(std::span(index.offsets).subspan(1),
                            std::span(index.offsets).first(index.offsets.size() - 1), apart);
}

Values Widener::lanes_of(const Piece& piece) {
  Values lanes;
  // Two lanes leave a vector in one move.
  if (piece.scalar() == Scalar::UInt32) {
    Value* pairs = build.make(Pack, Type::of(Scalar::UInt64, bundles.shape.lanes / 2),
                              {bundles.vector(piece)});
    for (int pair = 0; pair < pairs->type.lanes; ++pair) {
      Value* both = build.extract(pairs, build.integer(pair));
      lanes.push_back(build.cast(both, Scalar::UInt32));
      lanes.push_back(build.apply(Shr, {both, build.integer(both->type, 32)}));
    }
    return lanes;
  }
  for (int lane = 0; lane < bundles.shape.lanes; ++lane) {
    lanes.push_back(piece.offsets.empty()
                        ? build.extract(bundles.vector(piece), build.integer(lane))
                        : build.add(piece.value, build.integer(piece.offsets[lane])));
  }
  return lanes;
}

/// For each of four neighbours from `offset` on, a vector of those that follow the lanes' starts.
std::array<Value*, kQuad> Widener::load_quads(Value* buffer, const Values& starts, Value* offset) {
  Value* nothing = build.zero(Type::of(buffer->type.scalar, kQuad));
  std::array<Value*, kQuad> rows{};
  for (int row = 0; row < kQuad; ++row) {
    Values parts;
    for (int lane = row; lane < bundles.shape.lanes; lane += kQuad) {
      parts.push_back(build.load(buffer, build.add(starts[lane], offset), nullptr, nothing));
    }
    rows.at(row) = join(build, parts);
  }
  return transpose(build, rows);
}

/// The reverse of `load_quads`.
void Widener::store_quads(Value* buffer, const Values& starts, Value* offset,
                          const std::array<Value*, kQuad>& columns) {
  const std::array<Value*, kQuad> rows = transpose(build, columns);
  for (int lane = 0; lane < bundles.shape.lanes; ++lane) {
    Value* row = rows.at(lane % kQuad);
    const int first = lane / kQuad * kQuad;
    build.store(buffer, build.add(starts[lane], offset),
                build.shuffle(row, row, {first, first + 1, first + 2, first + 3}));
  }
}

bool Widener::load_by_transposing(const Op& op) {
  if (auto early = loaded_early_.extract(&op)) {
    set(op.result(), std::move(early.mapped()));
    return true;
  }
  const auto all_run = [](const Piece& lanes) { return is_true(lanes.value); };
  if (!is_true(op.mask()) || !std::ranges::all_of(mask.lanes, all_run) ||
      op.result()->type.scalar == Scalar::Bool || private_arrays_.contains(op.buffer()) ||
      bundles.shape.lanes % kQuad != 0 || !std::ranges::all_of(get(op.index()), needs_gather)) {
    return false;
  }
  const Neighbours neighbours = find_movable_neighbours(build.function, op);
  const std::optional<std::int64_t> first = find_quad(neighbours.distances);
  if (!first) return false;

  const auto [base, offset] = split_constant(op.index());
  std::array<Bundle, kQuad> columns;
  for (const Piece& index : get(base)) {
    const std::array<Value*, kQuad> transposed =
        load_quads(lookup(op.buffer()), lanes_of(index), build.integer(offset + *first));
    for (int column = 0; column < kQuad; ++column) columns[column].push_back({transposed[column]});
  }
  set(op.result(), columns[-*first]);
  for (const auto& [load, distance] : neighbours.later) {
    const std::int64_t column = distance - *first;
    if (0 <= column && column < kQuad) loaded_early_[load] = columns[column];
  }
  return true;
}

}  // namespace lanewise::passes::cpu::vectorizer
