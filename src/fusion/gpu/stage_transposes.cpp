#include <algorithm>

#include "fusion/gpu/coalescing.h"
#include "fusion/gpu/lengths.h"
#include "fusion/gpu/passes.h"

namespace lanewise::fusion::gpu {
namespace {

constexpr std::int64_t kShortestSide = 16;

struct Crossing {
  std::size_t definition;
  const Term* load;
};

bool is_element_wise(const Group& group) {
  return std::ranges::all_of(group.definitions, [&](const Definition& definition) {
    return definition.is_map() && definition.repeats.empty() &&
           definition.variables.size() == group.axes.size();
  });
}

/// Whether it may be read before anything else in the group runs.
bool is_input(const MiddleForm& form, const Group& group, int memory) {
  return !group.privates.contains(memory) &&
         std::ranges::all_of(group.definitions, [&](const Definition& definition) {
           return form.sharing(memory, definition.memory) == graph::Sharing::None;
         });
}

std::vector<Crossing> find_crossings(const MiddleForm& form, const Group& group,
                                     const GroupAxis& axis) {
  std::vector<Crossing> crossings;
  for (std::size_t at = 0; at < group.definitions.size(); ++at) {
    graph::search(group.definitions[at].roots(), [&](const Term& term) {
      // What is under a choice or a gather may be out of range until it is reached.
      if (term.kind != TermKind::Load) return term.kind == TermKind::Apply;
      const Access access{term.source, term.index};
      if (step_of(access, group.axes.back().variables[at]) == Step::Far &&
          step_of(access, axis.variables[at]) == Step::Next && is_input(form, group, term.source)) {
        crossings.push_back({at, &term});
      }
      return false;
    });
  }
  return crossings;
}

void add_tiles(MiddleForm& form, Group& group, const std::vector<Crossing>& crossings) {
  std::size_t added = 0;
  for (const Crossing& crossing : crossings) {
    const std::size_t at = crossing.definition + added++;
    const Term& load = *crossing.load;
    Definition fill = form.define_new(load.type, group.axis_variables(at));
    fill.value = &load;
    fill.location = load.location;
    form.rewrite_accesses(group.definitions[at], [&](Access& access) {
      if (access.memory != load.source || access.index != load.index) return;
      access = {fill.memory, fill.target};
    });
    group.own_memories.insert(fill.memory);
    group.definitions.insert(group.definitions.begin(), std::move(fill));
    for (GroupAxis& axis : group.axes) {
      axis.variables.insert(axis.variables.begin(), Size(axis.variables[at]));
    }
  }
}

}  // namespace

void stage_transposes(MiddleForm& form, Group& group) {
  const auto is_long = [](const GroupAxis& axis) {
    return length_of(axis.extent) >= kShortestSide;
  };
  if (group.axes.empty() || !is_long(group.axes.back()) || !is_element_wise(group)) return;
  for (std::size_t axis = 0; axis + 1 < group.axes.size(); ++axis) {
    if (!is_long(group.axes[axis])) continue;
    std::vector<Crossing> crossings;
    std::int64_t room = form.machine.gpu->shared_bytes * 3 / 4;
    for (const Crossing& crossing : find_crossings(form, group, group.axes[axis])) {
      room -= kTransposedSide * (kTransposedSide + 1) * ir::byte_size(crossing.load->type);
      if (room >= 0) crossings.push_back(crossing);
    }
    if (crossings.empty()) continue;
    add_tiles(form, group, crossings);
    group.staged_loads = static_cast<int>(crossings.size());
    for (GroupAxis* side : {&group.axes[axis], &group.axes.back()}) {
      side->set_tile(std::min(kTransposedSide, length_of(side->extent)));
    }
    return;
  }
}

}  // namespace lanewise::fusion::gpu
