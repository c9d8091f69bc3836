#include "passes/cpu/vectorizer/uniform_factors.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "ir/constant.h"

namespace lanewise::passes::cpu::vectorizer {
namespace {

using namespace ir;
using enum Opcode;

constexpr int kDeepestProduct = 4;

/// A product of a uniform factor and of others.
struct Term {
  Value* uniform = nullptr;
  Values others;
};

/// Looks for a uniform factor anywhere in a tree of products, the innermost first.
std::optional<Term> find_uniform_factor(const Op& product, int depth = 0) {
  for (const std::size_t side : {0, 1}) {
    const Op* inner = made_by(product.operands[side], Mul);
    if (inner == nullptr || depth == kDeepestProduct) continue;
    if (std::optional<Term> term = find_uniform_factor(*inner, depth + 1)) {
      term->others.push_back(product.operands[1 - side]);
      return term;
    }
  }
  for (const std::size_t side : {1, 0}) {
    if (made_by(product.operands[side], Splat) == nullptr) continue;
    Value* other = product.operands[1 - side];
    if (depth > 0) return Term{product.operands[side], {other}};
    if (const Op* inner = made_by(other, Mul)) return Term{product.operands[side], inner->operands};
  }
  return std::nullopt;
}

/// Whether `sum` is made of such terms alone, which are then added to `terms`.
bool collect_terms(const Value* sum, std::vector<Term>& terms) {
  while (constant_float(sum) != 0.0) {
    const Op* op = sum->producer;
    if (op == nullptr || !(op->is(MulAdd) || op->is(Mul))) return false;
    const std::optional<Term> term = find_uniform_factor(*op);
    if (!term) return false;
    terms.push_back(*term);
    if (op->is(Mul)) break;
    sum = op->operands[2];
  }
  return true;
}

Value* add_terms(Builder& build, Value* total, std::vector<Term> terms) {
  while (!terms.empty()) {
    Value* uniform = terms.front().uniform;
    const auto shares_it = [&](const Term& term) { return term.uniform == uniform; };
    Value* sum = nullptr;
    for (const Term& term : terms) {
      if (!shares_it(term)) continue;
      Value* first = term.others.front();
      for (Value* other : std::span(term.others).subspan(1, term.others.size() - 2))
        first = build.mul(first, other);
      Value* last = term.others.back();
      sum = sum == nullptr ? build.mul(first, last) : build.apply(MulAdd, {first, last, sum});
    }
    total = build.apply(MulAdd, {sum, uniform, total});
    std::erase_if(terms, shares_it);
  }
  return total;
}

}  // namespace

int count_long_products(const Op& loop) {
  const auto is_product = [](const Value* value) { return made_by(value, Mul) != nullptr; };
  int count = 0;
  for (const Value* sum : loop.body().yields) {
    if (const Op* last = made_by(sum, Add)) sum = last->operands[1];
    for (; made_by(sum, MulAdd) != nullptr; sum = sum->producer->operands[2]) {
      const Values& operands = sum->producer->operands;
      if (is_product(operands[0]) || is_product(operands[1])) ++count;
    }
  }
  return count;
}

Value* combine_parts(Builder& build, Opcode combiner, Value* total, const Values& parts) {
  std::vector<Term> terms;
  const auto has_uniform_factors = [&](const Value* part) { return collect_terms(part, terms); };
  if (combiner == Add && is_float(total->type.scalar) &&
      std::ranges::all_of(parts, has_uniform_factors))
    return add_terms(build, total, std::move(terms));
  // `total` comes last, so that the next iteration waits for one op alone.
  Value* combined = parts[0];
  for (std::size_t at = 1; at < parts.size(); ++at)
    combined = build.apply(combiner, {combined, parts[at]});
  return build.apply(combiner, {total, combined});
}

}  // namespace lanewise::passes::cpu::vectorizer
