#include "passes/common/expand_narrow_dots.h"

#include "ir/rewriter.h"

namespace lanewise::passes::inline common {
namespace {

using namespace ir;
using enum Opcode;

bool is_missing(const Op& op, NarrowDots has) {
  return (op.is(DotInt16) && !has.int16) || (op.is(DotInt8) && !has.int8) ||
         (op.is(DotMixedBytes) && !has.mixed_bytes) || (op.is(DotBFloat16) && !has.bfloat16);
}

class DotExpansion : public Rewriter {
 public:
  DotExpansion(Builder& builder, NarrowDots has) : Rewriter(builder), has_(has) {}

 private:
  void rewrite(const Op& op) override {
    if (!is_missing(op, has_)) {
      copy(op);
      return;
    }
    const bool is_half = op.is(DotBFloat16);
    const Scalar right = is_half || op.is(DotInt16) ? Scalar::Int16 : Scalar::Int8;
    const Scalar left = op.is(DotMixedBytes) ? Scalar::UInt8 : right;
    const Scalar wide = is_half ? Scalar::Float32 : Scalar::Int32;
    Value* sum = build.bitcast(lookup(op.operands[2]), wide);
    for (int shift = 32 - bit_size(right); shift >= 0; shift -= bit_size(right)) {
      const auto field = [&](Value* word, Scalar narrow) {
        Value* bits =
            build.cast(build.apply(Shr, {word, build.integer(word->type, shift)}), narrow);
        return build.cast(is_half ? build.bitcast(bits, Scalar::BFloat16) : bits, wide);
      };
      sum = build.add_product(sum, field(lookup(op.operands[0]), left),
                              field(lookup(op.operands[1]), right));
    }
    bind(op.result(), build.bitcast(sum, Scalar::Int32));
  }

  NarrowDots has_;
};

}  // namespace

void expand_narrow_dots(Function& function, NarrowDots instructions) {
  if (!contains(*function.body, [&](const Op& op) { return is_missing(op, instructions); })) return;
  Builder builder(function);
  DotExpansion(builder, instructions).run();
}

}  // namespace lanewise::passes::inline common
