#include <ranges>
#include <set>
#include <utility>

#include "fusion/common/passes.h"

namespace lanewise::fusion::inline common {
namespace {

constexpr int kMaxPieces = 64;
constexpr int kMaxRounds = 8;

struct Cut {
  Size variable;
  Size at;
};

/// Where a choice changes sides along one of the definition's variables.
std::optional<Cut> find_boundary(const Definition& definition) {
  std::optional<Cut> cut;
  graph::search(definition.roots(), [&](const Term& term) {
    if (term.kind != TermKind::Choose || cut) return !cut;
    for (const Size& variable : definition.variables) {
      const Size boundary = variable - term.index[0];
      if (has_variable(boundary) || !is_at_most(0, boundary)) continue;
      if (is_at_most(boundary, extent_of(variable))) cut = {variable, boundary};
    }
    return !cut;
  });
  return cut;
}

void add_pieces(MiddleForm& form, const Definition& definition, int allowed) {
  const std::optional<Cut> cut = allowed > 1 ? find_boundary(definition) : std::nullopt;
  if (!cut) return form.definitions.push_back(definition);
  for (const auto& [first, length] :
       {std::pair(Size(0), cut->at), std::pair(cut->at, extent_of(cut->variable) - cut->at)}) {
    if (length == 0) continue;
    Definition piece = definition;
    const Size part = form.new_variable(length);
    form.replace_variable(piece, cut->variable, first + part, {part});
    add_pieces(form, piece, allowed / 2);
  }
}

bool splits_evenly(const Size& variable, const Size& inner) {
  const Size& extent = extent_of(variable);
  return inner != 1 && inner != extent && !has_variable(inner) && is_at_most(0, inner) &&
         exact_quotient(extent, inner).has_value();
}

void split(MiddleForm& form, Definition& definition, const Cut& cut) {
  const Size outer = form.new_variable(*exact_quotient(extent_of(cut.variable), cut.at));
  const Size inner = form.new_variable(cut.at);
  form.replace_variable(definition, cut.variable, outer * cut.at + inner, {outer, inner});
}

std::optional<Cut> find_division(const Definition& definition) {
  // A product needs its depth whole.
  const bool is_product = definition.is_product();
  const Index variables = is_product ? definition.variables : definition.all_variables();
  std::optional<Cut> cut;
  const auto is_cut = [&](const Atom& atom) {
    if (atom.kind != Atom::Kind::FloorDiv && atom.kind != Atom::Kind::Mod) return false;
    for (const Size& variable : variables) {
      const auto inner =
          exact_quotient(atom.right, coefficient_of(atom.left, variable).value_or(0));
      if (inner && splits_evenly(variable, *inner)) cut = {variable, *inner};
    }
    return cut.has_value();
  };
  for (const Size& index : indices(definition)) {
    if (any_atom(index, is_cut)) break;
  }
  return cut;
}

/// The strides with which definitions step through each intermediate.
class Strides {
 public:
  explicit Strides(const MiddleForm& form) : form_(form), of_(form.memories.size()) {}

  void note(const Definition& definition) {
    each(definition, definition.all_variables(),
         [&](int memory, const Size&, const Size& stride) { of_[memory].insert(stride); });
  }

  std::optional<Cut> find_cut(const Definition& definition) const {
    std::optional<Cut> cut;
    each(definition, definition.variables, [&](int memory, const Size& variable, const Size& own) {
      for (const Size& stride : of_[memory]) {
        const std::optional<Size> inner = exact_quotient(stride, own);
        if (inner && splits_evenly(variable, *inner)) cut = {variable, *inner};
      }
    });
    return cut;
  }

 private:
  template <typename Visit>
  void each(const Definition& definition, const Index& variables, const Visit& visit) const {
    for (const Access& access : accesses(definition)) {
      if (!form_.memories[access.memory].is_intermediate) continue;
      for (const Size& variable : variables) {
        const Size stride = coefficient_of(access.index[0], variable).value_or(0);
        if (stride != 0) visit(access.memory, variable, stride);
      }
    }
  }

  const MiddleForm& form_;
  std::vector<std::set<Size>> of_;
};

/// Dependence tests do better with coordinates, which memory that is only read never needs.
std::vector<bool> find_flat_memories(const MiddleForm& form) {
  std::vector<bool> flat(form.memories.size(), true);
  for (const Definition& definition : form.definitions) {
    const bool is_result = form.memories[definition.memory].role == Memory::Role::Result;
    if (!is_result || !definition.repeats.empty()) flat[definition.memory] = false;
  }
  for (const graph::Overlap& overlap : form.overlaps) {
    for (const int argument : {overlap.first, overlap.second})
      flat[form.graph.arguments[argument].buffer] = false;
  }
  return flat;
}

}  // namespace

void split_axes(MiddleForm& form) {
  const std::vector<bool> flat = find_flat_memories(form);
  for (Definition& definition : std::exchange(form.definitions, {})) {
    form.flatten_accesses(definition, [&](int memory) { return flat[memory]; });
    add_pieces(form, definition, kMaxPieces);
  }
  Strides strides(form);
  const auto refine = [&](Definition& definition) {
    bool changed = false;
    while (true) {
      std::optional<Cut> cut = find_division(definition);
      if (!cut) cut = strides.find_cut(definition);
      if (!cut) break;
      split(form, definition, *cut);
      changed = true;
    }
    strides.note(definition);
    return changed;
  };
  // A sweep carries a cut the whole way along a chain, but only in its own direction.
  bool changed = true;
  for (int round = 0; changed && round < kMaxRounds; ++round) {
    changed = false;
    for (Definition& definition : std::views::reverse(form.definitions)) {
      changed |= refine(definition);
    }
    for (Definition& definition : form.definitions) changed |= refine(definition);
  }
}

}  // namespace lanewise::fusion::inline common
