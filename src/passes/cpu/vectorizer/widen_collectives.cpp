// SIMD collectives. The bundle is one SIMD group, so they are moves between its lanes.
#include <algorithm>

#include "ir/constant.h"
#include "ir/identities.h"
#include "passes/cpu/vectorizer/widener.h"
#include "support/limits.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

void Widener::widen_collective(const Op& op) {
  ensure(bundles.shape.width() == kSimdGroupSize, "a collective needs a whole SIMD group");
  const Opcode kind = combiner(op.opcode);
  const Bundle values = get(op.operands[0]);
  if (kind != Add && uniform_value(values) != nullptr) return set(op.result(), values);
  const Type type = op.result()->type;
  const Bundle absent =
      bundles.uniform(build.function.constant(type, identity_bits(kind, type.scalar)));
  set(op.result(), bundles.uniform(bundles.reduce(kind, blend(mask.lanes, values, absent))));
}

/// For each lane, the value of the lane that `sources` names. They are all in range.
Bundle Widener::exchange(const Bundle& values, const Bundle& sources) {
  if (uniform_value(values) != nullptr) return values;
  if (Value* source = uniform_value(sources))
    return bundles.uniform(bundles.extract(values, source));
  const Values vectors = bundles.vectors(values);
  const Target& target = widening_.target;
  const bool permutes =
      target.has_permute && vectors.size() == 2 && byte_size(values[0].scalar()) == 4;
  Value* array = nullptr;
  Values moved;
  for (Value* source : bundles.vectors(sources)) {
    Value* narrow = build.cast(source, Scalar::Int32);
    if (const auto positions = ir::constant_lanes(source)) {
      moved.push_back(bundles.pick(vectors, *positions));
    } else if (permutes) {
      const auto from = [&](Value* table) {
        return build.make(Permute, table->type, {table, narrow});
      };
      Value* is_low = build.less(narrow, build.integer(narrow->type, bundles.shape.lanes));
      moved.push_back(build.select(is_low, from(vectors[0]), from(vectors[1])));
    } else {
      if (array == nullptr) array = spill(values);
      moved.push_back(build.load(array, build.cast(narrow, Scalar::Int64)));
    }
  }
  return BundleBuilder::of_vectors(moved);
}

void Widener::widen_exchange(const Op& op) {
  ensure(bundles.shape.width() == kSimdGroupSize, "a collective needs a whole SIMD group");
  const Bundle values = get(op.operands[0]);
  Bundle source = get(op.operands[1]);
  if (!op.is(SimdBroadcast)) {
    source =
        bundles.apply(op.is(SimdShuffleDown) ? Add : Xor, {bundles.ramp(build.integer(0)), source});
  }
  const Bundle last = bundles.uniform(build.integer(kSimdGroupSize - 1));
  const Bundle wrapped = bundles.apply(And, {source, last});
  const Bundle exists = bundles.apply(Eq, {wrapped, source});
  const Bundle present = bundles.apply(And, {exists, exchange(mask.lanes, wrapped)});
  set(op.result(), blend(present, exchange(values, wrapped), values));
}

}  // namespace lanewise::passes::cpu::vectorizer
