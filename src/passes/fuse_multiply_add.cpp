#include "passes/fuse_multiply_add.h"

#include "analysis/uses.h"
#include "ir/rewriter.h"

namespace lanewise::passes {
namespace {

using namespace ir;
using enum Opcode;

class Fuser : public Rewriter {
 public:
  explicit Fuser(Builder& builder) : Rewriter(builder), uses_(builder.function) {}

 private:
  void rewrite(const Op& op) override {
    const bool is_sum = (op.is(Add) || op.is(Sub)) && is_float(op.result()->type.scalar);
    if (is_sum && (fuse(op, 1) || fuse(op, 0))) return;
    copy(op);
  }

  bool fuse(const Op& sum, std::size_t side) {
    const Op* product = made_by(sum.operands[side], Mul);
    if (product == nullptr || uses_.count(product->result()) != 1) return false;
    Values operands = lookup(product->operands);
    operands.push_back(lookup(sum.operands[1 - side]));
    if (sum.is(Sub)) {
      Value*& subtracted = side == 1 ? operands[0] : operands[2];
      subtracted = build.apply(Neg, {subtracted});
    }
    bind(sum.result(), build.apply(MulAdd, operands));
    return true;
  }

  analysis::Uses uses_;
};

}  // namespace

void fuse_multiply_add(Function& function) {
  if (function.math == MathMode::Strict) return;
  Builder builder(function);
  Fuser(builder).run();
}

}  // namespace lanewise::passes
