#include "fusion/form_nests.h"

#include <algorithm>
#include <utility>

#include "fusion/cpu/choose_blocks.h"
#include "fusion/merge_axes.h"
#include "graph/dependence.h"

namespace lanewise::array {
namespace {

using Form = Definition::Form;

/// Instructions that unrolling may make in one group. Tiny loops take longer to compile than their
/// unrolled forms do, so it is generous.
constexpr std::int64_t kUnrollingBudget = 40000;
/// Instructions in the body of a loop over a row, and of one over nothing but the block.
constexpr int kMaxBodyCost = 600;
constexpr int kMaxUnrolledBodyCost = 8000;
constexpr int kTransposedRows = 4;
/// In a longer body, gathers are a small part of the time.
constexpr int kMaxTransposingCost = 40;

class NestFormer {
 public:
  NestFormer(Program& program, Group& group) : program_(program), group_(group) {}

  void run() {
    for (Definition& definition : std::exchange(group_.prologue, {})) add(std::move(definition));
    for (Definition& definition : std::exchange(group_.definitions, {})) {
      const bool tiny = may_unroll() && is_tiny(definition, block());
      if (tiny && (unroll(definition) || add_transposition(definition))) continue;
      if (!tiny) merge_within(program_, definition, &Definition::variables, block());
      order_loops(definition, tiny);
      add(std::move(definition));
    }
  }

 private:
  const Index& block() const { return group_.block_variables; }
  bool may_unroll() const { return program_.policy.unrolls_tiny_loops && !block().empty(); }
  bool is_in_block(const Size& variable) const {
    return std::ranges::count(block(), variable) != 0;
  }

  bool unroll(const Definition& definition) {
    Index inner = definition.variables;
    std::erase_if(inner, [&](const Size& variable) { return is_in_block(variable); });
    const std::int64_t size = space_of(inner).offset() * cost(definition.roots());
    if (inner.empty() || unrolled_ + size > kUnrollingBudget) return false;
    unrolled_ += size;
    for_each_point(inner, [&](const Replacer& point) {
      Definition copy = definition;
      program_.substitute(copy, point);
      copy.variables = block();
      add(std::move(copy));
    });
    return true;
  }

  /// Where a load runs along the next to last loop, that loop takes four steps at once, so that the
  /// vectoriser can transpose in registers.
  bool add_transposition(Definition definition) {
    const Index& loops = block();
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
      const Size position = program_.new_variable(count);
      Nest nest;
      for (int step = 0; step < steps; ++step) {
        Definition& copy = nest.members.emplace_back(definition);
        program_.replace_variable(copy, outer, first + position * steps + step, {position});
      }
      nest.outer = nest.members[0].variables;
      group_.nests.push_back(std::move(nest));
    };
    const Size quads = floor_div(extent_of(outer), kTransposedRows);
    add_steps(0, quads, kTransposedRows);
    add_steps(quads * kTransposedRows, mod(extent_of(outer), kTransposedRows), 1);
    return true;
  }

  /// The block's loops go outside, unless one of them is the one to vectorise.
  void order_loops(Definition& definition, bool tiny) const {
    Index& variables = definition.variables;
    std::erase_if(variables, [&](const Size& variable) { return is_in_block(variable); });
    variables.insert(tiny ? variables.end() : variables.begin(), block().begin(), block().end());
    if (tiny || definition.form == Form::Product) return;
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
    if (first.form == Form::Product || definition.form == Form::Product) return false;
    if (first.repeats != definition.repeats) return false;
    Index loops = nest.outer;
    loops.insert(loops.end(), nest.reduced.begin(), nest.reduced.end());
    const Index own = definition.all_variables();
    const bool folds = definition.form == Form::Fold;
    if (own.size() != loops.size()) return false;
    if (folds && !nest.reduced.empty() && nest.reduced.size() != definition.reduced.size()) {
      return false;
    }
    for (std::size_t at = 0; at < own.size(); ++at) {
      if (own[at] == loops[at]) continue;
      if (is_in_block(own[at]) || is_in_block(loops[at])) return false;
      if (extent_of(own[at]) != extent_of(loops[at])) return false;
    }
    // Positions in a block never depend on each other, so loops over nothing else always merge.
    const bool only_block = loops == block() && !folds;
    if (body_cost_ + size > (only_block ? kMaxUnrolledBodyCost : kMaxBodyCost)) return false;

    const auto split = loops.end() - std::ssize(definition.reduced);
    program_.substitute(definition, [&](const Atom& atom) -> std::optional<Size> {
      for (std::size_t at = 0; at < own.size(); ++at) {
        if (atom.kind == Atom::Kind::Variable && atom.id == own[at].atom()->id) return loops[at];
      }
      return std::nullopt;
    });
    definition.variables = {loops.begin(), split};
    definition.reduced = {split, loops.end()};
    const auto is_in_order = [&](const Definition& member) {
      return may_follow(member, definition);
    };
    if (!only_block && !std::ranges::all_of(nest.members, is_in_order)) return false;
    if (folds) {
      nest.outer = definition.variables;
      nest.reduced = definition.reduced;
    }
    nest.members.push_back(std::move(definition));
    return true;
  }

  /// Whether each iteration of `later` needs only the same iteration of `earlier` to have run.
  bool may_follow(const Definition& earlier, const Definition& later) const {
    // A fold's result exists only after the inner loops.
    const auto is_late = [](const Definition& owner, const Access& access) {
      return access.writes && owner.form == Form::Fold;
    };
    const std::vector<Access> of_later = accesses(later);
    for (const Access& a : accesses(earlier)) {
      for (const Access& b : of_later) {
        if (!may_conflict(program_, a, b)) continue;
        if (is_late(earlier, a) || is_late(later, b) || !is_same_element(program_, a, b)) {
          return false;
        }
      }
    }
    return true;
  }

  Program& program_;
  Group& group_;
  std::int64_t unrolled_ = 0;
  int body_cost_ = 0;
};

}  // namespace

void form_nests(Program& program, Group& group) {
  NestFormer(program, group).run();
}

}  // namespace lanewise::array
