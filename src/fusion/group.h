// The definitions that one kernel runs, and how its programs share them.
#pragma once

#include <map>
#include <set>

#include "fusion/program.h"

namespace lanewise::array {

/// A direction along which no definition of the group needs another position's results.
struct GroupAxis {
  Size extent;
  Index variables;  ///< For each definition, its variable that runs along the axis.
  /// The positions that one program takes, and a constant bound on that.
  Size block = 1;
  std::int64_t capacity = 1;
};

/// Memory that only one group uses, of which each program has its own part.
struct Private {
  Size length;
  /// It is too long for a local array, or only the launch knows how long. Programs then take turns
  /// with a few slices of a temporary.
  bool spilled = false;
};

/// Definitions that share their loops.
struct Nest {
  std::vector<Definition> members;
  Index outer;
  Index reduced;  ///< These loops are the innermost.
};

struct Group {
  /// Small definitions that lack the axes. Each program runs them whole, before the others.
  std::vector<Definition> prologue;
  std::vector<Definition> definitions;
  std::vector<GroupAxis> axes;  ///< Outermost first.
  /// A repeat around all definitions, whose iterations are the blocks. There are then no axes.
  int parallel_repeat = kNone;
  /// The internal memories that no other group uses, but for those that the prologue fills.
  std::set<int> own_memories;
  std::map<int, Private> privates;

  // From `cut_into_blocks` on:

  Size blocks = 1;
  Size block_number;  ///< A symbol.
  /// Symbols that follow from the block's number, in order, with their values.
  std::vector<std::pair<Size, Size>> bindings;
  /// The variables that run over a block, one for each axis on which it is longer than 1.
  Index block_variables;
  /// Bounds on the extents of the block's variables, by their ids.
  std::map<int, std::int64_t> capacities;
  /// The ids of those whose bound is the length of every block but the last.
  std::set<int> filled_blocks;

  // From `form_nests` on:

  std::vector<Nest> nests;

  /// The variables of one definition that run along the axes.
  Index axis_variables(std::size_t definition) const {
    Index variables;
    for (const GroupAxis& axis : axes) variables.push_back(axis.variables[definition]);
    return variables;
  }

  /// A constant bound on a variable's extent, if there is one.
  std::optional<std::int64_t> capacity_of(const Size& variable) const {
    const auto known = capacities.find(variable.atom()->id);
    return known != capacities.end() ? known->second : extent_of(variable).constant();
  }
};

/// All that a group reads or writes, until its definitions move into nests.
inline std::set<int> memories_of(const Group& group) {
  std::set<int> memories;
  for (const std::vector<Definition>* list : {&group.prologue, &group.definitions}) {
    for (const Definition& definition : *list) {
      for (const Access& access : accesses(definition)) memories.insert(access.memory);
    }
  }
  return memories;
}

}  // namespace lanewise::array
