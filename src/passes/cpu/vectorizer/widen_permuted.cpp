// Loads that read whole vectors and permute them, in the place of a gather.
#include <algorithm>
#include <bit>

#include "ir/constant.h"
#include "passes/cpu/vectorizer/widener.h"
#include "passes/cpu/vectorizer/windows.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

namespace {

constexpr std::int64_t kMostTableVectors = 4;

}  // namespace

/// Null if the lanes lie too far apart. Idle lanes get any value.
Value* Widener::load_through_windows(const Op& op, const Piece& index, const Piece& lanes) {
  const Scalar element = op.result()->type.scalar;
  const auto [below, above] =
      is_true(op.mask()) ? reach_of_neighbours(op) : std::pair<std::int64_t, std::int64_t>{};
  const std::int64_t low = std::ranges::min(index.offsets) + below;
  const std::int64_t high = std::ranges::max(index.offsets) + above;
  const bool from_words = picks_from_words(element, index);
  const int widest =
      from_words ? widening_.target.vector_bytes / byte_size(element) : bundles.shape.lanes;
  const int width = static_cast<int>(
      std::min<std::uint64_t>(std::bit_floor(static_cast<std::uint64_t>(high - low + 1)), widest));
  const std::optional<Windows> windows = cover(index.offsets, width, low, high);
  if (!windows) return nullptr;
  Value* buffer = lookup(op.buffer());
  const auto at = [&](std::int64_t offset) {
    return build.add(index.value, build.integer(offset));
  };
  const auto load_where = [&](Value* wanted) {
    Values parts;
    for (const std::int64_t start : windows->starts)
      parts.push_back(build.load(buffer, at(start), wanted, build.zero(Type::of(element, width))));
    return Values{from_words ? pick_from_words(parts, windows->positions)
                             : bundles.pick(parts, windows->positions)};
  };
  if (lanes.is_same()) return load_where(lanes.value)[0];
  const auto load_masked = [&] {
    const std::optional<Windows> masked = masked_windows(index.offsets);
    if (!masked) return Values{build.load(buffer, index_vector(op, index), lanes.value)};
    const int count = bundles.shape.lanes;
    Values parts;
    for (std::size_t window = 0; window < masked->starts.size(); ++window) {
      Value* wanted =
          build.shuffle(lanes.value, build.boolean(false, count), masked->lanes_of(window, count));
      parts.push_back(build.load(buffer, at(masked->starts[window]), wanted,
                                 build.zero(Type::of(element, count))));
    }
    return Values{bundles.pick(parts, masked->positions)};
  };
  if (!is_dense(op.buffer())) return load_masked()[0];
  // Away from the buffer's ends, the elements of idle lanes may be read too.
  Value* size = build.cast(build.size(buffer), Scalar::UInt64);
  const auto exists = [&](std::int64_t offset) {
    return build.less(build.cast(at(offset), Scalar::UInt64), size);
  };
  return build.branch(
      build.bit_and(exists(low), exists(high)), [&] { return load_where(nullptr); }, load_masked,
      kLikely)[0];
}

/// Lanes that a clamp has moved or a scale has spread may still lie within a few vectors of the
/// tensor, which are then permuted. Null if the target cannot do that.
Value* Widener::load_from_window(const Op& op, Value* indices, Value* lanes, int vectors,
                                 const Builder::Branch& gather) {
  const Target& target = widening_.target;
  const Type type = op.result()->type.with_lanes(bundles.shape.lanes);
  if (!target.has_permute || type.lanes != target.lanes() || byte_size(type.scalar) != 4 ||
      !is_dense(op.buffer()) || !facts_.is_small(op.buffer())) {
    return nullptr;
  }
  Value* buffer = lookup(op.buffer());
  Value* narrow = build.cast(indices, Scalar::Int32);
  const int length = vectors * type.lanes;
  Value* last = build.sub(build.size(buffer), build.integer(length));
  Value* first = build.cast(build.extract(narrow, build.integer(0)), Scalar::Int64);
  if (made_by(op.index(), Xor) != nullptr) first = build.bit_and(first, build.integer(-type.lanes));
  Value* start = build.min(build.max(first, build.integer(0)), last);
  Value* places = build.sub(narrow, build.splat(build.cast(start, Scalar::Int32), type.lanes));
  Value* distances = build.cast(places, Scalar::UInt32);
  Value* is_near = build.less(distances, build.integer(distances->type, length));
  Value* fits = build.all(build.bit_or(is_near, build.bit_not(build.splat(lanes, type.lanes))));
  const auto permuted = [&] {
    Value* found = nullptr;
    for (int from = 0; from < length; from += type.lanes) {
      Value* window =
          build.load(buffer, build.add(start, build.integer(from)), nullptr, build.zero(type));
      Value* part = build.make(Permute, type, {window, places});
      found = found == nullptr ? part
                               : build.select(build.less(places, build.integer(places->type, from)),
                                              found, part);
    }
    return Values{found};
  };
  return build.branch(build.bit_and(build.less_equal(build.integer(0), last), fits), permuted,
                      gather, vectors > 1 ? kLikely : "")[0];
}

/// A load from the first few elements of a buffer, as permutations of them. Null for any other.
Value* Widener::look_up(const Op& op, const Piece& index) {
  const Target& target = widening_.target;
  const Scalar element = op.result()->type.scalar;
  const int lanes = bundles.shape.lanes;
  const analysis::Interval range = facts_.range(op.index()).meet(facts_.indices(op.buffer()));
  const int in_a_word = std::max(4 / byte_size(element), 1);
  const int in_a_vector = lanes * in_a_word;
  if (!target.has_permute || lanes != target.lanes() || !is_dense(op.buffer()) ||
      private_arrays_.contains(op.buffer()) || byte_size(element) > 4 || element == Scalar::Bool ||
      is_narrow_float(element) || range.is_empty() ||
      !range.within({0, kMostTableVectors * in_a_vector - 1})) {
    return nullptr;
  }
  Value* buffer = lookup(op.buffer());
  Value* chooser = build.cast(bundles.vector(index), Scalar::Int32);
  const auto number = [&](std::int64_t value) { return build.integer(chooser->type, value); };
  Value* word =
      build.apply(Shr, {chooser, number(std::countr_zero(static_cast<unsigned>(in_a_word)))});
  Value* size =
      build.cast(build.min(build.size(buffer), build.integer(range.high + 1)), Scalar::Int32);
  Value* found = nullptr;
  for (std::int64_t first = 0; first <= range.high; first += in_a_vector) {
    Value* places = build.make(Iota, kInt32.with_lanes(in_a_vector));
    Value* exists = build.less(build.add(places, build.integer(places->type, first)),
                               build.splat(size, in_a_vector));
    Value* table = build.load(buffer, build.integer(first), exists,
                              build.zero(Type::of(element, in_a_vector)));
    if (in_a_word > 1) table = build.make(Pack, chooser->type, {table});
    Value* part = build.make(Permute, table->type, {table, word});
    found = found == nullptr ? part : build.select(build.less(chooser, number(first)), found, part);
  }
  if (in_a_word == 1) return found;
  Value* shift = build.bit_and(build.mul(chooser, number(bit_size(element))), number(24));
  return build.cast(build.apply(Shr, {found, shift}), element);
}

}  // namespace lanewise::passes::cpu::vectorizer
