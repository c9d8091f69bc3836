// Checks, a vector at a time. The work of naming the lane that failed is done only on failure.
#include <algorithm>

#include "ir/constant.h"
#include "passes/cpu/vectorizer/widener.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

/// A scalar test that passes only if every lane, running or not, is in range. Null if none is
/// cheap.
Value* Widener::surely_in_range(const Bundle& index, Value* limit) {
  if (limit == nullptr || !std::ranges::all_of(index, &Piece::is_affine)) return nullptr;
  Value* passes = build.boolean(true);
  for (auto piece = index.begin(); piece != index.end();) {
    Value* base = piece->value;
    Numbers offsets;
    for (; piece != index.end() && piece->value == base; ++piece) {
      if (piece->is_same()) offsets.push_back(0);
      offsets.insert(offsets.end(), piece->offsets.begin(), piece->offsets.end());
    }
    const auto [low, high] = std::ranges::minmax(offsets);
    Value* room = build.max(build.sub(limit, build.integer(high - low)), build.integer(0));
    Value* first = build.cast(build.add(base, build.integer(low)), Scalar::UInt64);
    passes = build.bit_and(passes, build.less(first, build.cast(room, Scalar::UInt64)));
  }
  return passes;
}

/// As unsigned numbers, negative indices are too great, so one comparison does for both ends.
Bundle Widener::out_of_range(const Bundle& index, const Bundle& limit) {
  const auto is_narrow = [](const Piece& piece) {
    const Op* cast = made_by(piece.value, Cast);
    if (cast == nullptr) return false;
    const Scalar source = cast->operands[0]->type.scalar;
    return is_integer(source) && analysis::Interval::of(source).fits_int32();
  };
  const bool narrow = std::ranges::all_of(index, is_narrow);
  const Scalar word = narrow ? Scalar::UInt32 : Scalar::UInt64;
  const Bundle bound =
      narrow ? bundles.apply(Min, {limit, bundles.uniform(build.integer(std::int64_t{1} << 31))})
             : limit;
  return bundles.apply(Le,
                       {bundles.apply(Cast, word, {bound}), bundles.apply(Cast, word, {index})});
}

void Widener::widen_check(const Op& op) {
  const bool of_index = op.is(CheckIndex);
  const Bundle first = get(op.operands[0]);
  const auto fail_where = [&](const Mask& failing, bool certain) {
    build.when(certain ? build.boolean(true) : any_lane(failing), [&] {
      Value* lane = bundles.first_lane(failing.lanes);
      Values details;
      for (Value* detail : std::span(op.operands).subspan(1))
        details.push_back(bundles.extract(get(detail), lane));
      build.append(Fail, details, {}, op.numbers);
    });
  };
  if (!of_index) return fail_where(narrowed(bundles.apply(Not, {first})), false);

  const Mask checked = narrowed(first);
  const Bundle index = get(op.operands[1]);
  const Bundle limit = get(op.operands[2]);
  Value* passes = surely_in_range(index, uniform_value(limit));
  build.when(passes != nullptr ? build.bit_not(passes) : build.boolean(true), [&] {
    const Mask failing{bundles.apply(And, {checked.lanes, out_of_range(index, limit)}), false};
    fail_where(failing, passes != nullptr && checked.is_full());
  });
}

}  // namespace lanewise::passes::cpu::vectorizer
