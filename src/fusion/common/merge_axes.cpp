#include "fusion/common/merge_axes.h"

#include <algorithm>
#include <ranges>

#include "fusion/common/passes.h"

namespace lanewise::fusion::inline common {
namespace {

bool can_merge(const Definition& definition, const Size& outer, const Size& inner) {
  if (has_variable(extent_of(outer)) || has_variable(extent_of(inner))) return false;
  return std::ranges::all_of(indices(definition), [&](const Size& index) {
    const std::optional<Size> step = coefficient_of(index, inner);
    return step && !mentions(*step, outer) &&
           coefficient_of(index, outer) == *step * extent_of(inner);
  });
}

/// Gives the variable that takes the place of both.
Size merge(MiddleForm& form, Definition& definition, const Size& outer, const Size& inner) {
  Size both = form.new_variable(extent_of(outer) * extent_of(inner));
  for (Index* list : {&definition.variables, &definition.reduced}) {
    const auto place = std::ranges::find(*list, inner);
    if (place != list->end()) list->insert(place, both);
  }
  // At once: with only `outer` gone, indices would seem to stay within a range that they leave.
  form.substitute(definition, graph::replacing_each({outer, inner}, {0, both}));
  return both;
}

bool merge_two_axes(MiddleForm& form, Group& group) {
  const auto places = std::views::iota(std::size_t{0}, group.definitions.size());
  for (auto outer = group.axes.begin(); outer != group.axes.end(); ++outer) {
    for (GroupAxis& inner : group.axes) {
      const auto merges = [&](std::size_t at) {
        return can_merge(group.definitions[at], outer->variables[at], inner.variables[at]);
      };
      if (&inner == &*outer || !std::ranges::all_of(places, merges)) continue;
      for (const std::size_t at : places) {
        inner.variables[at] =
            merge(form, group.definitions[at], outer->variables[at], inner.variables[at]);
      }
      inner.extent = inner.extent * outer->extent;
      group.axes.erase(outer);
      return true;
    }
  }
  return false;
}

}  // namespace

void merge_axes(MiddleForm& form, Group& group) {
  for (Definition& definition : group.definitions) {
    form.flatten_accesses(definition, [](int) { return true; });
  }
  while (merge_two_axes(form, group)) {
  }
}

void merge_within(MiddleForm& form, Definition& definition, Index Definition::* list,
                  const Index& kept) {
  const Index free = without(definition.*list, kept);
  for (const Size& outer : free) {
    for (const Size& inner : free) {
      if (outer == inner || !can_merge(definition, outer, inner)) continue;
      merge(form, definition, outer, inner);
      return merge_within(form, definition, list, kept);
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

}  // namespace lanewise::fusion::inline common
