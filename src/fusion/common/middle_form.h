// The form between a graph and the loop IR. It starts as a list of definitions, each of which fills
// part of one memory, an element at a time. Passes gather those into groups, one for each stage,
// and then into nests of loops.
#pragma once

#include <map>
#include <set>

#include "fusion/common/stage.h"
#include "graph/dependence.h"
#include "graph/term.h"
#include "schedules/machine.h"
#include "support/lists.h"

namespace lanewise::fusion::inline common {

/// The graph's buffers, under the same numbers, and then what lowering adds.
/// An index into it has a coordinate for each axis, or just one, which counts in row-major order.
struct Memory : graph::Buffer {
  /// It is a variable whose elements are written once, before they are read.
  bool is_intermediate = false;
  bool holds_partial_results = false;
  int temporary = kNone;  ///< Its position in the plan, once it has one.

  bool is_internal() const { return role == Role::Variable; }
};

/// A loop that stays one: `symbol` takes the values `first + step * i` for `i` below `count`.
struct Repeat {
  Size symbol;
  Size first;
  std::int64_t step = 1;
  Size count;
  bool independent = false;
};

/// For all `variables`, in any order: `memory[target] = value`. A scatter is a map whose value is a
/// gather, and whose target mentions the variable that this sets.
struct Definition {
  Index variables;
  int memory = kNone;
  Index target;
  const Term* value = nullptr;  ///< It may use the total.

  ir::Opcode combiner = ir::Opcode::Add;
  Index reduced;
  /// A map has none. A reduction has one, and its total is that, combined by `combiner` over all of
  /// `reduced`. A product has two, and sums their products over `reduced[0]`.
  std::vector<const Term*> operands;

  std::vector<int> repeats;  ///< Those around it, outermost first.
  ir::Location location;

  bool is_map() const { return operands.empty(); }
  bool is_scatter() const {
    return value->kind == TermKind::Gather && mentions(target, value->index[0]);
  }
  bool is_reduction() const { return operands.size() == 1; }
  bool is_product() const { return operands.size() == 2; }
  /// Whether the variable runs along a product's rows or columns, and so through one operand.
  bool is_side(const Size& variable) const {
    return mentions(operands[0], variable) != mentions(operands[1], variable);
  }
  /// The operands, and then the value.
  std::vector<const Term*> roots() const { return chained(operands, {value}); }
  /// The variables, and then those reduced.
  Index all_variables() const { return chained(variables, reduced); }
  /// Drops the reduction or product, which the value must no longer use.
  void make_map();
};

struct Access {
  int memory = kNone;
  Index index;
  bool writes = false;
};

/// The loads, and then the store.
std::vector<Access> accesses(const Definition& definition);
/// Every size that says which element is meant, or how many there are to reduce.
Index indices(const Definition& definition);

graph::Shape extents_of(const Index& variables);
Size space_of(const Index& variables);
Index without(Index variables, const Index& dropped);
/// Calls `visit` with each set of values of `variables`, whose extents multiply to a constant.
void for_each_point(const Index& variables,
                    const std::function<void(const graph::Replacer&)>& visit);

/// A direction along which no definition of the group needs another position's results.
struct GroupAxis {
  Size extent;
  Index variables;  ///< For each definition, its variable that runs along the axis.
  /// The positions that one program takes, and a constant bound on that.
  Size tile = 1;
  std::int64_t capacity = 1;

  void set_tile(std::int64_t length) { tile = capacity = std::max<std::int64_t>(length, 1); }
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
  Index reduced;           ///< These loops are the innermost.
  bool is_closed = false;  ///< No other definition may join it.

  Index loops() const { return chained(outer, reduced); }
};

struct Group {
  /// Small definitions that lack the axes. Each program runs them whole, before the others.
  std::vector<Definition> prologue;
  std::vector<Definition> definitions;
  std::vector<GroupAxis> axes;  ///< Outermost first. `cut_into_tiles` removes them.
  /// A repeat around all definitions, whose iterations are the tiles. There are then no axes.
  int parallel_repeat = kNone;
  /// The internal memories that no other group uses, but for those that the prologue fills.
  std::set<int> own_memories;
  std::map<int, Private> privates;
  int threads = 1;       ///< Of each program.
  int staged_loads = 0;  ///< So many of the first definitions only fill shared memory for the rest.

  // From `cut_into_tiles` on:

  Size tiles = 1;
  Size tile_number;  ///< A symbol.
  /// Symbols that follow from the tile's number, in order, with their values.
  std::vector<std::pair<Size, Size>> bindings;
  /// The variables that run over a tile, one for each axis on which it is longer than 1.
  Index tile_variables;
  /// Bounds on the extents of the tile's variables, by their ids.
  std::map<int, std::int64_t> capacities;
  /// The ids of those whose bound is the length of every tile but the last.
  std::set<int> filled_tiles;

  // From `form_nests` on:

  std::vector<Nest> nests;

  /// The variables of one definition that run along the axes.
  Index axis_variables(std::size_t definition) const {
    return mapped(axes, [&](const GroupAxis& axis) { return axis.variables[definition]; });
  }

  /// A constant bound on a variable's extent, if there is one.
  std::optional<std::int64_t> capacity_of(const Size& variable) const {
    const auto known = capacities.find(variable.atom()->id);
    return known != capacities.end() ? known->second : extent_of(variable).constant();
  }
};

/// All that a group reads or writes, until its definitions move into nests.
std::set<int> memories_of(const Group& group);

class MiddleForm {
 public:
  /// It refers to its arguments, and has no definitions yet.
  MiddleForm(const Graph& graph, std::span<const graph::Overlap> overlaps,
             const schedules::Machine& machine);

  const Graph& graph;
  std::span<const graph::Overlap> overlaps;
  const schedules::Machine& machine;
  graph::Terms terms;
  std::vector<Memory> memories;
  std::vector<Repeat> repeats;
  std::vector<Definition> definitions;  ///< Until they move into groups.
  std::vector<Group> groups;            ///< They run in order.
  Plan plan;

  graph::Sharing sharing(int first, int second) const {
    return graph::sharing(graph, overlaps, first, second);
  }

  Size new_variable(const Size& extent) { return Size::variable(variable_count_++, extent); }
  Size new_symbol();

  /// It fills a new intermediate, with an element for each point, but has no value yet.
  Definition define_new(ir::Scalar dtype, const Index& variables);
  /// What `definition` has just stored.
  const Term* stored_by(const Definition& definition);

  /// Gives one row-major index to each access of contiguous memory that `which` accepts.
  void flatten_accesses(Definition& definition, const std::function<bool(int memory)>& which);
  /// In every part of the definition. A variable that is replaced leaves its list.
  void substitute(Definition& definition, const graph::Replacer& replace);
  void rewrite_accesses(Definition& definition, const std::function<void(Access&)>& edit);
  /// Puts `parts` in the place of one of the variables, which is `value` in terms of them.
  /// `variable` must not refer into the definition, whose lists change.
  void replace_variable(Definition& definition, const Size& variable, const Size& value,
                        const Index& parts);

  /// A guess at a size, for choices that affect only speed. It is at least 1.
  double estimate(const Size& size) const;
  /// Rough scalar instructions for the whole definition, and its repeats.
  double work(const Definition& definition) const;
  bool mentions_repeat(const Size& size) const;
  /// A bound on `size` over all iterations of all repeats. Throws a Compile error if none is found.
  Size allocation(Size size) const;

 private:
  int variable_count_ = 0;
  graph::SymbolValues guesses_;
};

/// The text that `LANEWISE_DUMP` writes. docs/internals/fusion.md has an example.
std::string print(const MiddleForm& form);
/// Throws an `InternalError` that names the first rule of this file which the form breaks.
void verify(const MiddleForm& form);

}  // namespace lanewise::fusion::inline common
