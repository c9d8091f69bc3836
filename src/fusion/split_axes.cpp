#include "fusion/split_axes.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "graph/dependence.h"

namespace lanewise::array {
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
  search(definition.roots(), [&](const Term& term) {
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

void add_pieces(Program& program, const Definition& definition, int allowed) {
  const std::optional<Cut> cut = allowed > 1 ? find_boundary(definition) : std::nullopt;
  if (!cut) return program.definitions.push_back(definition);
  for (const auto& [first, length] :
       {std::pair(Size(0), cut->at), std::pair(cut->at, extent_of(cut->variable) - cut->at)}) {
    if (length == 0) continue;
    Definition piece = definition;
    const Size part = program.new_variable(length);
    program.replace_variable(piece, cut->variable, first + part, {part});
    add_pieces(program, piece, allowed / 2);
  }
}

bool splits_evenly(const Size& variable, const Size& inner) {
  const Size& extent = extent_of(variable);
  return inner != 1 && inner != extent && !has_variable(inner) && is_at_most(0, inner) &&
         exact_quotient(extent, inner).has_value();
}

void split(Program& program, Definition& definition, const Cut& cut) {
  const Size outer = program.new_variable(*exact_quotient(extent_of(cut.variable), cut.at));
  const Size inner = program.new_variable(cut.at);
  program.replace_variable(definition, cut.variable, outer * cut.at + inner, {outer, inner});
}

std::optional<Cut> find_division(const Definition& definition) {
  // A product needs its depth whole.
  const bool is_product = definition.form == Definition::Form::Product;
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
  explicit Strides(const Program& program) : program_(program), of_(program.memories.size()) {}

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
      if (program_.memories[access.memory].role != Memory::Role::Intermediate) continue;
      for (const Size& variable : variables) {
        const Size stride = coefficient_of(access.index[0], variable).value_or(0);
        if (stride != 0) visit(access.memory, variable, stride);
      }
    }
  }

  const Program& program_;
  std::vector<std::set<Size>> of_;
};

/// Dependence tests do better with coordinates, which memory that is only read never needs.
std::vector<bool> find_flat_memories(const Program& program) {
  std::vector<bool> flat(program.memories.size(), true);
  for (const Definition& definition : program.definitions) {
    flat[definition.memory] = program.memories[definition.memory].role == Memory::Role::Result;
  }
  for (const Overlap& overlap : program.overlaps) {
    flat[overlap.first] = flat[overlap.second] = false;
  }
  return flat;
}

}  // namespace

void flatten_accesses(Program& program, Definition& definition,
                      const std::function<bool(int memory)>& which) {
  program.rewrite_accesses(definition, [&](Access& access) {
    const Memory& memory = program.memories[access.memory];
    if (access.index.size() == 1 || !which(access.memory)) return;
    if (memory.contiguous || access.index.empty()) {
      access.index = {flatten(access.index, memory.shape)};
    }
  });
}

void split_axes(Program& program) {
  const std::vector<bool> flat = find_flat_memories(program);
  for (Definition& definition : std::exchange(program.definitions, {})) {
    flatten_accesses(program, definition, [&](int memory) { return flat[memory]; });
    add_pieces(program, definition, kMaxPieces);
  }
  Strides strides(program);
  const auto refine = [&](Definition& definition) {
    bool changed = false;
    while (true) {
      std::optional<Cut> cut = find_division(definition);
      if (!cut) cut = strides.find_cut(definition);
      if (!cut) break;
      split(program, definition, *cut);
      changed = true;
    }
    strides.note(definition);
    return changed;
  };
  // A sweep carries a cut the whole way along a chain, but only in its own direction.
  bool changed = true;
  for (int round = 0; changed && round < kMaxRounds; ++round) {
    changed = false;
    for (Definition& definition : std::views::reverse(program.definitions)) {
      changed |= refine(definition);
    }
    for (Definition& definition : program.definitions) changed |= refine(definition);
  }
}

}  // namespace lanewise::array
