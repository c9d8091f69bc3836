#include "passes/cpu/vectorizer/inner_programs.h"

#include <utility>

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "passes/cpu/interior.h"

namespace lanewise::passes::cpu::vectorizer {
namespace {

using namespace ir;
using enum Opcode;

constexpr int kLongestTest = 64;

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

/// Whether it is the inner one of two loops in a thread, as over a tile and over the tiles.
bool walks_tile(const Op& op) {
  const Op* outer = op.is(For) ? op.body().parent->owner : nullptr;
  return outer != nullptr && outer->is(For) && outer->loop_kind() == LoopKind::Sequential &&
         op.loop_kind() == LoopKind::Sequential && constant_trip_count(op) &&
         !contains(op.body(), std::mem_fn(&Op::is_loop));
}

/// Whether all the programs of a task agree on a value.
bool is_uniform(const Value* value, int& budget) {
  const Op* op = value->producer;
  if (op == nullptr) {
    const Op* loop = value->region != nullptr ? value->region->owner : nullptr;
    if (loop == nullptr) return true;
    return loop->is(For) && loop->loop_kind() == LoopKind::Sequential &&
           value == value->region->arguments[0] && is_uniform(loop->start(), budget);
  }
  --budget;
  return budget > 0 && op->has(kPure) &&
         std::ranges::all_of(op->operands, [&](Value* used) { return is_uniform(used, budget); });
}

class Parter {
 public:
  Parter(Function& function, analysis::Facts& facts, Remarks& remarks)
      : build_(function), facts_(facts), remarks_(remarks) {}

  std::unordered_set<const Op*> edges;

  void visit(Region& region) {
    for (Op* op : std::exchange(region.ops, {})) {
      if ((op->is_over_threads() || walks_tile(*op)) && part(*op, region)) continue;
      if (!op->is_over_threads()) {
        for (Region* inner : op->regions) visit(*inner);
      }
      region.ops.push_back(op);
    }
  }

 private:
  bool part(Op& loop, Region& region) {
    const Interior interior = Interior::of_program(loop, facts_);
    if (!interior.has_edges()) return false;
    build_.region = &region;
    build_.location = loop.location;
    Rewriter copies(build_);
    const auto ahead = [&](Value* old) { return compute_ahead(build_, copies, loop.body(), old); };
    Value* is_inside = interior.is_inside(build_, ahead);
    if (int budget = kLongestTest; !loop.is_over_threads() && !is_uniform(is_inside, budget))
      return false;
    Op* branch = build_.begin_control(If, {is_inside});
    branch->text = kLikely;
    build_.region = branch->regions[0];
    InnerCopy inner(build_, facts_, interior);
    inner.rewrite(loop);
    branch->regions[0]->yields = inner.lookup(loop.results);
    branch->regions[1]->ops.push_back(&loop);
    loop.body().parent = branch->regions[1];
    // The branch takes over the loop's results, and so their uses and their facts.
    for (Value*& result : loop.results) {
      Value* fresh = build_.function.new_value(result->type, branch->regions[1]);
      fresh->producer = &loop;
      facts_.inherit(fresh, result);
      result->producer = branch;
      branch->results.push_back(std::exchange(result, fresh));
    }
    branch->regions[1]->yields = loop.results;
    region.ops.push_back(branch);
    edges.insert(&loop);
    remarks_.push_back({RemarkKind::Vectorized, loop.location,
                        loop.is_over_threads()
                            ? "programs away from the edges run without guards and clamps"
                            : "whole tiles run without guards and clamps"});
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
