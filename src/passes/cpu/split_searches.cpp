#include "passes/cpu/split_searches.h"

#include <algorithm>
#include <optional>

#include "analysis/dependence.h"
#include "analysis/uses.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/common/remove_dead_code.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

/// The body runs twice, so the loop must be long and its body cheap.
constexpr std::int64_t kFewestTrips = 48;
constexpr int kMostCost = 32;

struct Search {
  const Op* test;  ///< Whether the candidate replaces the best so far.
  Value* candidate;
  Opcode extremum;
};

bool is_long_and_chooses(const Op& loop) {
  if (!loop.is(For) || loop.results.empty() || constant_integer(loop.step()) != 1) return false;
  const auto is_chosen = [](const Value* value) {
    return made_by(value, Select) != nullptr && !value->type.is_vector();
  };
  return constant_trip_count(loop).value_or(kFewestTrips) >= kFewestTrips &&
         std::ranges::all_of(loop.body().yields, is_chosen);
}

bool only_reads_in_order(const Region& body) {
  int cost = 0;
  return std::ranges::all_of(body.ops, [&](const Op* op) {
    cost += info(op->opcode).cost;
    if (!op->is(Load)) return op->has(kPure) && cost <= kMostCost;
    return analysis::follows_index(op->index(), body) || !is_defined_in(op->index(), body);
  });
}

std::optional<Search> find_search(const Op& loop, const analysis::Uses& uses) {
  if (!is_long_and_chooses(loop) || !only_reads_in_order(loop.body())) return std::nullopt;
  const Region& body = loop.body();
  const Op* test = body.yields[0]->producer->operands[0]->producer;
  if (test == nullptr || !(test->is(Lt) || test->is(Le))) return std::nullopt;
  if (uses.count(test->result()) != std::ssize(body.yields)) return std::nullopt;
  std::optional<Search> search;
  for (std::size_t at = 0; at < body.yields.size(); ++at) {
    const Values& choice = body.yields[at]->producer->operands;
    Value* held = body.carried()[at];
    if (choice[0] != test->result() || choice[2] != held || uses.count(body.yields[at]) != 1) {
      return std::nullopt;
    }
    const bool seeks_most = test->operands == Values{held, choice[1]};
    const bool is_best = seeks_most || test->operands == Values{choice[1], held};
    if (uses.count(held) != (is_best ? 2 : 1)) return std::nullopt;
    if (is_best) search = Search{test, choice[1], seeks_most ? Max : Min};
  }
  return search;
}

class SearchSplitter : public Rewriter {
 public:
  explicit SearchSplitter(Builder& builder) : Rewriter(builder), uses_(builder.function) {}

 private:
  using Combine = std::function<Value*(Value* running, Value* candidate, Value* index)>;

  void rewrite(const Op& op) override {
    const std::optional<Search> search = find_search(op, uses_);
    if (!search) return copy(op);
    Value* best = find_best(op, *search);
    const auto at_place = [&] { return run_at_best(op, *search, best); };
    if (op.results.size() > 1) return bind(op.results, at_place());
    // Equal numbers are alike, zeros aside, so it does not matter where the best one stands.
    const auto anywhere = [&] {
      Value* initial = lookup(op.initial()[0]);
      Value* wins = search->extremum == Max ? build.less(initial, best) : build.less(best, initial);
      return Values{build.select(wins, best, initial)};
    };
    bind(op.results, build.branch(build.equal(best, build.zero(best->type)), at_place, anywhere));
  }

  Value* reduce_candidates(const Op& loop, const Search& search, Value* initial,
                           const Combine& combine) {
    const auto body = [&](Value* index, const Values& carried) {
      inline_iteration(loop, index, lookup(loop.initial()));
      return Values{combine(carried[0], lookup(search.candidate), index)};
    };
    build.location = loop.location;
    return build.for_loop(lookup(loop.start()), lookup(loop.stop()), loop.step(), {initial},
                          body)[0];
  }

  Value* find_best(const Op& loop, const Search& search) {
    Value* worst = build.identity(search.extremum, search.candidate->type);
    return reduce_candidates(loop, search, worst, [&](Value* running, Value* candidate, Value*) {
      // A NaN never passes the loop's test, but would win a `min` or `max`.
      Value* counts =
          search.extremum == Max ? build.less(worst, candidate) : build.less(candidate, worst);
      return build.apply(search.extremum, {running, build.select(counts, candidate, worst)});
    });
  }

  Values run_at_best(const Op& loop, const Search& search, Value* best) {
    // A strict test keeps the first of equals, and the other kind the last. With none, this runs
    // an iteration whose test fails, or none at all.
    const bool keeps_first = search.test->is(Lt);
    Value* start = lookup(loop.start());
    Value* stop = lookup(loop.stop());
    Value* nowhere = keeps_first ? stop : start;
    Value* place = reduce_candidates(
        loop, search, nowhere, [&](Value* running, Value* candidate, Value* index) {
          Value* here = build.select(build.equal(candidate, best), index, nowhere);
          return build.apply(keeps_first ? Min : Max, {running, here});
        });
    const auto once = [&] {
      // The clamp changes nothing, but lets the range analysis see the bounds.
      Value* last = build.sub(stop, build.integer(1));
      return inline_iteration(loop, build.max(start, build.min(place, last)),
                              lookup(loop.initial()));
    };
    return build.branch(build.less(place, stop), once, [&] { return lookup(loop.initial()); });
  }

  analysis::Uses uses_;
};

}  // namespace

void split_searches(Function& function) {
  if (!contains(*function.body, is_long_and_chooses)) return;
  remove_dead_arithmetic(function);
  ir::Simplifier builder(function);
  SearchSplitter(builder).run();
}

}  // namespace lanewise::passes::cpu
