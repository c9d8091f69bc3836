#include <algorithm>
#include <cmath>
#include <ranges>

#include "fusion/common/conflicts.h"
#include "fusion/common/merge_axes.h"
#include "fusion/common/passes.h"

namespace lanewise::fusion::inline common {
namespace {

/// Work that one core does in some tens of microseconds is not worth a kernel of its own.
constexpr double kSmallWork = 1 << 19;
/// Taking in this much more of a large group's work is not worth an axis.
constexpr double kNegligibleShare = 1e-3;
constexpr double kEnoughPrograms = 4;
/// A product that is cut finer than this along its rows or columns reads an operand too often.
constexpr double kNarrowestTile = 16;
/// An axis that runs along memory is cut no finer than a few vectors.
constexpr double kNarrowestRun = 64;
/// These bound a kernel's compile time, and the time that grouping takes.
constexpr std::size_t kMaxDefinitions = 256;
constexpr std::ptrdiff_t kMaxProducts = 8;
constexpr std::size_t kMaxPassedOver = 32;

/// Definitions that cannot be parted: one alone, or all those in a repeat.
struct Unit {
  int begin = 0;
  int end = 0;
  double work = 0;
  bool is_dynamic = false;  ///< Only the launch knows how much work it is.
  double parallelism = 1;   ///< As a kernel of its own.
};

/// A candidate axis: the variable of each definition so far.
struct Direction {
  Size extent;
  std::map<int, Size> variables;
};

/// A group as it grows, from its last definition backward.
struct Attempt {
  std::vector<Direction> directions;
  std::vector<int> members;
  std::vector<Unit> large;     ///< The members that need several cores.
  std::vector<Unit> deferred;  ///< The last first.
  double work = 0;
};

double narrowest_tile(const Definition& definition, const Size& variable) {
  if (!definition.is_product()) {
    return contiguity(definition, variable) > 0 ? kNarrowestRun : 1;
  }
  return definition.is_side(variable) ? kNarrowestTile : 1;
}

class Grouper {
 public:
  Grouper(MiddleForm& form, const GroupTest& may_share)
      : form_(form), definitions_(form.definitions), may_share_(may_share) {
    for (const Definition& definition : definitions_) accesses_.push_back(accesses(definition));
  }

  std::vector<Group> run() {
    std::vector<Group> groups;
    for (std::vector<Unit> left = find_units(); !left.empty();) {
      Attempt best = grow(left, kNone);
      const int count = static_cast<int>(start(left[0]).directions.size());
      for (int seed = 0; seed < count; ++seed) {
        Attempt attempt = grow(left, seed);
        if (attempt.members.empty()) continue;
        const double slack = best.work > kSmallWork ? best.work * kNegligibleShare : 0;
        const bool is_level = std::abs(attempt.work - best.work) <= slack &&
                              attempt.directions.size() != best.directions.size();
        if (is_level ? attempt.directions.size() > best.directions.size()
                     : attempt.work > best.work) {
          best = std::move(attempt);
        }
      }
      groups.push_back(make_group(best, is_parallel_repeat(left[0])));
      left = std::move(best.deferred);
    }
    std::ranges::reverse(groups);
    return groups;
  }

 private:
  /// The last first.
  std::vector<Unit> find_units() const {
    std::vector<Unit> units;
    const auto outermost = [&](int at) {
      return definitions_[at].repeats.empty() ? kNone : definitions_[at].repeats[0];
    };
    for (int at = static_cast<int>(definitions_.size()) - 1; at >= 0; --at) {
      if (units.empty() || outermost(at) == kNone || outermost(at) != outermost(at + 1)) {
        units.push_back({at, at + 1});
      }
      units.back().begin = at;
      units.back().work += form_.work(definitions_[at]);
      units.back().is_dynamic |= !space_of(definitions_[at].variables).constant();
    }
    for (Unit& unit : units) {
      Attempt alone = start(unit);
      join(alone, unit);
      unit.parallelism = parallelism(alone, unit.begin);
    }
    return units;
  }

  bool is_parallel_repeat(const Unit& unit) const {
    const std::vector<int>& repeats = definitions_[unit.begin].repeats;
    return !repeats.empty() && form_.repeats[repeats[0]].independent;
  }

  Attempt start(const Unit& last) const {
    Attempt attempt;
    if (is_parallel_repeat(last)) return attempt;
    for (const Size& variable : definitions_[last.end - 1].variables) {
      if (form_.mentions_repeat(extent_of(variable))) continue;
      attempt.directions.push_back({extent_of(variable), {{last.end - 1, variable}}});
    }
    return attempt;
  }

  /// Takes every unit that it can, so long as the direction `seed` of the last survives.
  Attempt grow(const std::vector<Unit>& units, int seed) const {
    Attempt attempt = start(units[0]);
    const int last = units[0].end - 1;
    const Size wanted = seed == kNone ? Size(0) : attempt.directions[seed].variables[last];
    if (seed == kNone) attempt.directions.clear();
    const auto is_wanted = [&](const Direction& it) { return it.variables.at(last) == wanted; };
    std::vector<Unit> deferred;
    for (const Unit& unit : units) {
      const bool is_last = &unit == units.data();
      const bool is_done = deferred.size() >= kMaxPassedOver || is_parallel_repeat(units[0]) ||
                           is_full(attempt, unit);
      if (!is_last && (is_done || is_parallel_repeat(unit) || must_precede(unit, deferred))) {
        deferred.push_back(unit);
        continue;
      }
      Attempt larger = attempt;
      join(larger, unit);
      const bool survives = seed == kNone || std::ranges::any_of(larger.directions, is_wanted);
      if (survives && is_parallel_enough(larger) &&
          (is_last || (!only_loses(unit, attempt, larger) && suits_device(larger)))) {
        attempt = std::move(larger);
      } else if (is_last) {
        return {};
      } else {
        deferred.push_back(unit);
      }
    }
    attempt.deferred = std::move(deferred);
    return attempt;
  }

  bool is_full(const Attempt& attempt, const Unit& next) const {
    const auto is_product = [&](int at) { return definitions_[at].is_product(); };
    return attempt.members.size() >= kMaxDefinitions ||
           (is_product(next.begin) &&
            std::ranges::count_if(attempt.members, is_product) >= kMaxProducts);
  }

  /// A large unit that shares nothing that is read with the group would give up its outermost axis
  /// for nothing.
  bool only_loses(const Unit& unit, const Attempt& without, const Attempt& with) const {
    const int last = unit.end - 1;
    const Index& own = definitions_[last].variables;
    const auto is_outermost = [&](const Direction& it) { return it.variables.at(last) == own[0]; };
    if (unit.work <= kSmallWork || own.empty() ||
        std::ranges::any_of(with.directions, is_outermost))
      return false;
    std::map<int, bool> is_read;
    for (int at = unit.begin; at < unit.end; ++at) {
      for (const Access& access : accesses_[at]) is_read[access.memory] |= !access.writes;
    }
    const auto is_shared = [&](const Access& access) {
      const auto found = is_read.find(access.memory);
      return found != is_read.end() && (found->second || !access.writes);
    };
    return std::ranges::none_of(without.members, [&](int member) {
      return std::ranges::any_of(accesses_[member], is_shared);
    });
  }

  /// Whether the unit conflicts with one that will run in an earlier kernel than this group's.
  bool must_precede(const Unit& unit, const std::vector<Unit>& deferred) const {
    for (const Unit& other : std::views::reverse(deferred)) {
      for (int first = unit.begin; first < unit.end; ++first) {
        for (int second = other.begin; second < other.end; ++second) {
          if (any_conflict(first, second, [](const Access&, const Access&) { return true; })) {
            return true;
          }
        }
      }
    }
    return false;
  }

  template <typename Test>
  bool any_conflict(int first, int second, const Test& test) const {
    const Access& first_store = accesses_[first].back();
    const Access& second_store = accesses_[second].back();
    const auto meets_second_store = [&](const Access& access) {
      return may_conflict(form_, access, second_store) && test(access, second_store);
    };
    const auto meets_first_store = [&](const Access& access) {
      return may_conflict(form_, first_store, access) && test(first_store, access);
    };
    return std::ranges::any_of(accesses_[first], meets_second_store) ||
           std::ranges::any_of(accesses_[second], meets_first_store);
  }

  void join(Attempt& attempt, const Unit& unit) const {
    attempt.work += unit.work;
    if (unit.is_dynamic || unit.work > kSmallWork) attempt.large.push_back(unit);
    for (int at = unit.end - 1; at >= unit.begin; --at) {
      attempt.members.push_back(at);
      Index taken;
      std::vector<Direction> kept;
      for (Direction& direction : attempt.directions) {
        const std::optional<Size> variable = find_variable(direction, at, taken);
        if (!variable) continue;
        taken.push_back(direction.variables[at] = *variable);
        kept.push_back(std::move(direction));
      }
      attempt.directions = std::move(kept);
    }
  }

  /// The variable of a definition that can run along `direction`.
  std::optional<Size> find_variable(const Direction& direction, int at, const Index& taken) const {
    const auto fixed = direction.variables.find(at);
    const Index candidates =
        fixed != direction.variables.end() ? Index{fixed->second} : definitions_[at].variables;
    for (const Size& variable : candidates) {
      if (extent_of(variable) != direction.extent || std::ranges::count(taken, variable) != 0) {
        continue;
      }
      const auto crosses = [&](int other, const Size& other_variable) {
        return any_conflict(at, other, [&](const Access& a, const Access& b) {
          return !are_aligned(form_, a, variable, b, other_variable);
        });
      };
      // Outside a repeat, a definition's elements are known not to depend on each other.
      if (!definitions_[at].repeats.empty() && crosses(at, variable)) continue;
      if (std::ranges::none_of(direction.variables, [&](const auto& member) {
            return member.first != at && crosses(member.first, member.second);
          })) {
        return variable;
      }
    }
    return std::nullopt;
  }

  double parallelism(const Attempt& attempt, int at) const {
    const Definition& definition = definitions_[at];
    double programs = 1;
    for (const Direction& direction : attempt.directions) {
      const double narrowest = narrowest_tile(definition, direction.variables.at(at));
      const double tiles = std::ceil(form_.estimate(direction.extent) / narrowest);
      // A guess at a dynamic size would leave a long sum with one part.
      const std::optional<Size> bound = upper_bound(direction.extent);
      programs *= bound && bound->constant() ? tiles : std::max(tiles, kEnoughPrograms);
    }
    return programs;
  }

  bool is_parallel_enough(const Attempt& attempt) const {
    return std::ranges::all_of(attempt.large, [&](const Unit& unit) {
      return parallelism(attempt, unit.begin) >= std::min(unit.parallelism, kEnoughPrograms);
    });
  }

  bool suits_device(const Attempt& attempt) const {
    std::vector<GroupMember> members;
    for (const int at : attempt.members) {
      GroupMember& member = members.emplace_back(GroupMember{at, accesses_[at]});
      for (const Direction& direction : attempt.directions) {
        member.axes.push_back(direction.variables.at(at));
      }
    }
    return may_share_(members);
  }

  Group make_group(const Attempt& attempt, bool is_repeat) const {
    Group group;
    for (const int at : std::views::reverse(attempt.members)) {
      group.definitions.push_back(definitions_[at]);
    }
    for (const Direction& direction : attempt.directions) {
      const auto variables = std::views::values(direction.variables);
      group.axes.push_back({direction.extent, Index(variables.begin(), variables.end())});
    }
    if (is_repeat) group.parallel_repeat = group.definitions[0].repeats[0];
    return group;
  }

  const MiddleForm& form_;
  const std::vector<Definition>& definitions_;
  const GroupTest& may_share_;
  std::vector<std::vector<Access>> accesses_;
};

}  // namespace

void form_groups(MiddleForm& form, const GroupTest& may_share) {
  form.groups = Grouper(form, may_share).run();
  form.definitions.clear();
}

}  // namespace lanewise::fusion::inline common
