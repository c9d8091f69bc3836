#include "passes/gpu/relax_atomics.h"

#include "analysis/uses.h"
#include "ir/rewriter.h"

namespace lanewise::passes::gpu {
namespace {

using namespace ir;
using enum Opcode;

class Relaxer : public Rewriter {
 public:
  Relaxer(Builder& builder, int thread_count) : Rewriter(builder), thread_count_(thread_count) {
    const analysis::Uses uses(builder.function);
    is_ordered_ = contains(*builder.function.body, [&](const Op& op) {
      if (!op.orders_memory() || is_private(op.buffer())) return false;
      // Strict math forbids the regrouping that a reduction allows.
      const bool adds_floats = op.is(AtomicAdd) && is_float(op.result()->type.scalar);
      if (adds_floats && builder.function.math == MathMode::Strict) return true;
      return op.is(AtomicCas) || op.is(AtomicExchange) || uses.count(op.result()) != 0;
    });
  }

 private:
  bool is_private(const Value* buffer) const {
    const Op* array = buffer->producer;
    return array != nullptr && (array->is(LocalArray) || thread_count_ == 1);
  }

  void rewrite(const Op& op) override {
    if (op.has(kAtomic | kReduces) && is_private(op.buffer())) return update_in_place(op);
    if (!op.orders_memory() || is_ordered_) return copy(op);
    const Opcode reduction = op.is(AtomicAdd)   ? ReduceSum
                             : op.is(AtomicMax) ? ReduceMax
                                                : ReduceMin;
    build.append(reduction, lookup(op.operands));
  }

  void update_in_place(const Op& old) {
    Op op = old;
    op.operands = lookup(old.operands);
    Value* held = build.load(op.buffer(), op.index(), op.mask(), op.value());
    build.store(op.buffer(), op.index(), updated(op, held), op.mask());
    if (op.has(kAtomic)) bind(op.result(), held);
  }

  Value* updated(const Op& op, Value* held) {
    if (op.is(AtomicExchange)) return op.value();
    const Scalar stored = held->type.scalar;
    if (op.is(AtomicCas)) {
      Value* found = build.bits_of(held);
      return build.select(build.equal(found, build.bits_of(op.operands[3])), op.value(), held);
    }
    const Scalar computed = is_narrow_float(stored) ? Scalar::Float32 : stored;
    const Values operands{build.cast(held, computed), build.cast(op.value(), computed)};
    return build.cast(build.apply(combiner(op.opcode), operands), stored);
  }

  int thread_count_;
  bool is_ordered_;
};

}  // namespace

void relax_atomics(Function& function, int thread_count) {
  if (!contains(*function.body, having(kAtomic | kReduces))) return;
  Builder builder(function);
  Relaxer(builder, thread_count).run();
}

}  // namespace lanewise::passes::gpu
