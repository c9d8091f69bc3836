#include "fusion/program.h"

#include <algorithm>
#include <ranges>

#include "support/text.h"

namespace lanewise::array {
namespace {

/// What a size that only the launch knows is taken to be.
constexpr std::int64_t kTypicalSize = 1024;

Memory::Role role_of(const Buffer& buffer) {
  if (buffer.role == Buffer::Role::Argument) return Memory::Role::Argument;
  return buffer.role == Buffer::Role::Result ? Memory::Role::Result : Memory::Role::Variable;
}

Shape extents_of(const Index& variables) {
  Shape extents;
  for (const Size& variable : variables) extents.push_back(extent_of(variable));
  return extents;
}

}  // namespace

std::vector<const Term*> Definition::roots() const {
  std::vector<const Term*> all = operands;
  all.push_back(value);
  return all;
}

Index Definition::all_variables() const {
  Index all = variables;
  all.insert(all.end(), reduced.begin(), reduced.end());
  return all;
}

void Definition::make_map() {
  form = Form::Map;
  reduced.clear();
  operands.clear();
}

std::vector<Access> accesses(const Definition& definition) {
  std::vector<Access> all;
  search(definition.roots(), [&](const Term& term) {
    if (term.kind == TermKind::Load) all.push_back({term.source, term.index, false});
    return true;
  });
  all.push_back({definition.memory, definition.target, true});
  return all;
}

Index indices(const Definition& definition) {
  Index all = definition.target;
  search(definition.roots(), [&](const Term& term) {
    all.insert(all.end(), term.index.begin(), term.index.end());
    return true;
  });
  for (const Size& variable : definition.reduced) all.push_back(extent_of(variable));
  return all;
}

Size space_of(const Index& variables) {
  return product(extents_of(variables));
}

Index only_variables(Index index) {
  std::erase_if(index, [](const Size& size) { return size.constant().has_value(); });
  return index;
}

void for_each_point(const Index& variables, const std::function<void(const Replacer&)>& visit) {
  const std::int64_t count = space_of(variables).offset();
  for (std::int64_t position = 0; position < count; ++position) {
    const Index point = unflatten(position, extents_of(variables));
    visit([&](const Atom& atom) -> std::optional<Size> {
      for (std::size_t at = 0; at < variables.size(); ++at) {
        if (atom.kind == Atom::Kind::Variable && atom.id == variables[at].atom()->id)
          return point[at];
      }
      return std::nullopt;
    });
  }
}

Program::Program(const Graph& graph, std::span<const Overlap> argument_overlaps)
    : guesses_(graph.symbol_count, kTypicalSize) {
  for (const Buffer& buffer : graph.buffers) {
    memories.push_back({role_of(buffer), buffer.position, buffer.name, buffer.dtype, buffer.shape,
                        buffer.contiguous});
  }
  for (const auto& [first, second, same_elements] : argument_overlaps) {
    overlaps.push_back(
        {graph.arguments.at(first).buffer, graph.arguments.at(second).buffer, same_elements});
  }
}

Size Program::new_symbol(bool may_be_negative) {
  guesses_.push_back(0);
  return Size::symbol(static_cast<int>(guesses_.size()) - 1, may_be_negative);
}

int Program::add_memory(Memory::Role role, ir::Scalar dtype, const Size& length) {
  const int memory = static_cast<int>(memories.size());
  memories.push_back({role, 0, concat("value", memory), dtype, {length}});
  return memory;
}

Definition Program::define_new(Memory::Role role, ir::Scalar dtype, const Index& variables) {
  return {.variables = variables,
          .memory = add_memory(role, dtype, space_of(variables)),
          .target = {flatten(variables, extents_of(variables))}};
}

const Term* Program::stored_by(const Definition& definition) {
  return terms.load(definition.memory, memories[definition.memory].dtype, definition.target,
                    definition.location);
}

void Program::substitute(Definition& definition, const Replacer& replace) {
  for (Index* list : {&definition.variables, &definition.reduced}) {
    std::erase_if(*list,
                  [&](const Size& variable) { return replace(*variable.atom()).has_value(); });
    *list = only_variables(array::substitute(*list, replace));
  }
  definition.target = array::substitute(definition.target, replace);
  definition.value = terms.substitute(definition.value, replace);
  for (const Term*& operand : definition.operands) operand = terms.substitute(operand, replace);
}

void Program::rewrite_accesses(Definition& definition, const std::function<void(Access&)>& edit) {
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

void Program::replace_variable(Definition& definition, const Size& variable, const Size& value,
                               const Index& parts) {
  const Index kept = only_variables(parts);
  for (Index* list : {&definition.variables, &definition.reduced}) {
    const auto place = std::ranges::find(*list, variable);
    if (place != list->end()) list->insert(place, kept.begin(), kept.end());
  }
  substitute(definition, replacing(variable, value));
}

double Program::estimate(const Size& size) const {
  const std::int64_t guess = evaluate(upper_bound(size).value_or(kTypicalSize), guesses_);
  return static_cast<double>(std::max<std::int64_t>(guess, 1));
}

double Program::work(const Definition& definition) const {
  double total = cost(definition.roots()) + 1;
  for (const Size& variable : definition.all_variables()) total *= estimate(extent_of(variable));
  for (const int repeat : definition.repeats) total *= estimate(repeats[repeat].count);
  return total;
}

bool Program::mentions_repeat(const Size& size) const {
  return std::ranges::any_of(repeats,
                             [&](const Repeat& repeat) { return mentions(size, repeat.symbol); });
}

Size Program::allocation(Size size) const {
  // A repeat comes after those around it, whose symbols its bounds may hold.
  for (const Repeat& repeat : std::views::reverse(repeats)) {
    // Counting from 0, where that is allowed, shows that the factors of a size are not negative.
    const Size least = repeat.symbol.atom()->may_be_negative ? repeat.first : Size(0);
    const Size last = repeat.first + (repeat.count - 1) * repeat.step;
    const Size value = least + Size::variable(variable_count_, last - least + 1);
    const auto bound = upper_bound(array::substitute(size, replacing(repeat.symbol, value)));
    if (!bound) {
      throw Error(ErrorKind::Compile,
                  "no bound can be found for the size of an array in a chunks loop", {},
                  "Give it a size that grows or shrinks steadily with the chunk's start.");
    }
    size = *bound;
  }
  return max(size, 0);
}

}  // namespace lanewise::array
