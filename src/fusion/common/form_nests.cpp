#include <algorithm>
#include <utility>

#include "fusion/common/conflicts.h"
#include "fusion/common/merge_axes.h"
#include "fusion/common/passes.h"

namespace lanewise::fusion::inline common {
namespace {

/// Instructions in the body of a loop over a row, and of one over nothing but the tile.
constexpr int kMaxBodyCost = 600;
constexpr int kMaxUnrolledBodyCost = 8000;

class NestFormer {
 public:
  NestFormer(MiddleForm& form, Group& group) : form_(form), group_(group) {}

  void run(const NestRule& rule) {
    for (Definition& definition : std::exchange(group_.prologue, {})) add(std::move(definition));
    for (Definition& definition : std::exchange(group_.definitions, {})) {
      if (rule && rule(definition, [&](Definition part) { add(std::move(part)); })) continue;
      merge_within(form_, definition, &Definition::variables, tile());
      order_loops(definition);
      add(std::move(definition));
    }
  }

 private:
  const Index& tile() const { return group_.tile_variables; }
  bool is_in_tile(const Size& variable) const { return std::ranges::count(tile(), variable) != 0; }

  /// The tile's loops go outside, unless one of them is the one to vectorise.
  void order_loops(Definition& definition) const {
    Index& variables = definition.variables =
        chained(tile(), without(definition.variables, tile()));
    if (definition.is_product()) return;
    Index& innermost = definition.reduced.empty() ? variables : definition.reduced;
    if (innermost.empty() || std::ranges::any_of(innermost, [](const Size& variable) {
          return has_variable(extent_of(variable));
        })) {
      return;
    }
    const auto score = [&](const Size& variable) { return contiguity(definition, variable); };
    const auto best = std::ranges::max_element(innermost.rbegin(), innermost.rend(), {}, score);
    std::rotate(best.base() - 1, best.base(), innermost.end());
  }

  void add(Definition definition) {
    const int size = cost(definition.roots());
    if (group_.nests.empty() || !join(group_.nests.back(), definition, size)) {
      group_.nests.push_back({{definition}, definition.variables, definition.reduced});
      body_cost_ = 0;
    }
    body_cost_ += size;
  }

  bool join(Nest& nest, Definition definition, int size) {
    const Definition& first = nest.members[0];
    if (first.is_product() || definition.is_product()) return false;
    if (nest.is_closed || first.repeats != definition.repeats) return false;
    const Index loops = nest.loops();
    const Index own = definition.all_variables();
    const bool reduces = definition.is_reduction();
    if (own.size() != loops.size()) return false;
    if (reduces && !nest.reduced.empty() && nest.reduced.size() != definition.reduced.size()) {
      return false;
    }
    for (std::size_t at = 0; at < own.size(); ++at) {
      if (own[at] == loops[at]) continue;
      if (is_in_tile(own[at]) || is_in_tile(loops[at])) return false;
      if (extent_of(own[at]) != extent_of(loops[at])) return false;
    }
    // Positions in a tile never depend on each other, so loops over nothing else always merge.
    const bool only_tile = loops == tile() && !reduces;
    if (body_cost_ + size > (only_tile ? kMaxUnrolledBodyCost : kMaxBodyCost)) return false;

    const auto split = loops.end() - std::ssize(definition.reduced);
    form_.substitute(definition, replacing_each(own, loops));
    definition.variables = {loops.begin(), split};
    definition.reduced = {split, loops.end()};
    const auto is_in_order = [&](const Definition& member) {
      return may_follow(member, definition);
    };
    if (!only_tile && !std::ranges::all_of(nest.members, is_in_order)) return false;
    if (reduces) {
      nest.outer = definition.variables;
      nest.reduced = definition.reduced;
    }
    nest.members.push_back(std::move(definition));
    return true;
  }

  /// Whether each iteration of `later` needs only the same iteration of `earlier` to have run.
  bool may_follow(const Definition& earlier, const Definition& later) const {
    // A reduction's result exists only after the inner loops.
    const auto is_late = [](const Definition& owner, const Access& access) {
      return access.writes && owner.is_reduction();
    };
    const std::vector<Access> of_later = accesses(later);
    for (const Access& a : accesses(earlier)) {
      for (const Access& b : of_later) {
        if (!may_conflict(form_, a, b)) continue;
        if (is_late(earlier, a) || is_late(later, b) || !is_same_element(form_, a, b)) {
          return false;
        }
      }
    }
    return true;
  }

  MiddleForm& form_;
  Group& group_;

  int body_cost_ = 0;
};

}  // namespace

void form_nests(MiddleForm& form, Group& group, const NestRule& rule) {
  NestFormer(form, group).run(rule);
}

}  // namespace lanewise::fusion::inline common
