#include "passes/gather_reductions.h"

#include <unordered_map>

#include "analysis/memory.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "passes/simplifier.h"

namespace lanewise::passes {
namespace {

using namespace ir;
using enum Opcode;

/// One-element arrays. Memory is touched only if some thread asked, since its index is checked
/// then.
struct Total {
  const Op* reduction;
  Value* value;
  Value* is_used;
};

class Gatherer : public Rewriter {
 public:
  explicit Gatherer(Builder& builder) : Rewriter(builder), old_(*builder.function.body) {}

  void gather_function() {
    build.region = build.function.body = build.function.new_region(nullptr, nullptr);
    Value* zero = build.integer(0);
    walk(old_, [&](const Op& op) {
      if (!op.has(kReduces) || !can_wait(op)) return;
      // Float32 sums gather in Float64, so that a long task loses no digits.
      const Scalar element = op.value()->type.scalar;
      const Type type = op.is(ReduceSum) && is_float(element) ? kFloat64 : Type::of(element);
      const Total total{&op, build.array(LocalArray, type.scalar, 1),
                        build.array(LocalArray, Scalar::Bool, 1)};
      build.store(total.value, zero,
                  build.function.constant(type, identity_bits(combiner(op.opcode), type.scalar)));
      build.store(total.is_used, zero, build.boolean(false));
      positions_[&op] = totals_.size();
      totals_.push_back(total);
    });
    inline_region(old_);
    for (const auto& [op, value, is_used] : totals_) {
      Value* total = build.cast(build.load(value, zero), op->value()->type.scalar);
      build.append(op->opcode,
                   {op->buffer(), build.load(is_used, zero), total, lookup(op->index())});
    }
  }

 private:
  bool can_wait(const Op& reduction) const {
    const Region* index_home = reduction.index()->region;
    if (build.function.parameter_of(reduction.buffer()) == nullptr) return false;
    if ((index_home != nullptr && index_home != &old_) || is_half(reduction.value()->type.scalar)) {
      return false;
    }
    return !contains(old_, [&](const Op& other) {
      return other.has(kReads | kWrites) && other.opcode != reduction.opcode &&
             analysis::overlap(build.function, other.buffer(), reduction.buffer()) !=
                 analysis::Overlap::None;
    });
  }

  void rewrite(const Op& op) override {
    const auto position = positions_.find(&op);
    if (position == positions_.end()) return copy(op);
    const Total& total = totals_[position->second];
    Value* zero = build.integer(0);
    Value* value = build.cast(lookup(op.value()), total.value->type.scalar);
    build.append(op.opcode, {total.value, lookup(op.mask()), value, zero});
    build.store(total.is_used, zero, build.boolean(true), lookup(op.mask()));
  }

  const Region& old_;
  std::vector<Total> totals_;
  std::unordered_map<const Op*, std::size_t> positions_;
};

}  // namespace

void gather_reductions(Function& function) {
  if (!contains(*function.body, having(kReduces))) return;
  Simplifier builder(function);
  Gatherer(builder).gather_function();
}

}  // namespace lanewise::passes
