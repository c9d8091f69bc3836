#include "passes/cpu/legalizer/legalize.h"

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/cpu/legalizer/atomics.h"
#include "passes/cpu/legalizer/conversions.h"
#include "passes/cpu/legalizer/division.h"
#include "passes/cpu/legalizer/extrema.h"
#include "passes/cpu/legalizer/registers.h"

namespace lanewise::passes::cpu::legalizer {
namespace {

using namespace ir;
using enum Opcode;

/// Whether the access is to consecutive elements that an array is known to have.
bool stays_within_array(const Op& access) {
  const Op* array = access.buffer()->producer;
  if (array == nullptr || array->form() != Form::Array) return false;
  const auto first = constant_integer(access.index());
  if (!first || access.index()->type.is_vector()) return false;
  return *first >= 0 && *first <= array->numbers[0] - access.value()->type.lanes;
}

/// `0 <= index < size` as one unsigned comparison, or null. With two, x86 passes the outcomes
/// through byte registers, which makes each iteration of a loop wait for the one before it.
Value* join_range_test(Builder& build, const Value* first, const Value* second) {
  const Op* above = made_by(first, Le);
  const Op* below = made_by(second, Lt);
  if (above == nullptr || below == nullptr || above->operands[1] != below->operands[0])
    return nullptr;
  Value* index = below->operands[0];
  Value* size = below->operands[1];
  const bool is_natural = made_by(size, Size) != nullptr || made_by(size, Extent) != nullptr ||
                          constant_integer(size) >= 0;
  if (index->type != kInt || constant_integer(above->operands[0]) != 0 || !is_natural)
    return nullptr;
  return build.less(build.cast(index, Scalar::UInt64), build.cast(size, Scalar::UInt64));
}

class Legalizer : public Rewriter {
 public:
  Legalizer(Builder& builder, const Target& target) : Rewriter(builder), target_(target) {}

 private:
  void rewrite(const Op& op) override {
    if (op.form() == Form::Access && !op.is(Prefetch)) {
      Op access = op;
      access.operands = lookup(op.operands);
      bind(op.results, rewrite_access(access));
    } else if (Value* replacement = op.has(kPure) ? replace(op, lookup(op.operands)) : nullptr) {
      bind(op.result(), replacement);
    } else {
      copy(op);
    }
  }

  /// Null if the op may stay.
  Value* replace(const Op& op, const Values& operands) {
    switch (op.opcode) {
      case FloorDiv:
      case Mod:
      case TruncDiv:
      case TruncRem:
        ensure(is_integer(operands[0]->type.scalar), "a division of floats was not expanded");
        return legal_division(build, target_, op.opcode, operands[0], operands[1]);
      case Min:
      case Max: return legal_extremum(build, target_, op.opcode, operands[0], operands[1]);
      case And: return join_range_test(build, operands[0], operands[1]);
      case Fma: ensure(target_.has_fma, "an fma was not expanded"); return nullptr;
      case Cast: return legal_cast(build, target_, operands[0], op.result()->type.scalar);
      case DotInt16:
      case DotInt8:
      case DotMixedBytes:
      case DotBFloat16:
      case RsqrtEstimate:
      case Scale: return in_whole_registers(build, target_, op.opcode, operands);
      case Permute: return legal_permute(build, target_, operands[0], operands[1]);
      default: return nullptr;
    }
  }

  Values rewrite_access(const Op& access) {
    if (access.has(kAtomic | kReduces)) return legal_atomic(build, target_, access);
    Value* buffer = access.buffer();
    Value* index = access.index();
    Value* mask = access.mask();
    Value* value = access.value();
    if (is_false(mask)) return access.is(Load) ? Values{value} : Values{};
    if (const Op* splat = made_by(mask, Splat)) mask = splat->operands[0];
    // No other CPU thread sees an array, and without masks LLVM can keep it in registers.
    if (!is_true(mask) && stays_within_array(access)) {
      Value* held = build.load(buffer, index, nullptr, build.zero(value->type));
      if (access.is(Load)) return {build.select(mask, held, value)};
      build.store(buffer, index, build.select(mask, value, held));
      return {};
    }
    if (access.is(Load)) return masked_load(buffer, index, mask, value);
    build.store(buffer, index, value, mask);
    return {};
  }

  /// Without a masked move, lanes are copied one by one. But away from a tensor's ends, all of them
  /// may be read.
  Values masked_load(Value* buffer, Value* index, Value* mask, Value* other) {
    const auto as_written = [&] { return Values{build.load(buffer, index, mask, other)}; };
    const Parameter* tensor = build.function.parameter_of(buffer);
    if (!mask->type.is_vector() || is_true(mask) || index->type.is_vector() || tensor == nullptr ||
        tensor->strided || target_.can_mask(byte_size(other->type.scalar))) {
      return as_written();
    }
    const auto whole = [&] {
      Value* all = build.load(buffer, index, nullptr, build.zero(other->type));
      return Values{build.select(mask, all, other)};
    };
    Value* last_start = build.sub(build.size(buffer), build.integer(other->type.lanes));
    Value* is_inside = build.bit_and(build.less_equal(build.integer(0), index),
                                     build.less_equal(index, last_start));
    return build.branch(is_inside, whole, as_written);
  }

  const Target& target_;
};

}  // namespace

void legalize(Function& function, const Target& target) {
  ir::Simplifier build(function);
  Legalizer(build, target).run();
}

}  // namespace lanewise::passes::cpu::legalizer
