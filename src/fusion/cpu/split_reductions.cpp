#include <algorithm>
#include <utility>

#include "fusion/common/merge_axes.h"
#include "fusion/common/reductions.h"
#include "fusion/cpu/passes.h"

namespace lanewise::fusion::cpu {
namespace {

constexpr std::int64_t kElementsInPart = 1 << 15;
/// With this many results there are enough programs already.
constexpr std::int64_t kManyRows = 8;
constexpr std::int64_t kManyColumns = 512;
/// As many streams as the hardware's prefetcher follows well.
constexpr std::int64_t kRowsInBand = 8;
/// Columns that span less stay in the second-level cache while they are walked.
constexpr double kLargeArray = 1 << 16;

void add_in_parts(MiddleForm& form, Definition definition) {
  const Size across = space_of(definition.variables) *
                      space_of({definition.reduced.begin() + 1, definition.reduced.end()});
  const Size length = max(floor_div(kElementsInPart, across), 1);
  if (std::optional<Definition> partial = take_out_parts(form, definition, length)) {
    form.definitions.push_back(std::move(*partial));
  }
  form.definitions.push_back(std::move(definition));
}

void add_in_bands(MiddleForm& form, Definition definition) {
  graph::Terms& terms = form.terms;
  const ir::Scalar type = definition.operands[0]->type;
  Definition clear = form.define_new(type, definition.variables);
  form.memories[clear.memory].is_intermediate = false;
  clear.value = terms.constant(type, initial_bits(definition.combiner, type));
  clear.location = definition.location;
  const Term* total = form.stored_by(clear);

  Definition band = with_reduction_of(form, definition, clear);
  const Size first = form.new_symbol();
  band.repeats = {static_cast<int>(form.repeats.size())};
  form.repeats.push_back(
      {first, 0, kRowsInBand, ceil_div(extent_of(definition.reduced[0]), kRowsInBand)});
  band.value = terms.apply(definition.combiner, {total, band.value}, definition.location);
  narrow(form, band, first, kRowsInBand);

  definition.value = terms.rewrite(definition.value, [&](Term& term) {
    if (term.kind == TermKind::Accumulated) term = *total;
  });
  definition.make_map();
  form.definitions.insert(form.definitions.end(), {clear, band, definition});
}

/// Whether a reduction's neighbours in memory go to different results.
bool runs_down_columns(Definition definition) {
  definition.value = definition.operands[0];
  definition.target = {};
  const auto is_contiguous = [&](const Size& variable) {
    return contiguity(definition, variable) > 0;
  };
  return std::ranges::none_of(definition.reduced, is_contiguous) &&
         std::ranges::any_of(definition.variables, is_contiguous);
}

}  // namespace

void split_cpu_reductions(MiddleForm& form) {
  for (Definition& definition : std::exchange(form.definitions, {})) {
    if (definition.is_reduction()) {
      merge_within(form, definition, &Definition::reduced);
    }
    if (!definition.is_reduction() || !definition.repeats.empty()) {
      form.definitions.push_back(std::move(definition));
      continue;
    }
    const bool by_columns = runs_down_columns(definition);
    const std::optional<std::int64_t> results = space_of(definition.variables).constant();
    const Size elements = space_of(definition.all_variables());
    const bool is_large = !elements.constant() || form.estimate(elements) > kLargeArray;
    if (is_large && results && *results < (by_columns ? kManyColumns : kManyRows)) {
      add_in_parts(form, std::move(definition));
    } else if (is_large && by_columns && definition.reduced.size() == 1) {
      add_in_bands(form, std::move(definition));
    } else {
      form.definitions.push_back(std::move(definition));
    }
  }
}

}  // namespace lanewise::fusion::cpu
