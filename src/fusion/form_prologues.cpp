#include "fusion/form_prologues.h"

#include <algorithm>

#include "graph/dependence.h"

namespace lanewise::array {
namespace {

/// Well below what one program does for its block.
constexpr double kMaxPrologueWork = 4096;

bool is_small(const Program& program, const Group& group) {
  double work = 0;
  for (const Definition& definition : group.definitions) {
    const Memory& memory = program.memories[definition.memory];
    if (memory.role != Memory::Role::Intermediate || !product(memory.shape).constant() ||
        !definition.repeats.empty() || !space_of(definition.all_variables()).constant()) {
      return false;
    }
    work += program.work(definition);
  }
  return group.prologue.empty() && work <= kMaxPrologueWork;
}

/// Whether one program of `next` may write what `first` uses, while another is yet to run `first`.
bool disturbs(const Program& program, const Group& next, const Group& first) {
  return std::ranges::any_of(memories_of(first), [&](int memory) {
    return std::ranges::any_of(next.definitions, [&](const Definition& definition) {
      return sharing(program, memory, definition.memory) != Sharing::None;
    });
  });
}

}  // namespace

void form_prologues(const Program& program, std::vector<Group>& groups) {
  std::map<int, std::set<std::size_t>> users;
  for (std::size_t at = 0; at < groups.size(); ++at) {
    for (const int memory : memories_of(groups[at])) users[memory].insert(at);
  }
  for (std::size_t at = 0; at + 1 < groups.size(); ++at) {
    Group& first = groups[at];
    Group& next = groups[at + 1];
    const auto serves_only_next = [&](const Definition& definition) {
      const std::set<std::size_t>& all = users[definition.memory];
      return *all.begin() == at && *all.rbegin() <= at + 1;
    };
    if (!is_small(program, first) || !std::ranges::all_of(first.definitions, serves_only_next) ||
        disturbs(program, next, first)) {
      continue;
    }
    for (const Definition& definition : first.definitions) {
      next.privates[definition.memory] = {product(program.memories[definition.memory].shape)};
    }
    next.prologue.swap(first.definitions);
  }
  std::erase_if(groups, [](const Group& group) { return group.definitions.empty(); });
}

}  // namespace lanewise::array
