#include <algorithm>
#include <array>

#include "fusion/common/stage_emitter.h"
#include "fusion/cpu/passes.h"
#include "fusion/cpu/product_tiles.h"
#include "graph/call.h"
#include "schedules/cpu/matmul.h"
#include "schedules/loops.h"

namespace lanewise::fusion::cpu {
namespace {

using ir::LoopKind;
using ir::Opcode;
using ir::Value;
using ir::Values;

/// Float64 sums have no wider type to run in, so they add runs of these lengths, and then the sums
/// of those: the error grows like that of a pairwise sum.
constexpr std::array<std::int64_t, 2> kRunLengths{64 * 64, 64};
constexpr std::int64_t kMaxShortReduction = 16;
constexpr int kMaxShortReductionCost = 12;

/// Programs that share the tiles when some memory is spilled. More than one a thread evens out
/// their loads.
constexpr int kProgramsPerThread = 4;
/// With a matmul's packed operands, this keeps a thread's scratch under 4 MB.
constexpr std::int64_t kMaxLocalBytes = 2 << 20;

PrivateRoom find_room(const Group& group) {
  const Size threads = Size::symbol(graph::kThreadCountSymbol, false);
  const bool has_few_tiles = is_at_most(group.tiles, kProgramsPerThread);
  return {.bytes = kMaxLocalBytes,
          .spilling_programs =
              has_few_tiles ? group.tiles : min(group.tiles, threads * kProgramsPerThread)};
}

class CpuStageEmitter : public StageEmitter {
 public:
  CpuStageEmitter(MiddleForm& form, const Group& group)
      : StageEmitter(form, group, find_room(group)) {}

 private:
  void emit_nest(const Nest& nest) override {
    if (nest.members[0].is_product()) return emit_product(nest);
    loop_over(nest, nest.outer, nest.reduced, [&] {
      const Values totals = reduce(nest, nest.reduced);
      auto total = totals.begin();
      for (const Definition& member : nest.members) {
        if (member.is_reduction()) terms_.store(member, *total++);
      }
    });
  }

  /// Runs `body` for all values of `variables`. `later` get theirs within it.
  void loop_over(const Nest& nest, std::span<const Size> variables, const Index& later,
                 const std::function<void()>& body) {
    const Index unbound = chained(later, variables);
    if (!unbound.empty()) terms_.hoist_loads(nest, unbound);
    if (variables.empty()) return body();
    const auto iteration = [&](Value* index) {
      terms_.bind(variables[0], index);
      terms_.scoped([&] { loop_over(nest, variables.subspan(1), later, body); });
    };
    build_.location = nest.members[0].location;
    Value* count = terms_.size(extent_of(variables[0]));
    // The products of a batch take turns with the same scratch.
    if (nest.members[0].is_product()) return schedules::Loops(build_).in_order(count, iteration);
    schedules::Loops(build_).side_by_side(count, iteration);
  }

  // Reductions. A list of totals has one value for each member that reduces.

  Values combine(const Nest& nest, Values totals, const Values& parts) {
    std::size_t at = 0;
    for (const Definition& member : nest.members) {
      if (!member.is_reduction()) continue;
      build_.location = member.location;
      totals[at] = build_.apply(member.combiner, {totals[at], parts[at]});
      ++at;
    }
    return totals;
  }

  /// One iteration of the innermost loop. It gives what each reduction takes in.
  Values run_members(const Nest& nest) {
    Values parts;
    for (const Definition& member : nest.members) {
      if (member.is_reduction()) {
        parts.push_back(terms_.value(member.operands[0]));
      } else {
        terms_.store(member);
      }
    }
    return parts;
  }

  static bool sums_doubles(const Nest& nest) {
    return std::ranges::any_of(nest.members, [](const Definition& member) {
      if (!member.is_reduction() || member.combiner != Opcode::Add) return false;
      const Term& element = *member.operands[0];
      const bool is_widened = element.kind == TermKind::Apply && element.opcode == Opcode::Cast;
      return element.type == ir::Scalar::Float64 && !is_widened;
    });
  }

  /// Such a reduction is unrolled, so that vectors run across its results and need no horizontal
  /// sum.
  static bool is_short_reduction(const Nest& nest) {
    const auto is_cheap_reduction = [](const Definition& member) {
      return member.is_reduction() && cost(member.operands) <= kMaxShortReductionCost;
    };
    return nest.reduced.size() == 1 && !nest.outer.empty() &&
           extent_of(nest.reduced[0]).constant().value_or(kMaxShortReduction + 1) <=
               kMaxShortReduction &&
           std::ranges::all_of(nest.members, is_cheap_reduction);
  }

  Values reduce(const Nest& nest, std::span<const Size> variables) {
    if (variables.empty()) return run_members(nest);
    const Size& extent = extent_of(variables[0]);
    if (is_short_reduction(nest)) {
      Values totals = terms_.initial_totals(nest);
      for (std::int64_t at = 0; at < extent.offset(); ++at) {
        terms_.bind(variables[0], build_.integer(at));
        totals = combine(nest, totals, terms_.scoped([&] { return run_members(nest); }));
      }
      return totals;
    }
    std::span<const std::int64_t> runs = std::span(kRunLengths).first(sums_doubles(nest) ? 2 : 0);
    while (!runs.empty() && is_at_most(extent, runs[0])) runs = runs.subspan(1);
    return reduce_range(nest, variables, build_.integer(0), terms_.size(extent), runs);
  }

  Values reduce_range(const Nest& nest, std::span<const Size> variables, Value* first, Value* count,
                      std::span<const std::int64_t> runs) {
    Value* step = build_.integer(runs.empty() ? 1 : runs[0]);
    const auto iteration = [&](Value* index, const Values& totals) {
      const Values parts = terms_.scoped([&] {
        Value* position = build_.add(first, index);
        if (!runs.empty()) {
          Value* length = build_.min(step, build_.sub(count, index));
          return reduce_range(nest, variables, position, length, runs.subspan(1));
        }
        terms_.bind(variables[0], position);
        if (variables.size() > 1) terms_.hoist_loads(nest, variables.subspan(1));
        return reduce(nest, variables.subspan(1));
      });
      return combine(nest, totals, parts);
    };
    build_.location = nest.members[0].location;
    return build_.for_loop(build_.integer(0), count, step, terms_.initial_totals(nest), iteration,
                           LoopKind::Independent);
  }

  void emit_product(const Nest& nest) {
    const Definition& definition = nest.members[0];
    const ProductAxes axes = find_product_axes(form_, group_, definition);
    const Size& depth = definition.reduced[0];
    const Index batches = without(definition.variables, {axes.row, axes.column});
    const auto length = [&](const Size& variable) {
      return terms_.size(variable == 0 ? Size(1) : extent_of(variable));
    };
    schedules::Matmul product{terms_.elements_of(definition, axes),
                              describe_product(group_, definition, axes)};
    product.scratch = [&](ir::Scalar dtype, std::int64_t elements) {
      return memory_.scratch(dtype, elements);
    };
    loop_over(nest, batches, graph::only_variables({axes.row, axes.column, depth}), [&] {
      build_.location = definition.location;
      product.rows = length(axes.row);
      product.columns = length(axes.column);
      product.depth = length(depth);
      // A tile is never empty, but a side that it does not cut may be.
      Value* has_elements = build_.boolean(true);
      for (const Size& side : graph::only_variables({axes.row, axes.column})) {
        if (group_.capacity_of(side)) continue;
        has_elements = build_.bit_and(has_elements, build_.less(build_.integer(0), length(side)));
      }
      build_.when(has_elements,
                  [&] { schedules::cpu::emit_matmul(build_, product, form_.machine); });
    });
    memory_.release_scratch();
  }
};

}  // namespace

void emit_cpu_stage(MiddleForm& form, Group& group) {
  CpuStageEmitter(form, group).run();
}

}  // namespace lanewise::fusion::cpu
