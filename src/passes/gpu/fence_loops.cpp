#include "passes/gpu/fence_loops.h"

#include "ir/rewriter.h"

namespace lanewise::passes::gpu {
namespace {

using namespace ir;
using enum Opcode;

class Fencer : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void fence() {
    const std::vector<Op*>& ops = build.region->ops;
    if (ops.empty() || !ops.back()->is(Barrier)) build.append(Barrier, {});
  }

  void rewrite(const Op& op) override {
    if (op.regions.empty() || !contains(op, having(kProgramWide | kSimdWide))) {
      copy(op);
      return;
    }
    fence();
    bind(op.results,
         rebuild_control(op, lookup(op.operands), [&](const Region& old, const Values& arguments) {
           fence();
           Values yields = inline_region(old, arguments);
           fence();
           return yields;
         }));
    fence();
  }
};

}  // namespace

void fence_loops(Function& function, const GpuTarget& target) {
  if (!target.is_cpu) return;
  Builder builder(function);
  Fencer(builder).run();
}

}  // namespace lanewise::passes::gpu
