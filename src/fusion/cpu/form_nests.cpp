#include <algorithm>

#include "fusion/common/passes.h"
#include "fusion/common/tiles.h"
#include "fusion/cpu/passes.h"

namespace lanewise::fusion::cpu {
namespace {

/// Instructions that unrolling may make in one group. Tiny loops take longer to compile than their
/// unrolled forms do, so it is generous.
constexpr std::int64_t kUnrollingBudget = 40000;
constexpr int kTransposedRows = 4;
/// In a longer body, gathers are a small part of the time.
constexpr int kMaxTransposingCost = 40;

/// Where a load runs along the next to last loop, that loop takes four steps at once, so that the
/// vectoriser can transpose in registers.
bool add_transposition(MiddleForm& form, Group& group, Definition definition) {
  const Index& loops = group.tile_variables;
  if (loops.size() < 2 || definition.variables.size() != loops.size() ||
      cost(definition.roots()) > kMaxTransposingCost) {
    return false;
  }
  const Size& outer = loops[loops.size() - 2];
  const auto is_transposed = [&](const Access& access) {
    return !access.writes && coefficient_of(access.index.back(), outer) == Size(1) &&
           mentions(access.index, loops.back());
  };
  if (std::ranges::none_of(accesses(definition), is_transposed)) return false;

  definition.variables = loops;
  const auto add_steps = [&](const Size& first, const Size& count, int steps) {
    if (count == 0) return;
    const Size position = form.new_variable(count);
    Nest nest;
    for (int step = 0; step < steps; ++step) {
      Definition& copy = nest.members.emplace_back(definition);
      form.replace_variable(copy, outer, first + position * steps + step, {position});
    }
    nest.outer = nest.members[0].variables;
    group.nests.push_back(std::move(nest));
  };
  const Size quads = floor_div(extent_of(outer), kTransposedRows);
  add_steps(0, quads, kTransposedRows);
  add_steps(quads * kTransposedRows, mod(extent_of(outer), kTransposedRows), 1);
  return true;
}

}  // namespace

void form_cpu_nests(MiddleForm& form, Group& group) {
  const Index& tile = group.tile_variables;
  std::int64_t budget = kUnrollingBudget;
  form_nests(form, group, [&](Definition& definition, const AddToNest& add) {
    if (tile.empty() || !is_tiny(definition, tile)) return false;
    const Index inner = without(definition.variables, tile);
    const std::int64_t size = space_of(inner).offset() * cost(definition.roots());
    if (!inner.empty() && size <= budget) {
      budget -= size;
      for_each_point(inner, [&](const graph::Replacer& point) {
        Definition copy = definition;
        form.substitute(copy, point);
        copy.variables = tile;
        add(std::move(copy));
      });
    } else if (!add_transposition(form, group, definition)) {
      definition.variables = chained(inner, tile);
      add(std::move(definition));
    }
    return true;
  });
}

}  // namespace lanewise::fusion::cpu
