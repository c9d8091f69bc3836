// Where the lanes' stores together fill a range of memory, as those of `out[3 * i]`,
// `out[3 * i + 1]` and `out[3 * i + 2]` do, shuffles and whole vectors stand in for masked stores
// or scatters.
#include <algorithm>
#include <functional>
#include <map>
#include <ranges>

#include "analysis/memory.h"
#include "ir/constant.h"
#include "passes/cpu/vectorizer/neighbours.h"
#include "passes/cpu/vectorizer/widener.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

namespace {

constexpr std::int64_t kMaxFields = 8;
constexpr std::ptrdiff_t kOpsAroundRecord = 256;

/// The distance from each lane's element to the next lane's, or 0 if that varies.
std::int64_t stride_of(const Bundle& index) {
  if (!index[0].is_affine() || index[0].offsets.size() < 2) return 0;
  const std::int64_t stride = index[0].offsets[1] - index[0].offsets[0];
  const auto follows = [&](std::int64_t before, std::int64_t after) {
    return after - before == stride;
  };
  const auto is_regular = [&](const Piece& piece) {
    return piece.is_affine() && !piece.offsets.empty() &&
           std::ranges::adjacent_find(piece.offsets, std::not_fn(follows)) == piece.offsets.end();
  };
  return std::ranges::all_of(index, is_regular) ? stride : 0;
}

/// `store` and the later stores to the other fields of its record, in the order of their elements,
/// if nothing between them could tell that they were put off until the last.
std::vector<const Op*> find_fields(const Function& function, const Op& store, std::int64_t count) {
  const std::vector<Op*>& ops = store.index()->region->ops;
  const auto [base, offset] = split_constant(store.index());
  std::map<std::int64_t, const Op*> fields{{offset, &store}};
  const auto here = std::ranges::find(ops, &store);
  if (here == ops.end()) return {};
  const auto end = here + std::min(kOpsAroundRecord, ops.end() - here);
  for (auto at = here + 1; at != end && std::ssize(fields) < count; ++at) {
    const Op& op = **at;
    if (op.has(kEffect | kAtomic) || !op.regions.empty() || op.form() == Form::Array) break;
    if (!op.has(kReads | kWrites) ||
        analysis::overlap(function, op.buffer(), store.buffer()) == analysis::Overlap::None) {
      continue;
    }
    if (!op.is(Store) || op.buffer() != store.buffer() || !is_true(op.mask())) break;
    const auto [other_base, other_offset] = split_constant(op.index());
    if (other_base != base || !fields.emplace(other_offset, &op).second) break;
  }
  if (fields.rbegin()->first - fields.begin()->first + 1 != count) return {};
  const auto stores = std::views::values(fields);
  return {stores.begin(), stores.end()};
}

/// The lanes of small integers in turn, where those of one lane fill 32 bits.
Value* join_in_words(Builder& build, const Values& fields) {
  const Type type = fields[0]->type;
  Value* words = build.zero(type.with(Scalar::UInt32));
  std::int64_t shift = 0;
  for (Value* field : fields) {
    Value* bits = build.cast(build.cast(field, integer_of_size(byte_size(type.scalar), false)),
                             Scalar::UInt32);
    words = build.bit_or(words, build.apply(Shl, {bits, build.integer(words->type, shift)}));
    shift += bit_size(type.scalar);
  }
  return build.make(Unpack, type.with_lanes(type.lanes * static_cast<int>(fields.size())), {words});
}

}  // namespace

bool Widener::store_by_interleaving(const Op& op) {
  if (!put_off_.contains(&op)) {
    const auto all_run = [](const Piece& lanes) { return is_true(lanes.value); };
    if (!is_true(op.mask()) || !std::ranges::all_of(mask.lanes, all_run) ||
        private_arrays_.contains(op.buffer())) {
      return false;
    }
    const std::int64_t count = stride_of(get(op.index()));
    if (count < 2 || count > kMaxFields) return false;
    const std::vector<const Op*> fields = find_fields(build.function, op, count);
    if (std::ssize(fields) != count) return false;
    for (const Op* field : fields) put_off_[field] = fields;
  }
  const std::vector<const Op*> fields = std::move(put_off_.extract(&op).mapped());
  if (std::ranges::any_of(fields, [&](const Op* field) { return put_off_.contains(field); }))
    return true;

  const std::int64_t count = std::ssize(fields);
  const int lanes = bundles.shape.lanes;
  const Bundle index = get(fields[0]->index());
  for (std::size_t piece = 0; piece < index.size(); ++piece) {
    Values sources;
    for (const Op* field : fields) sources.push_back(bundles.vector(get(field->value())[piece]));
    if (const Type type = sources[0]->type;
        is_integer(type.scalar) && count * byte_size(type.scalar) == 4 && count * lanes <= 64) {
      Value* place = build.add(index[piece].value, build.integer(index[piece].offsets[0]));
      build.store(lookup(op.buffer()), place, join_in_words(build, sources));
      continue;
    }
    for (std::int64_t first = 0; first < count * lanes; first += lanes) {
      Numbers positions;
      for (std::int64_t at = first; at < first + lanes; ++at) {
        positions.push_back(at % count * lanes + at / count);
      }
      Value* place = build.add(index[piece].value, build.integer(index[piece].offsets[0] + first));
      build.store(lookup(op.buffer()), place, bundles.pick(sources, positions));
    }
  }
  return true;
}

}  // namespace lanewise::passes::cpu::vectorizer
