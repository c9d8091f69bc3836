#include "fusion/common/middle_form.h"

#include <algorithm>
#include <ranges>

#include "support/text.h"

namespace lanewise::fusion::inline common {
namespace {

/// What a size that only the launch knows is taken to be.
constexpr std::int64_t kTypicalSize = 1024;

}  // namespace

void Definition::make_map() {
  reduced.clear();
  operands.clear();
}

std::vector<Access> accesses(const Definition& definition) {
  std::vector<Access> all;
  graph::search(definition.roots(), [&](const Term& term) {
    if (term.kind == TermKind::Load) all.push_back({term.source, term.index, false});
    return true;
  });
  all.push_back({definition.memory, definition.target, true});
  return all;
}

Index indices(const Definition& definition) {
  Index all = definition.target;
  graph::search(definition.roots(), [&](const Term& term) {
    all.insert(all.end(), term.index.begin(), term.index.end());
    return true;
  });
  for (const Size& variable : definition.reduced) all.push_back(extent_of(variable));
  return all;
}

graph::Shape extents_of(const Index& variables) {
  return mapped(variables, graph::extent_of);
}

Size space_of(const Index& variables) {
  return product(extents_of(variables));
}

Index without(Index variables, const Index& dropped) {
  std::erase_if(variables, [&](const Size& it) { return std::ranges::count(dropped, it) != 0; });
  return variables;
}

void for_each_point(const Index& variables,
                    const std::function<void(const graph::Replacer&)>& visit) {
  const std::int64_t count = space_of(variables).offset();
  for (std::int64_t position = 0; position < count; ++position) {
    visit(replacing_each(variables, unflatten(position, extents_of(variables))));
  }
}

std::set<int> memories_of(const Group& group) {
  std::set<int> memories;
  for (const std::vector<Definition>* list : {&group.prologue, &group.definitions}) {
    for (const Definition& definition : *list) {
      for (const Access& access : accesses(definition)) memories.insert(access.memory);
    }
  }
  return memories;
}

MiddleForm::MiddleForm(const Graph& graph, std::span<const graph::Overlap> overlaps,
                       const schedules::Machine& machine)
    : graph(graph),
      overlaps(overlaps),
      machine(machine),
      guesses_(graph.symbol_count, kTypicalSize) {
  for (const graph::Buffer& buffer : graph.buffers) memories.push_back({buffer});
}

Size MiddleForm::new_symbol() {
  guesses_.push_back(0);
  return Size::symbol(static_cast<int>(guesses_.size()) - 1, false);
}

Definition MiddleForm::define_new(ir::Scalar dtype, const Index& variables) {
  const int memory = static_cast<int>(memories.size());
  memories.push_back(
      {{.name = concat("value", memory), .dtype = dtype, .shape = {space_of(variables)}}, true});
  return {.variables = variables,
          .memory = memory,
          .target = {flatten(variables, extents_of(variables))}};
}

const Term* MiddleForm::stored_by(const Definition& definition) {
  return terms.load(definition.memory, memories[definition.memory].dtype, definition.target,
                    definition.location);
}

void MiddleForm::flatten_accesses(Definition& definition,
                                  const std::function<bool(int memory)>& which) {
  rewrite_accesses(definition, [&](Access& access) {
    const Memory& memory = memories[access.memory];
    if (access.index.size() == 1 || !which(access.memory)) return;
    if (memory.contiguous || access.index.empty()) {
      access.index = {flatten(access.index, memory.shape)};
    }
  });
}

void MiddleForm::substitute(Definition& definition, const graph::Replacer& replace) {
  for (Index* list : {&definition.variables, &definition.reduced}) {
    std::erase_if(*list,
                  [&](const Size& variable) { return replace(*variable.atom()).has_value(); });
    *list = only_variables(graph::substitute(*list, replace));
  }
  definition.target = graph::substitute(definition.target, replace);
  definition.value = terms.substitute(definition.value, replace);
  for (const Term*& operand : definition.operands) operand = terms.substitute(operand, replace);
}

void MiddleForm::rewrite_accesses(Definition& definition,
                                  const std::function<void(Access&)>& edit) {
  const auto edit_in_place = [&](int& memory, Index& index, bool writes) {
    Access access{memory, std::move(index), writes};
    edit(access);
    memory = access.memory;
    index = std::move(access.index);
  };
  const auto edit_load = [&](Term& term) {
    if (term.kind == TermKind::Load) edit_in_place(term.source, term.index, false);
  };
  edit_in_place(definition.memory, definition.target, true);
  definition.value = terms.rewrite(definition.value, edit_load);
  for (const Term*& operand : definition.operands) operand = terms.rewrite(operand, edit_load);
}

void MiddleForm::replace_variable(Definition& definition, const Size& variable, const Size& value,
                                  const Index& parts) {
  const Index kept = only_variables(parts);
  for (Index* list : {&definition.variables, &definition.reduced}) {
    const auto place = std::ranges::find(*list, variable);
    if (place != list->end()) list->insert(place, kept.begin(), kept.end());
  }
  substitute(definition, replacing(variable, value));
}

double MiddleForm::estimate(const Size& size) const {
  const std::int64_t guess = evaluate(upper_bound(size).value_or(kTypicalSize), guesses_);
  return static_cast<double>(std::max<std::int64_t>(guess, 1));
}

double MiddleForm::work(const Definition& definition) const {
  double total = cost(definition.roots()) + 1;
  for (const Size& variable : definition.all_variables()) total *= estimate(extent_of(variable));
  for (const int repeat : definition.repeats) total *= estimate(repeats[repeat].count);
  return total;
}

bool MiddleForm::mentions_repeat(const Size& size) const {
  return std::ranges::any_of(repeats,
                             [&](const Repeat& repeat) { return mentions(size, repeat.symbol); });
}

Size MiddleForm::allocation(Size size) const {
  // A repeat comes after those around it, whose symbols its bounds may hold.
  for (const Repeat& repeat : std::views::reverse(repeats)) {
    // Counting from 0, where that is allowed, shows that the factors of a size are not negative.
    const Size least = repeat.symbol.atom()->may_be_negative ? repeat.first : Size(0);
    const Size last = repeat.first + (repeat.count - 1) * repeat.step;
    const Size value = least + Size::variable(variable_count_, last - least + 1);
    const auto bound = upper_bound(graph::substitute(size, replacing(repeat.symbol, value)));
    if (!bound) {
      throw Error(ErrorKind::Compile,
                  "no bound can be found for the size of an array in a chunks loop", {},
                  "Give it a size that grows or shrinks steadily with the chunk's start.");
    }
    size = *bound;
  }
  return max(size, 0);
}

}  // namespace lanewise::fusion::inline common
