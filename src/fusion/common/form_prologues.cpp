#include <algorithm>

#include "fusion/common/passes.h"

namespace lanewise::fusion::inline common {
namespace {

/// Well below what one program does for its tile.
constexpr double kMaxPrologueWork = 4096;

bool is_small(const MiddleForm& form, const Group& group) {
  double work = 0;
  for (const Definition& definition : group.definitions) {
    const Memory& memory = form.memories[definition.memory];
    if (!memory.is_intermediate || !product(memory.shape).constant() ||
        !definition.repeats.empty() || !space_of(definition.all_variables()).constant()) {
      return false;
    }
    work += form.work(definition);
  }
  return group.prologue.empty() && work <= kMaxPrologueWork;
}

/// Whether one program of `next` may write what `first` uses, while another is yet to run `first`.
bool disturbs(const MiddleForm& form, const Group& next, const Group& first) {
  return std::ranges::any_of(memories_of(first), [&](int memory) {
    return std::ranges::any_of(next.definitions, [&](const Definition& definition) {
      return form.sharing(memory, definition.memory) != graph::Sharing::None;
    });
  });
}

/// For each memory, the positions of the groups that use it.
std::map<int, std::set<std::size_t>> find_users(const std::vector<Group>& groups) {
  std::map<int, std::set<std::size_t>> users;
  for (std::size_t at = 0; at < groups.size(); ++at) {
    for (const int memory : memories_of(groups[at])) users[memory].insert(at);
  }
  return users;
}

}  // namespace

void form_prologues(MiddleForm& form) {
  std::vector<Group>& groups = form.groups;
  auto users = find_users(groups);
  for (std::size_t at = 0; at + 1 < groups.size(); ++at) {
    Group& first = groups[at];
    Group& next = groups[at + 1];
    const auto serves_only_next = [&](const Definition& definition) {
      const std::set<std::size_t>& all = users[definition.memory];
      return *all.begin() == at && *all.rbegin() <= at + 1;
    };
    if (!is_small(form, first) || !std::ranges::all_of(first.definitions, serves_only_next) ||
        disturbs(form, next, first)) {
      continue;
    }
    for (const Definition& definition : first.definitions) {
      next.privates[definition.memory] = {product(form.memories[definition.memory].shape)};
    }
    next.prologue.swap(first.definitions);
  }
  std::erase_if(groups, [](const Group& group) { return group.definitions.empty(); });
}

void find_own_memories(MiddleForm& form) {
  for (const auto& [memory, users] : find_users(form.groups)) {
    Group& owner = form.groups[*users.begin()];
    if (users.size() == 1 && form.memories[memory].is_internal() &&
        !owner.privates.contains(memory)) {
      owner.own_memories.insert(memory);
    }
  }
}

}  // namespace lanewise::fusion::inline common
