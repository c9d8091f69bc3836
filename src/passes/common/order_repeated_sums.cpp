#include "passes/common/order_repeated_sums.h"

#include <algorithm>
#include <bitset>
#include <map>
#include <set>
#include <unordered_map>

#include "analysis/reductions.h"
#include "ir/rewriter.h"

namespace lanewise::passes::inline common {
namespace {

using namespace ir;
using enum Opcode;
using Steps = std::unordered_map<const Op*, int>;

/// Numbers each float by the expression that makes it, whatever its indices, and lists the sums.
class SumForms {
 public:
  struct Loop {
    Values results;
    std::vector<analysis::SumStep> steps;
  };
  /// The loops that compute a sum of each form.
  std::map<int, std::vector<Loop>> sums;

  explicit SumForms(const Function& function) : forms_(function.value_count()) {
    for (const Parameter& parameter : function.parameters) name(parameter.value);
    visit(*function.body);
  }

  int of(const Value* value) {
    if (!is_float(value->type.scalar)) return 0;
    return value->is_constant ? number(Splat, {static_cast<int>(value->id)}) : forms_[value->id];
  }

 private:
  int number(Opcode opcode, std::vector<int> parts) {
    const auto next = static_cast<int>(known_.size()) + 1;
    return known_.try_emplace({opcode, std::move(parts)}, next).first->second;
  }

  void name(const Value* value) {
    forms_[value->id] = number(Splat, {static_cast<int>(value->id)});
  }

  void visit_loop(const Op& loop) {
    std::vector<std::vector<analysis::SumStep>> steps(loop.results.size());
    for (std::size_t at = 0; at < steps.size(); ++at) {
      steps[at] = analysis::find_steps_of_sum(loop, at);
      // An inner loop that adds to the same total is part of the same sum.
      std::erase_if(steps[at], [&](const auto& step) { return !seen_.insert(step.op).second; });
    }
    for (const Region* region : loop.regions) visit(*region);
    std::map<int, Loop> own;
    for (std::size_t at = 0; at < steps.size(); ++at) {
      std::set<int> terms;
      for (const auto& [op, total] : steps[at]) terms.insert(of(op->operands[1 - total]));
      if (terms.empty()) continue;
      const int form = forms_[loop.results[at]->id] = number(For, {terms.begin(), terms.end()});
      own[form].results.push_back(loop.results[at]);
      own[form].steps.insert(own[form].steps.end(), steps[at].begin(), steps[at].end());
    }
    for (auto& [form, sum] : own) sums[form].push_back(std::move(sum));
  }

  void visit(const Region& region) {
    for (const Op* op : region.ops) {
      if (op->is_loop()) {
        visit_loop(*op);
      } else if (op->is(If)) {
        for (const Region* side : op->regions) visit(*side);
      } else if (op->is(SharedArray)) {
        name(op->result());
      } else if (!op->results.empty() && is_float(op->result()->type.scalar)) {
        std::vector<int> parts;
        for (const Value* operand :
             std::span(op->operands).first(op->is(Load) ? 1 : op->operands.size())) {
          parts.push_back(of(operand));
        }
        if (op->has(kCommutes)) std::ranges::sort(parts);
        forms_[op->result()->id] = number(op->opcode, parts);
      }
    }
  }

  std::vector<int> forms_;
  std::map<std::pair<Opcode, std::vector<int>>, int> known_;
  std::set<const Op*> seen_;
};

/// Which of the loops of one form each float is made from. Further loops share the last bit.
class SumReach {
 public:
  static constexpr std::size_t kMostLoops = 256;
  using Loops = std::bitset<kMostLoops>;
  struct Sources {
    Loops all;
    Loops chosen;  ///< By way of a maximum, a minimum or a branch.
  };

  SumReach(const Function& function, const std::vector<SumForms::Loop>& loops) {
    walk(*function.body, [&](const Op& op) { connect(op); });
    std::vector<const Value*> pending;
    for (std::size_t at = 0; at < loops.size(); ++at) {
      for (const Value* result : loops[at].results) {
        sources_[result].all.set(std::min(at, kMostLoops - 1));
        pending.push_back(result);
      }
    }
    const std::set<const Value*> sums(pending.begin(), pending.end());
    while (!pending.empty()) {
      const Sources from = sources_[pending.back()];
      const auto& edges = edges_[pending.back()];
      pending.pop_back();
      for (const auto& [into, chooses] : edges) {
        if (sums.contains(into)) continue;
        Sources& known = sources_[into];
        const Sources merged{known.all | from.all,
                             known.chosen | (chooses ? from.all : from.chosen)};
        if (merged.all != known.all || merged.chosen != known.chosen) pending.push_back(into);
        known = merged;
      }
    }
  }

  Sources of(const Value* value) const {
    const auto found = sources_.find(value);
    return found != sources_.end() ? found->second : Sources{};
  }

 private:
  void add_edge(const Value* source, const Value* into, bool chooses) {
    if (is_float(source->type.scalar) && is_float(into->type.scalar)) {
      edges_[source].emplace_back(into, chooses);
    }
  }

  void connect(const Op& op) {
    if (op.regions.empty()) {
      const bool chooses = op.is(Max) || op.is(Min) || op.is(Select);
      for (const Value* operand : op.operands) {
        if (!op.results.empty()) add_edge(operand, op.result(), chooses);
        if (op.has(kWrites)) add_edge(operand, op.buffer(), false);
      }
      return;
    }
    for (std::size_t at = 0; at < op.results.size(); ++at) {
      const Value* result = op.results[at];
      for (const Value* source : op.incoming(at)) add_edge(source, result, op.is(If));
      if (op.is(If)) continue;
      for (const Region* region : op.regions) add_edge(result, region->carried()[at], false);
    }
  }

  std::unordered_map<const Value*, std::vector<std::pair<const Value*, bool>>> edges_;
  std::unordered_map<const Value*, Sources> sources_;
};

/// Whether a difference or a comparison has one loop's sum on one side, and on the other an equal
/// expression of another loop's, or a choice among those.
bool are_set_against(const Function& function, SumForms& forms,
                     const std::vector<SumForms::Loop>& loops) {
  const SumReach reach(function, loops);
  const auto faces = [&](const Value* one, const Value* other) {
    const SumReach::Loops own = reach.of(one).all;
    const auto [all, chosen] = reach.of(other);
    return own.count() == 1 && ((forms.of(one) == forms.of(other) ? all : chosen) & ~own).any();
  };
  return contains(*function.body, [&](const Op& op) {
    const auto is_negation = [](const Value* value) { return made_by(value, Neg) != nullptr; };
    const bool subtracts =
        op.is(Sub) || (op.is(Add) && std::ranges::any_of(op.operands, is_negation));
    return (subtracts || op.form() == Form::Compare) &&
           (faces(op.operands[0], op.operands[1]) || faces(op.operands[1], op.operands[0]));
  });
}

class SumOrderer : public Rewriter {
 public:
  SumOrderer(Builder& builder, Steps steps) : Rewriter(builder), steps_(std::move(steps)) {}

 private:
  void rewrite(const Op& op) override {
    const auto step = steps_.find(&op);
    if (step == steps_.end()) return copy(op);
    Value* total = lookup(op.operands[step->second]);
    Value* term = lookup(op.operands[1 - step->second]);
    if (op.is(Sub)) term = build.apply(Neg, {term});
    // `total * 1 + term` is the same sum, in a form that nothing regroups.
    bind(op.result(), build.apply(MulAdd, {total, build.floating(total->type, 1), term}));
  }

  Steps steps_;
};

}  // namespace

void order_repeated_sums(Function& function) {
  if (function.math == MathMode::Strict || function.is_stage) return;
  SumForms forms(function);
  Steps steps;
  for (const auto& [form, loops] : forms.sums) {
    if (loops.size() < 2 || !are_set_against(function, forms, loops)) continue;
    for (const SumForms::Loop& loop : loops) {
      for (const auto& [op, total] : loop.steps) steps[op] = total;
    }
  }
  if (steps.empty()) return;
  Builder builder(function);
  SumOrderer(builder, std::move(steps)).run();
}

}  // namespace lanewise::passes::inline common
