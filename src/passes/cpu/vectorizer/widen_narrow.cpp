// Elements of 8 and 16 bits that lie apart. x86 moves only 32 bits or more across a register or by
// a gather, so the words that hold them are moved, and then shifted.
#include "ir/constant.h"
#include "passes/cpu/vectorizer/neighbours.h"
#include "passes/cpu/vectorizer/widener.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

namespace {

constexpr int kFewestLanes = 8;

bool is_narrow(const Target& target, int lanes, Scalar element) {
  return target.is_x86() && target.has_permute && lanes >= kFewestLanes &&
         lanes <= target.lanes() && byte_size(element) < 4 && element != Scalar::Bool;
}

Value* low_bits_as(Builder& build, Value* words, Scalar element) {
  return build.bitcast(build.cast(words, integer_of_size(byte_size(element), false)), element);
}

}  // namespace

bool Widener::picks_from_words(Scalar element, const Piece& index) const {
  const auto [low, high] = std::ranges::minmax(index.offsets);
  const int lanes = bundles.shape.lanes;
  return is_narrow(widening_.target, lanes, element) &&
         (high - low) * byte_size(element) >= std::int64_t{3} * (lanes - 1);
}

Value* Widener::pick_from_words(const Values& windows, const Numbers& positions) {
  const Type type = windows[0]->type;
  const int bytes = byte_size(type.scalar);
  Values words;
  for (Value* window : windows) {
    words.push_back(build.make(Pack, Type::of(Scalar::UInt32, type.lanes * bytes / 4),
                               {build.bitcast(window, integer_of_size(bytes, false))}));
  }
  Numbers chosen;
  Numbers shifts;
  for (const std::int64_t position : positions) {
    chosen.push_back(position * bytes / 4);
    shifts.push_back(position * bytes % 4 * 8);
  }
  Value* holders = bundles.pick(words, chosen);
  Value* shifted = build.apply(Shr, {holders, build.make(Lanes, holders->type, {}, shifts)});
  return low_bits_as(build, shifted, type.scalar);
}

/// Each word is kept within the tensor, so no lane needs a mask, and the fields of a record share
/// one gather. Null if it cannot be done.
Value* Widener::gather_from_words(const Op& op, const Piece& index) {
  const Scalar element = op.result()->type.scalar;
  const int lanes = bundles.shape.lanes;
  if (!is_narrow(widening_.target, lanes, element) || !facts_.is_small(op.buffer()) ||
      build.function.parameter_of(op.buffer()) == nullptr ||
      widening_.written.may_change(op.buffer())) {
    return nullptr;
  }
  const int in_a_word = 4 / byte_size(element);
  Value* buffer = lookup(op.buffer());
  Value* places = build.cast(bundles.vector(index), Scalar::Int32);
  const auto number = [&](std::int64_t value) { return build.integer(places->type, value); };
  const std::int64_t field = split_constant(op.index()).second;
  Value* record = build.add(places, number(field > 0 && field < in_a_word ? -field : 0));
  Value* last = build.cast(build.sub(build.size(buffer), build.integer(in_a_word)), Scalar::Int32);
  Value* first = build.min(build.max(record, number(0)), build.splat(last, lanes));
  Value* words = build.make(GatherWords, places->type.with(Scalar::UInt32), {buffer, first});
  Value* shift = build.mul(build.sub(places, first), number(bit_size(element)));
  shift = build.bitcast(build.bit_and(shift, number(24)), Scalar::UInt32);
  return low_bits_as(build, build.apply(Shr, {words, shift}), element);
}

}  // namespace lanewise::passes::cpu::vectorizer
