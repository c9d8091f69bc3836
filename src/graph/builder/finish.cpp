// Ends a trace: fixes the automatic sizes, and writes what the guards prove into the graph.
#include <algorithm>
#include <map>
#include <ranges>

#include "graph/builder/state.h"

namespace lanewise::graph::builder {
namespace {

using State = GraphBuilder::State;
using Origin = SymbolFacts::Origin;

class Solution {
 public:
  Replacer replacer() const { return replacing_symbols(values_); }

  void set(const Size& symbol, const Size& value) {
    for (auto& [id, other] : values_) other = substitute(other, replacing(symbol, value));
    values_.emplace(symbol.atom()->id, value);
  }

  /// Expresses one symbol by the others, if `zero` is linear in it and the result is a plain size.
  void solve(Size zero) {
    zero = substitute(zero, replacer());
    const std::vector<Size::Monomial> monomials = zero.monomials();
    for (const Size::Monomial& monomial : std::views::reverse(monomials)) {
      const auto& factor = monomial.factors[0];
      if (monomial.factors.size() != 1 || factor->kind != Atom::Kind::Symbol) continue;
      const Size symbol = Size::of(factor);
      const auto value = exact_quotient(Size::of(monomial) - zero, monomial.coefficient);
      if (value && !mentions(*value, symbol) &&
          (factor->may_be_negative || is_at_most(0, *value))) {
        set(symbol, *value);
        return;
      }
    }
  }

 private:
  std::map<int, Size> values_;
};

/// Fixing a size that must equal a dynamic one would fix that one too.
void spread_dynamic_sizes(State& state) {
  for (bool changed = true; changed;) {
    changed = false;
    for (const Guard& guard : state.graph.guards) {
      if (guard.relation != Relation::Equal) continue;
      for (const auto& [side, other] :
           {std::tie(guard.left, guard.right), std::tie(guard.right, guard.left)}) {
        const bool moves =
            state.has_origin(side, Origin::Dynamic) || state.has_origin(side, Origin::Integer);
        const bool is_fixed =
            state.has_origin(other, Origin::Automatic) && !state.has_origin(other, Origin::Dynamic);
        if (!moves || !is_fixed) continue;
        state.make_dynamic(other);
        changed = true;
      }
    }
  }
}

void fix_automatic_sizes(State& state, Solution& solution) {
  for (Parameter& argument : state.graph.arguments) {
    for (Size& size : argument.sizes) {
      if (!state.has_origin(size, Origin::Automatic)) continue;
      solution.set(size, state.example(size));
      state.graph.fixed_symbols.emplace_back(size.atom()->id, state.example(size));
      size = state.example(size);
    }
  }
  for (Guard& guard : state.graph.guards) {
    guard.left = substitute(guard.left, solution.replacer());
    guard.right = substitute(guard.right, solution.replacer());
  }
  std::erase_if(state.graph.guards,
                [](const Guard& guard) { return guard.left.constant() && guard.right.constant(); });
}

bool has_linear_windows(const Graph& graph, int index) {
  const Size& start = graph.bodies[index].start;
  const auto moves_loop = [&](const Loop& loop) {
    return mentions(loop.start, start) || mentions(loop.stop, start);
  };
  const auto is_linear = [&](const Window& window) {
    return coefficient_of(window.begin, start) && coefficient_of(window.end, start) &&
           coefficient_of(window.extent, start);
  };
  return std::ranges::none_of(graph.loops, moves_loop) &&
         std::ranges::all_of(graph.windows, is_linear);
}

}  // namespace

void State::fail_open_loop() const {
  fail(ErrorKind::Compile, "a chunks loop was left before its end",
       "Its body is traced once for each size, so it cannot `break` or `return`.");
}

Graph GraphBuilder::finish() {
  State& self = state();
  if (!self.open_loops.empty()) self.fail_open_loop();
  Solution solution;
  spread_dynamic_sizes(self);
  fix_automatic_sizes(self, solution);
  Graph graph = std::move(self.graph);
  state_.reset();

  for (const Guard& guard : graph.guards) {
    if (guard.relation == Relation::Equal) solution.solve(guard.left - guard.right);
  }
  substitute_sizes(graph, solution.replacer());
  for (int body = 0; body < std::ssize(graph.bodies); ++body) {
    graph.bodies[body].windows_are_linear = has_linear_windows(graph, body);
  }
  return graph;
}

}  // namespace lanewise::graph::builder
