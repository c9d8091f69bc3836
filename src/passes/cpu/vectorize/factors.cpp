#include "passes/cpu/vectorize/factors.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "ir/constant.h"

namespace lanewise::passes {
namespace {

using namespace ir;
using enum Opcode;

/// `(first * scale) * second`.
struct Term {
  Value* scale = nullptr;
  Value* first = nullptr;
  Value* second = nullptr;
};

std::optional<Term> as_scaled_term(const Op& product) {
  for (const std::size_t side : {0, 1}) {
    const Op* inner = made_by(product.operands[side], Mul);
    if (inner == nullptr) continue;
    for (const std::size_t scale : {1, 0}) {
      if (made_by(inner->operands[scale], Splat) != nullptr)
        return Term{inner->operands[scale], inner->operands[1 - scale], product.operands[1 - side]};
    }
  }
  return std::nullopt;
}

/// Whether `sum` is made of scaled terms alone, which are then added to `terms`.
bool collect_terms(const Value* sum, std::vector<Term>& terms) {
  while (constant_float(sum) != 0.0) {
    const Op* op = sum->producer;
    if (op == nullptr || !(op->is(MulAdd) || op->is(Mul))) return false;
    const std::optional<Term> term = as_scaled_term(*op);
    if (!term) return false;
    terms.push_back(*term);
    if (op->is(Mul)) break;
    sum = op->operands[2];
  }
  return true;
}

Value* add_terms(Builder& build, Value* total, std::vector<Term> terms) {
  while (!terms.empty()) {
    Value* scale = terms.front().scale;
    const auto has_scale = [&](const Term& term) { return term.scale == scale; };
    Value* sum = nullptr;
    for (const Term& term : terms) {
      if (!has_scale(term)) continue;
      sum = sum == nullptr ? build.mul(term.first, term.second)
                           : build.apply(MulAdd, {term.first, term.second, sum});
    }
    total = build.apply(MulAdd, {sum, scale, total});
    std::erase_if(terms, has_scale);
  }
  return total;
}

}  // namespace

int count_scaled_terms(const Op& loop) {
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
  const auto is_scaled = [&](const Value* part) { return collect_terms(part, terms); };
  if (combiner == Add && is_float(total->type.scalar) && std::ranges::all_of(parts, is_scaled))
    return add_terms(build, total, std::move(terms));
  // `total` comes last, so that the next iteration waits for one op alone.
  Value* combined = parts[0];
  for (std::size_t at = 1; at < parts.size(); ++at)
    combined = build.apply(combiner, {combined, parts[at]});
  return build.apply(combiner, {total, combined});
}

}  // namespace lanewise::passes
