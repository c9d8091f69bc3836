// Where each lane reads several fields of a record that it has looked up, such as a point's
// coordinates or two neighbours to interpolate, one short load for each lane stands in for the
// gathers.
#include <algorithm>
#include <set>

#include "ir/constant.h"
#include "passes/cpu/vectorizer/neighbours.h"
#include "passes/cpu/vectorizer/widener.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

namespace {

constexpr std::size_t kFewestFields = 2;
constexpr std::ptrdiff_t kOpsAroundRecord = 128;

/// `load` and the later ones of its region that read within a quad of it, with their offsets.
std::vector<std::pair<const Op*, std::int64_t>> find_fields(const Op& load) {
  const std::vector<Op*>& ops = load.result()->region->ops;
  const auto here = std::ranges::find(ops, &load);
  const auto [base, offset] = split_constant(load.index());
  std::vector<std::pair<const Op*, std::int64_t>> fields;
  std::set<std::int64_t> offsets{offset};
  for (const Op* op : std::span(here, here + std::min(kOpsAroundRecord, ops.end() - here))) {
    if (!op->is(Load) || op->buffer() != load.buffer() || !is_true(op->mask())) continue;
    const auto [other_base, field] = split_constant(op->index());
    if (other_base != base || field - *offsets.begin() >= kQuad ||
        *offsets.rbegin() - field >= kQuad)
      continue;
    offsets.insert(field);
    fields.emplace_back(op, field);
  }
  if (offsets.size() < kFewestFields) fields.clear();
  return fields;
}

}  // namespace

/// It reads fields ahead of their checks, and one too many, so it tests against the tensor's size.
bool Widener::load_record(const Op& op) {
  const Parameter* tensor = build.function.parameter_of(op.buffer());
  const Type type = op.result()->type.with_lanes(bundles.shape.lanes);
  if (tensor == nullptr || tensor->strided || !facts_.is_small(op.buffer()) ||
      !is_true(op.mask()) || byte_size(type.scalar) != 4 || type.lanes % kQuad != 0 ||
      std::ranges::any_of(get(op.index()),
                          [](const Piece& piece) { return !piece.value->type.is_vector(); })) {
    return false;
  }
  const auto fields = find_fields(op);
  if (fields.empty() || widening_.written.may_change(op.buffer()) || keeps_close(op.index()))
    return false;
  const std::int64_t low =
      std::ranges::min(fields, {}, [](auto& field) { return field.second; }).second;
  Value* buffer = lookup(op.buffer());
  Value* size = build.size(buffer);
  const auto is_below = [&](Value* places, Value* limit) {
    return build.less(places, build.splat(build.cast(limit, Scalar::UInt32), type.lanes));
  };
  std::array<Bundle, kQuad> columns;
  // An idle lane reads the first record.
  const Bundle bases = blend(
      mask.lanes, bundles.apply(Cast, Scalar::UInt32, {get(split_constant(op.index()).first)}),
      bundles.uniform(build.integer(Type::of(Scalar::UInt32), -low)));
  for (const Piece& base : bases) {
    // An index that 32 bits do not hold is out of bounds, so what is read for it is never used.
    Value* words = bundles.vector(base);
    const auto places = [&](std::int64_t field) {
      return build.add(words, build.integer(words->type, low + field));
    };
    const auto transposed = [&] {
      Values starts = lanes_of({places(0)});
      for (Value*& start : starts) start = build.cast(start, kInt.scalar);
      const std::array<Value*, kQuad> quads = load_quads(buffer, starts, build.integer(0));
      return Values(quads.begin(), quads.end());
    };
    const auto gathered = [&] {
      Values all;
      for (std::int64_t field = 0; field < kQuad; ++field) {
        Value* indices = build.cast(build.cast(places(field), Scalar::Int32), Scalar::Int64);
        all.push_back(build.load(buffer, indices, is_below(places(field), size), build.zero(type)));
      }
      return all;
    };
    Value* starts = build.max(build.sub(size, build.integer(kQuad - 1)), build.integer(0));
    const Values loaded =
        build.branch(build.all(is_below(places(0), starts)), transposed, gathered, kLikely);
    for (int field = 0; field < kQuad; ++field) columns.at(field).push_back({loaded[field]});
  }
  for (const auto& [load, field] : fields) loaded_early_[load] = columns.at(field - low);
  set(op.result(), std::move(loaded_early_.extract(&op).mapped()));
  return true;
}

}  // namespace lanewise::passes::cpu::vectorizer
