#include "analysis/launch_tests.h"

#include <algorithm>
#include <utility>

namespace lanewise::analysis {

using ir::Opcode;
using ir::Scalar;

bool LaunchValues::is_natural(const Polynomial& polynomial) {
  // Sizes that are not known may overflow at their greatest, but such a sum is least at their
  // least.
  const bool only_grows = std::ranges::all_of(polynomial.terms, [&](const auto& term) {
    const auto is_size = [&](int number) { return of(number).low >= 0; };
    return term.first.empty() || (term.second > 0 && std::ranges::all_of(term.first, is_size));
  });
  return polynomial.is_valid && of(polynomial, only_grows).low >= 0;
}

Interval LaunchValues::of(int number) {
  if (std::cmp_greater_equal(number, symbols_.size())) {
    symbols_.resize(indices_.symbol_count());
  }
  std::optional<Interval>& known = symbols_[number];
  if (known) return *known;
  const Symbol& symbol = indices_.symbol(number);
  if (symbol.kind == Symbol::Kind::Function) {
    const Interval first = of(symbol.arguments.front());
    const Interval last = of(symbol.arguments.back());
    return *(symbols_[number] = result_interval(symbol.opcode, symbol.scalar, first, last));
  }
  Interval range = words_[symbol.position];
  if (!range.is_exact() && !symbol.at_least.empty()) range.low = symbol.at_least[0].constant_term();
  return *(known = range);
}

Interval LaunchValues::of(const Polynomial& polynomial, bool takes_least) {
  Interval sum = Interval::exactly(0);
  for (const auto& [product, factor] : polynomial.terms) {
    Interval term = Interval::exactly(factor);
    for (const int number : product) {
      const Interval range = takes_least ? Interval::exactly(of(number).low) : of(number);
      term = result_interval(Opcode::Mul, Scalar::Int64, term, range);
    }
    sum = result_interval(Opcode::Add, Scalar::Int64, sum, term);
  }
  return sum;
}

RangeGraph::NodeId add_nodes(RangeGraph& graph, const IndexPolynomials& indices,
                             const Polynomial& polynomial,
                             std::map<int, RangeGraph::NodeId>& symbol_nodes) {
  using NodeId = RangeGraph::NodeId;
  using enum RangeGraph::Rule;
  const auto compute = [&](Opcode opcode, NodeId a, NodeId b, Scalar scalar = Scalar::Int64) {
    return graph.add({.rule = Compute, .a = a, .b = b, .opcode = opcode, .scalar = scalar});
  };
  const auto node_of = [&](int number) {
    if (symbol_nodes.contains(number)) return symbol_nodes[number];
    const Symbol& symbol = indices.symbol(number);
    if (symbol.kind == Symbol::Kind::Word) {
      return symbol_nodes[number] = graph.add({.rule = Word, .a = symbol.position});
    }
    const NodeId first = add_nodes(graph, indices, symbol.arguments.front(), symbol_nodes);
    const NodeId last = add_nodes(graph, indices, symbol.arguments.back(), symbol_nodes);
    return symbol_nodes[number] = compute(symbol.opcode, first, last, symbol.scalar);
  };
  NodeId sum = graph.add({.fixed = Interval::exactly(0)});
  for (const auto& [product, factor] : polynomial.terms) {
    NodeId term = graph.add({.fixed = Interval::exactly(factor)});
    for (const int number : product) term = compute(Opcode::Mul, term, node_of(number));
    sum = compute(Opcode::Add, sum, term);
  }
  return sum;
}

}  // namespace lanewise::analysis
