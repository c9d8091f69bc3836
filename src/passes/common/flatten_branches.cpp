#include "passes/common/flatten_branches.h"

#include "ir/rewriter.h"
#include "ir/simplifier.h"

namespace lanewise::passes::inline common {
namespace {

using namespace ir;

/// About what a mispredicted branch costs.
constexpr int kSpeculationBudget = 16;

bool is_cheap(const Op& branch) {
  int cost = 0;
  return !contains(branch, [&](const Op& op) {
    cost += info(op.opcode).cost;
    return cost > kSpeculationBudget || !(op.has(kPure) || op.is(Opcode::If));
  });
}

class Flattener : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Op& op) override {
    if (!op.is(Opcode::If) || lookup(op.operands[0])->is_constant) return copy(op);
    Value* condition = lookup(op.operands[0]);
    if (is_cheap(op)) {
      const Values if_true = inline_region(*op.regions[0]);
      const Values if_false = inline_region(*op.regions[1]);
      build.location = op.location;
      for (std::size_t at = 0; at < if_true.size(); ++at) {
        bind(op.results[at], build.select(condition, if_true[at], if_false[at]));
      }
    } else {
      copy(op);
      bind(op.results, select_outer_results(build, *build.region->ops.back()));
    }
  }
};

}  // namespace

Values select_outer_results(Builder& build, const Op& branch) {
  Values results = branch.results;
  for (std::size_t at = 0; at < results.size(); ++at) {
    Value* if_true = branch.regions[0]->yields[at];
    Value* if_false = branch.regions[1]->yields[at];
    if (if_true->region != branch.regions[0] && if_false->region != branch.regions[1]) {
      results[at] = build.select(branch.operands[0], if_true, if_false);
    }
  }
  return results;
}

void flatten_branches(Function& function) {
  ir::Simplifier builder(function);
  Flattener(builder).run();
}

}  // namespace lanewise::passes::inline common
