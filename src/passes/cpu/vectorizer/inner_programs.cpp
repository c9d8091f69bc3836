#include "passes/cpu/vectorizer/inner_programs.h"

#include <utility>

#include "ir/rewriter.h"
#include "passes/cpu/interior.h"

namespace lanewise::passes::cpu::vectorizer {
namespace {

using namespace ir;
using enum Opcode;

/// Its builder must not simplify: a range holds only where its value stands.
class InnerCopy : public Rewriter {
 public:
  InnerCopy(Builder& builder, analysis::Facts& facts, const Interior& interior)
      : Rewriter(builder), facts_(facts), interior_(interior) {}

  void rewrite(const Op& op) override {
    if (Value* known = interior_.outcome(build.function, op))
      return bind(op.result(), lookup(known));
    const std::size_t first_new = build.function.value_count();
    copy(op);
    const auto inherit = [&](Value* old) {
      if (lookup(old)->id >= first_new) facts_.inherit(lookup(old), old);
    };
    // An `if` that was settled leaves values that have their facts already.
    if (op.is(If) && lookup(op.operands[0])->is_constant) return;
    std::ranges::for_each(op.results, inherit);
    for (const Region* region : op.regions) std::ranges::for_each(region->arguments, inherit);
  }

 private:
  analysis::Facts& facts_;
  const Interior& interior_;
};

class Parter {
 public:
  Parter(Function& function, analysis::Facts& facts, Remarks& remarks)
      : build_(function), facts_(facts), remarks_(remarks) {}

  std::unordered_set<const Op*> edges;

  void visit(Region& region) {
    for (Op* op : std::exchange(region.ops, {})) {
      if (op->is_over_threads()) {
        if (part(*op, region)) continue;
      } else {
        for (Region* inner : op->regions) visit(*inner);
      }
      region.ops.push_back(op);
    }
  }

 private:
  bool part(Op& loop, Region& region) {
    const Interior interior = Interior::of_program(loop, facts_);
    if (!interior.has_edges() || !loop.results.empty()) return false;
    build_.region = &region;
    build_.location = loop.location;
    Rewriter copies(build_);
    const auto ahead = [&](Value* old) { return compute_ahead(build_, copies, loop.body(), old); };
    Op* branch = build_.begin_control(If, {interior.is_inside(build_, ahead)});
    branch->text = kLikely;
    build_.region = branch->regions[0];
    InnerCopy(build_, facts_, interior).rewrite(loop);
    branch->regions[1]->ops.push_back(&loop);
    loop.body().parent = branch->regions[1];
    build_.end_control(branch);
    edges.insert(&loop);
    remarks_.push_back({RemarkKind::Vectorized, loop.location,
                        "programs away from the edges run without guards and clamps"});
    return true;
  }

  Builder build_;
  analysis::Facts& facts_;
  Remarks& remarks_;
};

}  // namespace

std::unordered_set<const Op*> part_inner_programs(Function& function, analysis::Facts& facts,
                                                  Remarks& remarks) {
  Parter parter(function, facts, remarks);
  parter.visit(*function.body);
  return std::move(parter.edges);
}

}  // namespace lanewise::passes::cpu::vectorizer
