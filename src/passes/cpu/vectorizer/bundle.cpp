// Making bundles, and moving values between their lanes.
#include "passes/cpu/vectorizer/bundle.h"

#include <algorithm>
#include <numeric>

#include "ir/identities.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

bool Piece::is_contiguous() const {
  const auto breaks = [](std::int64_t before, std::int64_t after) { return after != before + 1; };
  return !offsets.empty() && std::ranges::adjacent_find(offsets, breaks) == offsets.end();
}

Value* uniform_value(const Bundle& bundle) {
  const bool alike = std::ranges::count(bundle, bundle[0]) == std::ssize(bundle);
  return alike && bundle[0].is_same() ? bundle[0].value : nullptr;
}

Piece BundleBuilder::with_offsets(Value* base, Numbers offsets) {
  if (std::ranges::count(offsets, offsets[0]) == std::ssize(offsets)) {
    return {build_.add(base, build_.integer(offsets[0]))};
  }
  // Offsets stay small, so that sums and differences of them cannot overflow.
  const auto is_huge = [](std::int64_t offset) {
    return !analysis::Interval::exactly(offset).fits_int32();
  };
  const bool has_huge = std::ranges::any_of(offsets, is_huge);
  Piece piece{base, std::move(offsets)};
  return has_huge ? Piece{vector(piece)} : piece;
}

Piece BundleBuilder::of_vector(Value* vector) {
  if (vector->is_constant) return {build_.function.constant(vector->type.element(), vector->bits)};
  if (const Op* splat = made_by(vector, Splat)) return {splat->operands[0]};
  const Op* lanes = made_by(vector, Lanes);
  if (lanes == nullptr || vector->type.scalar != Scalar::Int64) return {vector};
  return with_offsets(build_.integer(0), lanes->numbers);
}

Bundle BundleBuilder::ramp(Value* base, std::int64_t step) {
  Bundle bundle;
  for (int piece = 0; piece < shape.pieces; ++piece) {
    Numbers offsets(shape.lanes);
    for (int lane = 0; lane < shape.lanes; ++lane)
      offsets[lane] = (piece * shape.lanes + lane) * step;
    bundle.push_back(with_offsets(base, std::move(offsets)));
  }
  return bundle;
}

Value* BundleBuilder::ramp_base(const Bundle& bundle, std::int64_t& step) {
  const Numbers& first = bundle[0].offsets;
  if (first.empty()) return nullptr;
  step = first[1] - first[0];
  std::int64_t expected = first[0];
  for (const Piece& piece : bundle) {
    if (piece.value != bundle[0].value || piece.offsets.empty()) return nullptr;
    for (const std::int64_t offset : piece.offsets) {
      if (offset != expected) return nullptr;
      expected += step;
    }
  }
  return build_.add(bundle[0].value, build_.integer(first[0]));
}

Bundle BundleBuilder::of_vectors(std::span<Value* const> vectors) {
  Bundle bundle;
  for (Value* vector : vectors) bundle.push_back({vector});
  return bundle;
}

Value* BundleBuilder::vector(const Piece& piece) {
  if (piece.table_index != nullptr)
    return build_.make(Permute, piece.value->type, {piece.value, piece.table_index});
  Value* base = build_.splat(piece.value, shape.lanes);
  if (piece.offsets.empty()) return base;
  return build_.add(base, build_.make(Lanes, base->type, {}, piece.offsets));
}

Values BundleBuilder::vectors(const Bundle& bundle) {
  Values result;
  for (const Piece& piece : bundle) result.push_back(vector(piece));
  return result;
}

Value* BundleBuilder::any(const Bundle& mask) {
  Value* merged = build_.boolean(false, shape.lanes);
  for (const Piece& piece : mask) {
    if (piece.value->is_constant && piece.value->bits != 0) return build_.boolean(true);
    if (made_by(piece.value, Lanes) != nullptr) return build_.boolean(true);
    merged = build_.bit_or(merged, vector(piece));
  }
  return build_.any(merged);
}

Value* BundleBuilder::all(const Bundle& mask) {
  Value* merged = build_.boolean(true, shape.lanes);
  for (const Piece& piece : mask) merged = build_.bit_and(merged, vector(piece));
  return build_.all(merged);
}

Value* BundleBuilder::first_lane(const Bundle& mask) {
  Value* lane = nullptr;
  for (std::int64_t piece = std::ssize(mask) - 1; piece >= 0; --piece) {
    Value* bools = mask[piece].value;
    // With no lane set the answer is unused, but it must still be a lane.
    Value* within =
        build_.bit_and(build_.make(FirstLane, kInt, {bools}), build_.integer(shape.lanes - 1));
    Value* here = build_.add(within, build_.integer(piece * shape.lanes));
    lane = lane == nullptr ? here : build_.select(build_.any(bools), here, lane);
  }
  return lane;
}

Value* BundleBuilder::last_lane(Bundle mask) {
  Numbers backward(shape.lanes);
  std::iota(backward.rbegin(), backward.rend(), 0);
  std::ranges::reverse(mask);
  for (Piece& piece : mask) piece = {build_.shuffle(vector(piece), vector(piece), backward)};
  return build_.sub(build_.integer(std::ssize(mask) * shape.lanes - 1), first_lane(mask));
}

Value* BundleBuilder::reduce(Opcode opcode, const Bundle& bundle) {
  Values parts = vectors(bundle);
  for (std::size_t half = parts.size() / 2; half > 0; half /= 2) {
    for (std::size_t at = 0; at < half; ++at)
      parts[at] = build_.apply(opcode, {parts[at], parts[at + half]});
  }
  Value* rest = parts[0];
  for (int half = shape.lanes / 2; half > 0; half /= 2) {
    // No register has fewer than four lanes, so the last steps keep that many.
    const int kept = std::min(std::max(half, 4), shape.lanes);
    Numbers low(kept);
    std::iota(low.begin(), low.end(), 0);
    Numbers high = low;
    for (std::int64_t& lane : high) lane ^= half;
    rest =
        build_.apply(opcode, {build_.shuffle(rest, rest, low), build_.shuffle(rest, rest, high)});
  }
  return build_.extract(rest, build_.integer(0));
}

Bundle BundleBuilder::prefix_sums(const Bundle& bundle) {
  Bundle sums;
  for (Value* sum : vectors(bundle)) {
    Numbers moved(shape.lanes);
    for (int distance = 1; distance < shape.lanes; distance *= 2) {
      std::iota(moved.begin(), moved.end(), shape.lanes - distance);
      sum = build_.add(sum, build_.shuffle(build_.zero(sum->type), sum, moved));
    }
    if (!sums.empty()) {
      Value* before = vector(sums.back());
      sum = build_.add(sum, build_.shuffle(before, before, Numbers(shape.lanes, shape.lanes - 1)));
    }
    sums.push_back(of_vector(sum));
  }
  return sums;
}

Value* BundleBuilder::extract(const Bundle& bundle, Value* lane) {
  if (Value* same = uniform_value(bundle)) return same;
  std::int64_t step = 0;
  if (Value* base = ramp_base(bundle, step))
    return build_.add(base, build_.mul(lane, build_.integer(step)));
  Value* within = build_.mod(lane, build_.integer(shape.lanes));
  Value* result = build_.extract(vector(bundle[0]), within);
  for (int piece = 1; piece < shape.pieces; ++piece) {
    Value* reached = build_.less_equal(build_.integer(std::int64_t{piece} * shape.lanes), lane);
    result = build_.select(reached, build_.extract(vector(bundle[piece]), within), result);
  }
  return result;
}

Value* BundleBuilder::pick(const Values& sources, const Numbers& positions) {
  const std::int64_t width = sources[0]->type.lanes;
  const std::int64_t count = std::ssize(positions);
  Numbers used;
  for (const std::int64_t position : positions) {
    if (std::ranges::count(used, position / width) == 0) used.push_back(position / width);
  }
  Value* result = nullptr;
  for (std::size_t pair = 0; pair < used.size(); pair += 2) {
    const std::int64_t first = used[pair];
    const std::int64_t second = used[std::min(pair + 1, used.size() - 1)];
    Numbers lanes(count);
    Numbers blend(count);
    for (std::int64_t at = 0; at < count; ++at) {
      const std::int64_t source = positions[at] / width;
      lanes[at] = positions[at] % width + (source != first && source == second ? width : 0);
      blend[at] = at + (source == first || source == second ? count : 0);
    }
    Value* part = build_.shuffle(sources[first], sources[second], lanes);
    result = result == nullptr ? part : build_.shuffle(result, part, blend);
  }
  return result;
}

}  // namespace lanewise::passes::cpu::vectorizer
