#include "fusion/split_folds.h"

#include <algorithm>
#include <utility>

#include "fusion/merge_axes.h"
#include "fusion/sums.h"

namespace lanewise::array {
namespace {

constexpr std::int64_t kElementsInPart = 1 << 15;
/// With this many results there are enough programs already.
constexpr std::int64_t kManyRows = 8;
constexpr std::int64_t kManyColumns = 512;
/// As many streams as the hardware's prefetcher follows well.
constexpr std::int64_t kRowsInBand = 8;
/// Columns that span less stay in the second-level cache while they are walked.
constexpr double kLargeArray = 1 << 16;

/// Limits the outermost reduced variable to at most `length` values from `first` on.
void narrow(Program& program, Definition& definition, const Size& first, const Size& length) {
  const Size whole = definition.reduced[0];
  const Size& extent = extent_of(whole);
  const Size part =
      program.new_variable(exact_quotient(extent, length) ? length : min(length, extent - first));
  program.replace_variable(definition, whole, first + part, {part});
}

/// The fold of `definition` alone, stored where `place` says.
Definition with_fold_of(Program& program, const Definition& definition, Definition place) {
  place.form = Definition::Form::Fold;
  place.combiner = definition.combiner;
  place.reduced = definition.reduced;
  place.operands = definition.operands;
  place.value =
      program.terms.make({.kind = TermKind::Accumulated, .type = definition.operands[0]->type});
  place.repeats = definition.repeats;
  place.location = definition.location;
  return place;
}

void add_in_parts(Program& program, Definition definition) {
  const Size across = space_of(definition.variables) *
                      space_of({definition.reduced.begin() + 1, definition.reduced.end()});
  const Size length = max(floor_div(kElementsInPart, across), 1);
  if (std::optional<Definition> partial = take_out_parts(program, definition, length)) {
    program.definitions.push_back(std::move(*partial));
  }
  program.definitions.push_back(std::move(definition));
}

void add_in_bands(Program& program, Definition definition) {
  Terms& terms = program.terms;
  const ir::Scalar type = definition.operands[0]->type;
  Definition clear = program.define_new(Memory::Role::Variable, type, definition.variables);
  clear.value = terms.constant(type, initial_bits(definition.combiner, type));
  clear.location = definition.location;
  const Term* total = program.stored_by(clear);

  Definition band = with_fold_of(program, definition, clear);
  const Size first = program.new_symbol();
  band.repeats = {static_cast<int>(program.repeats.size())};
  program.repeats.push_back(
      {first, 0, kRowsInBand, ceil_div(extent_of(definition.reduced[0]), kRowsInBand)});
  band.value = terms.apply(definition.combiner, {total, band.value}, definition.location);
  narrow(program, band, first, kRowsInBand);

  definition.value = terms.rewrite(definition.value, [&](Term& term) {
    if (term.kind == TermKind::Accumulated) term = *total;
  });
  definition.make_map();
  program.definitions.insert(program.definitions.end(), {clear, band, definition});
}

}  // namespace

bool runs_down_columns(Definition definition) {
  definition.value = definition.operands[0];
  definition.target = {};
  const auto is_contiguous = [&](const Size& variable) {
    return contiguity(definition, variable) > 0;
  };
  return std::ranges::none_of(definition.reduced, is_contiguous) &&
         std::ranges::any_of(definition.variables, is_contiguous);
}

std::optional<Definition> take_out_parts(Program& program, Definition& definition,
                                         const Size& length) {
  const Size part = program.new_variable(ceil_div(extent_of(definition.reduced[0]), length));
  if (part == 0) return std::nullopt;

  Index variables = definition.variables;
  variables.insert(variables.begin(), part);
  const ir::Scalar type = definition.operands[0]->type;
  Definition partial = with_fold_of(
      program, definition, program.define_new(Memory::Role::Intermediate, type, variables));
  partial.form = std::exchange(definition.form, Definition::Form::Fold);
  narrow(program, partial, part * length, length);
  definition.reduced = {part};
  definition.operands = {program.stored_by(partial)};
  return partial;
}

void split_folds(Program& program) {
  for (Definition& definition : std::exchange(program.definitions, {})) {
    if (definition.form == Definition::Form::Fold) {
      merge_within(program, definition, &Definition::reduced);
    }
    if (definition.form != Definition::Form::Fold || !definition.repeats.empty()) {
      program.definitions.push_back(std::move(definition));
      continue;
    }
    const bool by_columns = runs_down_columns(definition);
    const std::optional<std::int64_t> results = space_of(definition.variables).constant();
    const Size elements = space_of(definition.all_variables());
    const bool is_large = !elements.constant() || program.estimate(elements) > kLargeArray;
    if (is_large && results && *results < (by_columns ? kManyColumns : kManyRows)) {
      add_in_parts(program, std::move(definition));
    } else if (is_large && by_columns && definition.reduced.size() == 1) {
      add_in_bands(program, std::move(definition));
    } else {
      program.definitions.push_back(std::move(definition));
    }
  }
}

}  // namespace lanewise::array
