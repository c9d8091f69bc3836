#include "passes/common/specialize_threads.h"

#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "support/limits.h"

namespace lanewise::passes::inline common {
namespace {

using namespace ir;
using enum Opcode;

class Specializer : public Rewriter {
 public:
  Specializer(Builder& builder, const Specialization& specialization)
      : Rewriter(builder),
        threads_(specialization.threads),
        count_(specialization.thread_count()) {}

 private:
  void rewrite(const Op& op) override {
    if (count_ == 1 && op.form() == Form::Barrier) return;
    if (Value* known = replacement(op)) return bind(op.result(), known);
    copy(op);
  }

  Value* replacement(const Op& op) {
    const bool one_group = count_ <= kSimdGroupSize;
    switch (op.opcode) {
      case GroupSize: return build.integer(threads_.at(op.numbers[0]));
      case LocalId: return threads_.at(op.numbers[0]) == 1 ? build.integer(0) : nullptr;
      case SimdLaneId: return one_group ? thread() : build.mod(thread(), group_size());
      case SimdGroupId:
        return one_group ? build.integer(0) : build.floor_div(thread(), group_size());
      default: break;
    }
    const bool meets = op.form() == Form::Collective || op.form() == Form::Exchange;
    return meets && count_ == 1 ? lookup(op.operands[0]) : nullptr;
  }

  Value* thread() { return count_ == 1 ? build.integer(0) : build.make(ThreadIndex, kInt); }
  Value* group_size() { return build.integer(kSimdGroupSize); }

  std::array<int, 3> threads_;
  int count_;
};

}  // namespace

void specialize_threads(Function& function, const Specialization& specialization) {
  ir::Simplifier builder(function);
  Specializer(builder, specialization).run();
}

}  // namespace lanewise::passes::inline common
