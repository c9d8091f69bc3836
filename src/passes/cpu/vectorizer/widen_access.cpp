// Loads, stores and atomics. The form of the index decides between a broadcast, a contiguous
// access, a few of those with shuffles, and a gather or scatter.
#include <algorithm>
#include <set>

#include "ir/constant.h"
#include "passes/cpu/thread_arithmetic.h"
#include "passes/cpu/vectorizer/widener.h"
#include "passes/cpu/vectorizer/windows.h"
#include "support/text.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

namespace {

constexpr std::size_t kMaxScalarLoads = 4;
constexpr int kDeepestIndex = 16;

std::string why_apart(const Piece& index) {
  if (index.offsets.empty()) return "the lanes' indices are known only at run time";
  return concat("neighbouring lanes are ", std::abs(index.offsets[1] - index.offsets[0]),
                " elements apart");
}

}  // namespace

void Widener::remark(const Op& op, std::string_view manner) {
  const std::string& name = build.function.name_of(op.buffer());
  if (name.empty()) return;
  const char* verb = op.is(Load) ? "load from " : op.is(Store) ? "store to " : "atomic on ";
  widening_.remarks.push_back(
      {RemarkKind::Access, op.location, concat(verb, name, " is ", manner)});
}

Bundle Widener::element_index(const Op& op) {
  Bundle index = get(op.index());
  if (!private_arrays_.contains(op.buffer())) return index;
  const Bundle row =
      bundles.apply(Mul, {index, bundles.uniform(build.integer(bundles.shape.width()))});
  return bundles.apply(Add, {row, bundles.ramp(build.integer(0))});
}

Value* Widener::index_vector(const Op& op, const Piece& index) {
  Value* wide = bundles.vector(index);
  if (!facts_.is_small(op.buffer()) && !facts_.range(op.index()).fits_int32()) return wide;
  return build.cast(build.cast(wide, Scalar::Int32), Scalar::Int64);
}

/// Whether an index counts up with the lanes but for a clamp, a wrap, some of its bits, or a stride
/// that may be one.
bool Widener::may_be_consecutive(Value* old_index, int depth) {
  if (is_uniform(old_index)) return false;
  if (const Piece& piece = varying_.at(old_index)[0]; piece.is_affine()) {
    return piece.is_contiguous();
  }
  const Op* op = old_index->producer;
  if (op == nullptr || depth == kDeepestIndex) return false;
  const auto follows = [&](Value* operand) { return may_be_consecutive(operand, depth + 1); };
  switch (op->opcode) {
    case Mul:
      return !op->operands[1]->is_constant && follows(op->operands[0]) != follows(op->operands[1]);
    case Add:
    case Min:
    case Max:
    case Select: return std::ranges::any_of(op->operands, follows);
    case And:
    case Or:
    case Xor: return !op->operands[1]->is_constant && std::ranges::any_of(op->operands, follows);
    case Sub:
    case Abs:
    case Mod:
    case TruncRem: return follows(op->operands[0]);
    default: return false;
  }
}

/// Whether a value rises steadily with the lanes, through a rounding or a division, as a
/// resampling's index does. Its lanes then mostly lie within a vector or two.
bool Widener::keeps_close(Value* old, int depth) {
  const Op* op = old->producer;
  if (op == nullptr || depth == kDeepestIndex || is_uniform(old) || varying_.at(old)[0].is_affine())
    return false;
  const auto varies = [&](const Value* operand) { return !is_uniform(operand); };
  if (std::ranges::count_if(op->operands, varies) != 1) return false;
  Value* source = *std::ranges::find_if(op->operands, varies);
  const bool divides = (op->is(FloorDiv) || op->is(TruncDiv)) && source == op->operands[0];
  if (divides || (op->is(Cast) && is_float(old->type.scalar))) {
    if (varying_.at(source)[0].is_contiguous()) return true;
  }
  const bool scales = op->is(Mul) || op->is(MulAdd) || op->is(Div);
  const bool follows = op->is(Add) || op->is(Sub) || op->is(Min) || op->is(Max) || op->is(Cast) ||
                       (constant_divisor(*op) != 0 && takes_remainder(*op)) || op->is(Floor) ||
                       op->is(Round) || op->is(Ceil) || op->is(Trunc);
  return (divides || follows || (scales && is_float(old->type.scalar))) &&
         keeps_close(source, depth + 1);
}

Value* Widener::lanes_are_consecutive(Value* indices, Value* lanes) {
  const Op* widening = made_by(indices, Cast);
  if (widening != nullptr && widening->operands[0]->type.scalar == Scalar::Int32) {
    indices = widening->operands[0];
  }
  const Type type = indices->type;
  Value* first = build.splat(build.extract(indices, build.integer(0)), type.lanes);
  Value* agrees = build.equal(indices, build.add(first, build.make(Iota, type)));
  return build.all(build.bit_or(agrees, build.bit_not(build.splat(lanes, type.lanes))));
}

void Widener::widen_access(const Op& op) {
  if (access_stage(op)) return;
  const Bundle index = element_index(op);
  const Mask lanes = narrowed(get(op.mask()));
  if (op.has(kAtomic | kReduces)) {
    if (reduce_plainly(op, index, lanes)) return;
    const bool is_combined = combine_atomic(op, index, lanes);
    remark(op, is_combined ? "done once for all lanes" : "done lane by lane");
    if (!is_combined) run_lane_by_lane(std::array{&op});
    return;
  }
  if (private_arrays_.contains(op.buffer()) && is_uniform(op.index()) && lanes.never_empty) {
    return widen_private_access(op, index);
  }
  const Bundle value = get(op.value());
  if (Value* shared = uniform_value(index)) {
    remark(op, op.is(Load) ? "a broadcast" : "done once for all lanes");
    Value* buffer = lookup(op.buffer());
    if (op.is(Store)) {
      return build.store(buffer, shared, bundles.extract(value, bundles.last_lane(lanes.lanes)),
                         any_lane(lanes));
    }
    const Bundle loaded = bundles.uniform(build.load(buffer, shared, any_lane(lanes)));
    return set(op.result(), blend(get(op.mask()), loaded, value));
  }
  if (op.is(Load) && load_up_to_edge(op, index)) return;
  if (op.is(Load) && load_by_transposing(op)) return remark(op, "in rows of four, transposed");
  if (op.is(Load) && load_record(op)) return remark(op, "a record at a time, transposed");
  if (op.is(Store) && store_by_interleaving(op)) return remark(op, "contiguous, with a shuffle");
  if (access_piecewise(op, lanes)) return;
  Bundle loaded;
  for (std::size_t at = 0; at < index.size(); ++at) {
    if (op.is(Store)) store_piece(op, index[at], lanes.lanes[at], value[at]);
    if (op.is(Load)) loaded.push_back(load_piece(op, index[at], lanes.lanes[at], value[at]));
  }
  if (op.is(Load)) set(op.result(), loaded);
}

/// A whole row of a private array is there to be touched, so it needs no masked move, and LLVM can
/// keep it in registers.
void Widener::widen_private_access(const Op& op, const Bundle& index) {
  remark(op, "contiguous");
  Value* array = lookup(op.buffer());
  Value* zero = build.zero(Type::of(array->type.scalar, bundles.shape.lanes));
  Values places;
  Values row;
  for (const Piece& piece : index) {
    places.push_back(build.add(piece.value, build.integer(piece.offsets[0])));
    row.push_back(build.load(array, places.back(), nullptr, zero));
  }
  if (op.is(Load)) return set(op.result(), BundleBuilder::of_vectors(row));
  const Values merged =
      bundles.vectors(blend(mask.lanes, get(op.value()), BundleBuilder::of_vectors(row)));
  for (std::size_t at = 0; at < places.size(); ++at) build.store(array, places[at], merged[at]);
}

Piece Widener::load_piece(const Op& op, const Piece& index, const Piece& lanes,
                          const Piece& other) {
  Value* buffer = lookup(op.buffer());
  const int count = bundles.shape.lanes;
  const Type type = op.result()->type.with_lanes(count);
  const auto at = [&](std::int64_t offset) {
    return build.add(index.value, build.integer(offset));
  };
  const auto or_other = [&](Value* loaded) -> Piece {
    if (is_true(lookup(op.mask())) || is_true(lanes.value)) return {loaded};
    return {build.select(lanes.value, build.splat(loaded, count), bundles.vector(other))};
  };
  if (index.is_same()) {
    remark(op, "a broadcast");
    return or_other(build.load(buffer, index.value, build.any(lanes.value)));
  }
  if (index.is_contiguous()) {
    remark(op, "contiguous");
    return {build.load(buffer, at(index.offsets[0]), lanes.value, bundles.vector(other))};
  }
  if (index.is_affine()) {
    if (Value* picked = load_through_windows(op, index, lanes)) {
      remark(op, "contiguous, with a shuffle");
      return or_other(picked);
    }
    if (const std::set offsets(index.offsets.begin(), index.offsets.end());
        offsets.size() <= std::min<std::size_t>(kMaxScalarLoads, count / 2)) {
      remark(op, "a few broadcasts");
      Value* merged = build.zero(type);
      Value* all_offsets = build.make(Lanes, kInt.with_lanes(count), {}, index.offsets);
      for (const std::int64_t offset : offsets) {
        Value* here = build.equal(all_offsets, build.integer(all_offsets->type, offset));
        Value* loaded =
            build.load(buffer, at(offset), build.any(build.bit_and(here, bundles.vector(lanes))));
        merged = build.select(here, build.splat(loaded, count), merged);
      }
      return or_other(merged);
    }
  }
  if (Value* found = look_up(op, index)) {
    remark(op, "a look-up in registers");
    return or_other(found);
  }
  const bool may_be_whole =
      !private_arrays_.contains(op.buffer()) && may_be_consecutive(op.index());
  const bool may_be_near = !private_arrays_.contains(op.buffer()) && keeps_close(op.index());
  remark(op, may_be_whole  ? "contiguous where the indices turn out so, and otherwise gathered"
             : may_be_near ? "permuted where the indices turn out close, and otherwise gathered"
                           : concat("gathered: ", why_apart(index)));
  Value* indices = index_vector(op, index);
  Value* absent = bundles.vector(other);
  const auto gather = [&] {
    Value* narrow = gather_from_words(op, index);
    return Values{narrow != nullptr ? or_other(narrow).value
                                    : build.load(buffer, indices, lanes.value, absent)};
  };
  Value* near = may_be_whole || may_be_near
                    ? load_from_window(op, indices, lanes.value, may_be_whole ? 1 : 2, gather)
                    : nullptr;
  if (near != nullptr) return or_other(near);
  if (!may_be_whole) return {gather()[0]};
  const auto whole = [&] {
    return Values{
        build.load(buffer, build.extract(indices, build.integer(0)), lanes.value, absent)};
  };
  return {build.branch(lanes_are_consecutive(indices, lanes.value), whole, gather)[0]};
}

/// Whether every index below the buffer's size may be read.
bool Widener::is_dense(const Value* buffer) const {
  const Parameter* tensor = build.function.parameter_of(buffer);
  return tensor == nullptr || !tensor->strided;
}

void Widener::store_piece(const Op& op, const Piece& index, const Piece& lanes,
                          const Piece& value) {
  if (is_false(lanes.value)) return;
  Value* buffer = lookup(op.buffer());
  const int count = bundles.shape.lanes;
  const auto at = [&](std::int64_t offset) {
    return build.add(index.value, build.integer(offset));
  };
  Value* vector = bundles.vector(value);
  if (index.is_same()) {
    remark(op, "done once for each vector");
    Value* lane = bundles.last_lane({lanes});
    return build.store(buffer, index.value, build.extract(vector, lane), build.any(lanes.value));
  }
  if (index.is_contiguous()) {
    remark(op, "contiguous");
    return build.store(buffer, at(index.offsets[0]), vector, lanes.value);
  }
  std::optional<Windows> windows;
  if (index.is_affine()) windows = exact_windows(index.offsets);
  if (index.is_affine() && !windows && widening_.target.can_mask(byte_size(value.scalar()))) {
    windows = masked_windows(index.offsets);
  }
  if (!windows && !private_arrays_.contains(op.buffer()) && may_be_consecutive(op.index())) {
    remark(op, "contiguous where the indices turn out so, and otherwise scattered");
    Value* indices = index_vector(op, index);
    const auto store_at = [&](Value* place) {
      build.store(buffer, place, vector, lanes.value);
      return Values{};
    };
    build.branch(
        lanes_are_consecutive(indices, lanes.value),
        [&] { return store_at(build.extract(indices, build.integer(0))); },
        [&] { return store_at(indices); });
    return;
  }
  remark(op, windows ? "contiguous, with a shuffle" : concat("scattered: ", why_apart(index)));
  if (!windows) return build.store(buffer, index_vector(op, index), vector, lanes.value);
  for (std::size_t window = 0; window < windows->starts.size(); ++window) {
    Value* wanted = build.shuffle(bundles.vector(lanes), build.boolean(false, count),
                                  windows->lanes_of(window, count));
    if (is_true(wanted)) wanted = build.boolean(true);
    build.store(buffer, at(windows->starts[window]),
                build.shuffle(vector, vector, windows->lanes_of(window, 0)), wanted);
  }
}

}  // namespace lanewise::passes::cpu::vectorizer
