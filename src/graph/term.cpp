#include "graph/term.h"

#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "ir/constant.h"

namespace lanewise::graph {

bool Terms::Order::operator()(const Term* a, const Term* b) const {
  const auto key = [](const Term* term) {
    return std::tie(term->kind, term->type, term->opcode, term->bits, term->source, term->operands,
                    term->index);
  };
  return key(a) < key(b);
}

const Term* Terms::make(Term term) {
  if (term.kind == TermKind::Choose) {
    if (is_below(term.index[0], 0)) return term.operands[0];
    if (is_at_most(0, term.index[0])) return term.operands[1];
  }
  if (const auto known = known_.find(&term); known != known_.end()) return *known;
  return *known_.insert(&terms_.emplace_back(std::move(term))).first;
}

const Term* Terms::constant(ir::Scalar type, std::uint64_t bits) {
  return make({.type = type, .bits = bits});
}

const Term* Terms::load(int memory, ir::Scalar type, Index index, ir::Location location) {
  return make({.kind = TermKind::Load,
               .type = type,
               .source = memory,
               .index = std::move(index),
               .location = location});
}

const Term* Terms::apply(ir::Opcode opcode, std::vector<const Term*> operands,
                         ir::Location location) {
  const bool compares = ir::info(opcode).form == ir::Form::Compare;
  return make({.kind = TermKind::Apply,
               .type = compares ? ir::Scalar::Bool : operands.back()->type,
               .opcode = opcode,
               .operands = std::move(operands),
               .location = location});
}

const Term* Terms::cast(const Term* term, ir::Scalar type, ir::Location location) {
  if (term->type == type) return term;
  if (term->kind == TermKind::Constant) {
    return constant(type, ir::evaluate(ir::Opcode::Cast, term->type, type, {&term->bits, 1}));
  }
  // A narrow float that was widened only to be held comes back unchanged.
  const bool is_cast = term->kind == TermKind::Apply && term->opcode == ir::Opcode::Cast;
  if (is_cast && term->type == ir::Scalar::Float32 && ir::is_narrow_float(type) &&
      term->operands[0]->type == type) {
    return term->operands[0];
  }
  return make({.kind = TermKind::Apply,
               .type = type,
               .opcode = ir::Opcode::Cast,
               .operands = {term},
               .location = location});
}

const Term* Terms::rewrite(const Term* root, const Edit& edit) {
  std::unordered_map<const Term*, const Term*> done;
  const std::function<const Term*(const Term*)> visit = [&](const Term* term) {
    if (const auto known = done.find(term); known != done.end()) return known->second;
    Term copy = *term;
    for (const Term*& operand : copy.operands) operand = visit(operand);
    edit(copy);
    return done[term] = make(std::move(copy));
  };
  return visit(root);
}

const Term* Terms::substitute(const Term* root, const Replacer& replace) {
  return rewrite(root, [&](Term& term) { term.index = graph::substitute(term.index, replace); });
}

void search(std::span<const Term* const> roots, const std::function<bool(const Term&)>& visit) {
  std::unordered_set<const Term*> seen;
  std::vector<const Term*> pending(roots.rbegin(), roots.rend());
  while (!pending.empty()) {
    const Term* term = pending.back();
    pending.pop_back();
    if (!seen.insert(term).second || !visit(*term)) continue;
    pending.insert(pending.end(), term->operands.rbegin(), term->operands.rend());
  }
}

bool mentions(const Term* root, const Size& leaf) {
  bool found = false;
  search({&root, 1}, [&](const Term& term) {
    found = found || mentions(term.index, leaf);
    return !found;
  });
  return found;
}

int cost(std::span<const Term* const> roots) {
  int total = 0;
  search(roots, [&](const Term& term) {
    if (term.kind == TermKind::Apply) {
      total += ir::info(term.opcode).cost;
    } else if (term.kind != TermKind::Constant && term.kind != TermKind::Scalar) {
      ++total;
    }
    return true;
  });
  return total;
}

}  // namespace lanewise::graph
