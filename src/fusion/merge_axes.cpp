#include "fusion/merge_axes.h"

#include <algorithm>

namespace lanewise::array {

bool can_merge(const Definition& definition, const Size& outer, const Size& inner) {
  if (has_variable(extent_of(outer)) || has_variable(extent_of(inner))) return false;
  return std::ranges::all_of(indices(definition), [&](const Size& index) {
    const std::optional<Size> step = coefficient_of(index, inner);
    return step && !mentions(*step, outer) &&
           coefficient_of(index, outer) == *step * extent_of(inner);
  });
}

Size merge(Program& program, Definition& definition, const Size& outer, const Size& inner) {
  Size both = program.new_variable(extent_of(outer) * extent_of(inner));
  for (Index* list : {&definition.variables, &definition.reduced}) {
    const auto place = std::ranges::find(*list, inner);
    if (place != list->end()) list->insert(place, both);
  }
  // At once: with only `outer` gone, indices would seem to stay within a range that they leave.
  const Replacer drop_outer = replacing(outer, 0);
  const Replacer widen_inner = replacing(inner, both);
  program.substitute(definition, [&](const Atom& atom) {
    const std::optional<Size> zero = drop_outer(atom);
    return zero ? zero : widen_inner(atom);
  });
  return both;
}

void merge_within(Program& program, Definition& definition, Index Definition::* list,
                  const Index& kept) {
  Index free = definition.*list;
  std::erase_if(free,
                [&](const Size& variable) { return std::ranges::count(kept, variable) != 0; });
  for (const Size& outer : free) {
    for (const Size& inner : free) {
      if (outer == inner || !can_merge(definition, outer, inner)) continue;
      merge(program, definition, outer, inner);
      return merge_within(program, definition, list, kept);
    }
  }
}

int contiguity(const Definition& definition, const Size& variable) {
  int score = 0;
  for (const Access& access : accesses(definition)) {
    if (!mentions(access.index, variable)) continue;
    const Size step = coefficient_of(access.index.back(), variable).value_or(0);
    score += step == 1 || step == -1 ? 1 : -1;
  }
  return score;
}

}  // namespace lanewise::array
