#include "fusion/gpu/coalescing.h"

#include <algorithm>

namespace lanewise::fusion::gpu {
namespace {

/// An index may divide its variable, so its step is measured over several values.
constexpr std::int64_t kSteps = 8;
constexpr std::int64_t kLongestShortStep = 4;
/// Against an access to shared memory, which at worst meets a busy bank.
constexpr int kWeightOfLoad = 8;
/// Stores count for more, because a load that strays can go through a tile.
constexpr int kWeightOfStore = 32;

int score(const Group& group, const Access& access, const Size& variable) {
  const bool is_own =
      group.own_memories.contains(access.memory) || group.privates.contains(access.memory);
  const int weight = is_own ? 1 : (access.writes ? kWeightOfStore : kWeightOfLoad);
  switch (step_of(access, variable)) {
    case Step::None: return 0;
    case Step::Next: return 2 * weight;
    case Step::Short: return weight;
    default: return -8 * weight;
  }
}

}  // namespace

Step step_of(const Access& access, const Size& variable) {
  if (!mentions(access.index, variable)) return Step::None;
  if (mentions(Index(access.index.begin(), access.index.end() - 1), variable)) return Step::Far;
  const auto position = [&](std::int64_t value) {
    return substitute(access.index.back(), [&](const Atom& atom) -> std::optional<Size> {
      if (atom.kind != Atom::Kind::Variable) return std::nullopt;
      return atom.id == variable.atom()->id ? value : 0;
    });
  };
  const std::optional<std::int64_t> distance = (position(kSteps) - position(0)).constant();
  if (!distance || std::abs(*distance) > kSteps * kLongestShortStep) return Step::Far;
  return std::abs(*distance) <= kSteps ? Step::Next : Step::Short;
}

int coalescing(const Group& group, const Term* term, const Size& variable) {
  int total = 0;
  graph::search({&term, 1}, [&](const Term& each) {
    if (each.kind == TermKind::Load) total += score(group, {each.source, each.index}, variable);
    return true;
  });
  return total;
}

int coalescing(const Group& group, const Definition& definition, const Size& variable) {
  // What a reduction takes in far outweighs what it stores.
  if (definition.is_reduction()) {
    return coalescing(group, definition.operands[0], variable);
  }
  return coalescing(group, definition.value, variable) +
         score(group, {definition.memory, definition.target, true}, variable);
}

Index fastest_first(const Group& group, std::span<const Definition> definitions, Index variables) {
  std::map<Size, int> scores;
  for (const Size& variable : variables) {
    for (const Definition& each : definitions)
      scores[variable] += coalescing(group, each, variable);
  }
  std::ranges::reverse(variables);
  std::ranges::stable_sort(variables, std::greater(), [&](const Size& it) { return scores[it]; });
  return variables;
}

}  // namespace lanewise::fusion::gpu
