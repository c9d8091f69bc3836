#include "fusion/cpu/emit_stage.h"

#include <algorithm>

#include "fusion/products.h"
#include "fusion/sums.h"
#include "fusion/term_emitter.h"
#include "ir/simplifier.h"

namespace lanewise::array {
namespace {

using ir::LoopKind;
using ir::Opcode;
using ir::Value;
using ir::Values;
using Form = Definition::Form;

/// Float64 sums have no wider type to run in, so they add runs of these lengths, and then the sums
/// of those: the error grows like that of a pairwise sum.
constexpr std::array<std::int64_t, 2> kRunLengths{64 * 64, 64};
constexpr std::int64_t kMaxShortFold = 16;
constexpr int kMaxShortFoldCost = 12;

class StageEmitter {
 public:
  StageEmitter(const Graph& graph, const Program& program, const Group& group,
               const Machine& machine, ir::Builder& build, StageMemory& memory)
      : program_(program),
        group_(group),
        machine_(machine),
        build_(build),
        memory_(memory),
        terms_(graph, program, build, memory) {}

  void run(const Size& programs) {
    Value* first = build_.query(Opcode::ProgramId, 0);
    const auto block = [&](Value* number, const Values&) {
      terms_.bind(group_.block_number, number);
      for (const auto& [symbol, value] : group_.bindings) terms_.bind(symbol, terms_.size(value));
      emit_nests(group_.nests, 0);
      return Values{};
    };
    if (programs == group_.blocks) {
      block(first, {});
    } else {
      build_.for_loop(first, terms_.size(group_.blocks), build_.query(Opcode::NumGroups, 0), {},
                      block);
    }
  }

 private:
  /// The nests share their first `depth` repeats.
  void emit_nests(std::span<const Nest> nests, std::size_t depth) {
    const auto repeat_of = [&](const Nest& nest) {
      const std::vector<int>& repeats = nest.members[0].repeats;
      return depth < repeats.size() ? repeats[depth] : kNone;
    };
    while (!nests.empty()) {
      const int index = repeat_of(nests[0]);
      build_.location = nests[0].members[0].location;
      if (index == kNone) {
        emit_nest(nests[0]);
        nests = nests.subspan(1);
        continue;
      }
      const auto end =
          std::ranges::find_if(nests, [&](const Nest& nest) { return repeat_of(nest) != index; });
      const Repeat& repeat = program_.repeats[index];
      const auto iteration = [&](Value* start, const Values&) {
        terms_.bind(repeat.symbol, start);
        emit_nests({nests.begin(), end}, depth + 1);
        return Values{};
      };
      Value* first = terms_.size(repeat.first);
      Value* stop = terms_.size(repeat.first + repeat.count * repeat.step);
      build_.for_loop(first, stop, build_.integer(repeat.step), {}, iteration);
      nests = {end, nests.end()};
    }
  }

  void emit_nest(const Nest& nest) {
    terms_.begin_nest(nest);
    if (nest.members[0].form == Form::Product) return emit_product(nest);
    loop_over(nest, nest.outer, nest.reduced, [&] {
      const Values totals = fold(nest, nest.reduced);
      auto total = totals.begin();
      for (const Definition& member : nest.members) {
        if (member.form == Form::Fold) terms_.store(member, *total++);
      }
    });
  }

  /// Runs `body` for all values of `variables`. `later` get theirs within it.
  void loop_over(const Nest& nest, std::span<const Size> variables, const Index& later,
                 const std::function<void()>& body) {
    Index unbound = later;
    unbound.insert(unbound.end(), variables.begin(), variables.end());
    if (!unbound.empty()) terms_.hoist_loads(nest, unbound);
    if (variables.empty()) return body();
    const auto iteration = [&](Value* index, const Values&) {
      terms_.bind(variables[0], index);
      terms_.scoped([&] { loop_over(nest, variables.subspan(1), later, body); });
      return Values{};
    };
    // The products of a batch take turns with the same scratch.
    const bool shares_scratch = nest.members[0].form == Form::Product;
    build_.location = nest.members[0].location;
    build_.for_loop(build_.integer(0), terms_.size(extent_of(variables[0])), build_.integer(1), {},
                    iteration, shares_scratch ? LoopKind::Sequential : LoopKind::Independent);
  }

  // Folds. A list of totals has one value for each member that folds.

  Values initial_totals(const Nest& nest) {
    Values totals;
    for (const Definition& member : nest.members) {
      if (member.form != Form::Fold) continue;
      const ir::Scalar type = member.operands[0]->type;
      totals.push_back(
          build_.function.constant(ir::Type::of(type), initial_bits(member.combiner, type)));
    }
    return totals;
  }

  Values combine(const Nest& nest, Values totals, const Values& parts) {
    std::size_t at = 0;
    for (const Definition& member : nest.members) {
      if (member.form != Form::Fold) continue;
      build_.location = member.location;
      totals[at] = build_.apply(member.combiner, {totals[at], parts[at]});
      ++at;
    }
    return totals;
  }

  /// One iteration of the innermost loop. It gives what each fold takes in.
  Values run_members(const Nest& nest) {
    Values parts;
    for (const Definition& member : nest.members) {
      if (member.form == Form::Fold) {
        parts.push_back(terms_.value(member.operands[0]));
      } else {
        terms_.store(member);
      }
    }
    return parts;
  }

  static bool sums_doubles(const Nest& nest) {
    return std::ranges::any_of(nest.members, [](const Definition& member) {
      if (member.form != Form::Fold || member.combiner != Opcode::Add) return false;
      const Term& element = *member.operands[0];
      const bool is_widened = element.kind == TermKind::Apply && element.opcode == Opcode::Cast;
      return element.type == ir::Scalar::Float64 && !is_widened;
    });
  }

  /// Such a fold is unrolled, so that vectors run across its results and need no horizontal sum.
  static bool is_short_fold(const Nest& nest) {
    const auto is_cheap_fold = [](const Definition& member) {
      return member.form == Form::Fold && cost(member.operands) <= kMaxShortFoldCost;
    };
    return nest.reduced.size() == 1 && !nest.outer.empty() &&
           extent_of(nest.reduced[0]).constant().value_or(kMaxShortFold + 1) <= kMaxShortFold &&
           std::ranges::all_of(nest.members, is_cheap_fold);
  }

  Values fold(const Nest& nest, std::span<const Size> variables) {
    if (variables.empty()) return run_members(nest);
    const Size& extent = extent_of(variables[0]);
    if (is_short_fold(nest)) {
      Values totals = initial_totals(nest);
      for (std::int64_t at = 0; at < extent.offset(); ++at) {
        terms_.bind(variables[0], build_.integer(at));
        totals = combine(nest, totals, terms_.scoped([&] { return run_members(nest); }));
      }
      return totals;
    }
    std::span<const std::int64_t> runs = std::span(kRunLengths).first(sums_doubles(nest) ? 2 : 0);
    while (!runs.empty() && is_at_most(extent, runs[0])) runs = runs.subspan(1);
    return fold_range(nest, variables, build_.integer(0), terms_.size(extent), runs);
  }

  Values fold_range(const Nest& nest, std::span<const Size> variables, Value* first, Value* count,
                    std::span<const std::int64_t> runs) {
    Value* step = build_.integer(runs.empty() ? 1 : runs[0]);
    const auto iteration = [&](Value* index, const Values& totals) {
      const Values parts = terms_.scoped([&] {
        Value* position = build_.add(first, index);
        if (!runs.empty()) {
          Value* length = build_.min(step, build_.sub(count, index));
          return fold_range(nest, variables, position, length, runs.subspan(1));
        }
        terms_.bind(variables[0], position);
        if (variables.size() > 1) terms_.hoist_loads(nest, variables.subspan(1));
        return fold(nest, variables.subspan(1));
      });
      return combine(nest, totals, parts);
    };
    build_.location = nest.members[0].location;
    return build_.for_loop(build_.integer(0), count, step, initial_totals(nest), iteration,
                           LoopKind::Independent);
  }

  void emit_product(const Nest& nest) {
    const Definition& definition = nest.members[0];
    const ProductAxes axes = find_product_axes(program_, group_, definition);
    const Size& depth = definition.reduced[0];
    Index batches = definition.variables;
    std::erase(batches, axes.row);
    std::erase(batches, axes.column);
    const auto length = [&](const Size& variable) {
      return terms_.size(variable == 0 ? Size(1) : extent_of(variable));
    };
    const auto element = [&](const Term* operand, const Size& side, Value* along, Value* k) {
      terms_.bind(side, along);
      terms_.bind(depth, k);
      return terms_.scoped([&] { return terms_.value(operand); });
    };

    Matmul product{.shape = describe_product(group_, definition, axes)};
    product.left = [&](Value* row, Value* k) {
      return element(definition.operands[0], axes.row, row, k);
    };
    product.right = [&](Value* k, Value* column) {
      return element(definition.operands[1], axes.column, column, k);
    };
    product.consume = [&](Value* row, Value* column, Value* sum) {
      terms_.bind(axes.row, row);
      terms_.bind(axes.column, column);
      terms_.scoped([&] { terms_.store(definition, sum); });
    };
    product.scratch = [&](ir::Scalar dtype, std::int64_t elements) {
      return memory_.scratch(dtype, elements);
    };
    loop_over(nest, batches, only_variables({axes.row, axes.column, depth}), [&] {
      build_.location = definition.location;
      product.rows = length(axes.row);
      product.columns = length(axes.column);
      product.depth = length(depth);
      // A block is never empty, but a side that it does not cut may be.
      Value* has_elements = build_.boolean(true);
      for (const Size& side : only_variables({axes.row, axes.column})) {
        if (group_.capacity_of(side)) continue;
        has_elements = build_.bit_and(has_elements, build_.less(build_.integer(0), length(side)));
      }
      build_.when(has_elements, [&] { emit_matmul(build_, product, machine_); });
    });
    memory_.release_scratch();
  }

  const Program& program_;
  const Group& group_;
  const Machine& machine_;
  ir::Builder& build_;
  StageMemory& memory_;
  TermEmitter terms_;
};

}  // namespace

Stage emit_stage(const Graph& graph, const Program& program, const Group& group, std::string name,
                 const Machine& machine, Temporaries& temporaries) {
  auto function = std::make_shared<ir::Function>(std::move(name));
  function->math = graph.math;
  function->has_chosen_rounding = true;
  // Shapes and `check_windows` have proved every index, but for those of `take`, which are
  // asserted.
  function->bounds = ir::BoundsMode::Off;
  function->files = graph.files;
  passes::Simplifier build(*function);
  build.location = group.nests[0].members[0].location;

  Stage stage{.function = function};
  StageMemory memory(program, group, build, stage, temporaries, PrivateRoom::of_cpu(group));
  StageEmitter(graph, program, group, machine, build, memory).run(stage.programs);
  return stage;
}

}  // namespace lanewise::array
