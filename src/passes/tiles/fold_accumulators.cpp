#include "passes/tiles/fold_accumulators.h"

#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/common/remove_dead_code.h"
#include "passes/tiles/block_facts.h"

namespace lanewise::passes::tiles {
namespace {

using namespace ir;

class AccumulatorFolder : public Rewriter {
 public:
  explicit AccumulatorFolder(Builder& builder) : Rewriter(builder), facts_(builder.function) {}

 private:
  void rewrite(const Op& op) override {
    for (std::size_t side = 0; side < 2 && op.is(Opcode::Add); ++side) {
      const Value* product = op.operands[side];
      const Op* dot = made_by(product, Opcode::Dot);
      if (dot == nullptr || !dot->operands[0]->is_constant || dot->operands[0]->bits != 0 ||
          facts_.uses(product).count != 1 || facts_.uses(product).last != &op ||
          (is_float(product->type.scalar) && build.function.math == MathMode::Strict)) {
        continue;
      }
      Values operands = lookup(dot->operands);
      operands[0] = lookup(op.operands[1 - side]);
      build.location = dot->location;
      return bind(op.result(), build.make(Opcode::Dot, product->type, operands, dot->numbers));
    }
    copy(op);
  }

  BlockFacts facts_;
};

}  // namespace

void fold_accumulators(Function& function) {
  if (!contains(*function.body, has_own_loops)) return;
  remove_dead_arithmetic(function);
  Simplifier build(function);
  AccumulatorFolder(build).run();
  remove_dead_arithmetic(function);
}

}  // namespace lanewise::passes::tiles
