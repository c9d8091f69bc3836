#include "fusion/gpu/split_sums.h"

#include <algorithm>
#include <utility>

#include "fusion/gpu/coalescing.h"
#include "fusion/gpu/lengths.h"
#include "fusion/merge_axes.h"
#include "fusion/products.h"
#include "fusion/split_folds.h"
#include "support/limits.h"

namespace lanewise::array::gpu {
namespace {

using Form = Definition::Form;

constexpr std::int64_t kThinSide = 4;

/// When a sum is cut into parts, and how long they are.
struct Cut {
  std::int64_t many_results;  ///< So many keep the device busy without it.
  std::int64_t short_sum;     ///< One program soon adds so many.
  std::int64_t part;
};
constexpr Cut kAlongRows{.many_results = 8, .short_sum = 1 << 15, .part = 4096};
constexpr Cut kDownColumns{.many_results = 8192, .short_sum = 1024, .part = 256};
constexpr Cut kOfProduct{.many_results = (1 << 14) + 1, .short_sum = 2048, .part = 512};

Cut cut_for(const Definition& definition) {
  if (definition.form == Form::Product) return kOfProduct;
  const Size fastest = fastest_first({}, {&definition, 1}, definition.all_variables())[0];
  if (std::ranges::count(definition.reduced, fastest) != 0) return kAlongRows;
  // The lanes that a few columns leave over take more rows.
  const std::int64_t rows = std::max<std::int64_t>(kSimdGroupSize / length_of({}, fastest), 1);
  return {kDownColumns.many_results, kDownColumns.short_sum * rows, kDownColumns.part * rows};
}

std::optional<Definition> split(Program& program, Definition& definition) {
  if (definition.reduced.empty() || !definition.repeats.empty()) return std::nullopt;
  const Cut cut = cut_for(definition);
  const std::int64_t results =
      space_of(definition.variables).constant().value_or(length_of({}, definition.variables));
  if (results >= cut.many_results || is_at_most(space_of(definition.reduced), cut.short_sum)) {
    return std::nullopt;
  }
  const Size inner = space_of({definition.reduced.begin() + 1, definition.reduced.end()});
  return take_out_parts(program, definition, max(floor_div(cut.part, inner), 1));
}

}  // namespace

void fold_thin_product(Program& program, const Group& group, Definition& definition) {
  if (definition.form != Form::Product) return;
  const auto [row, column] = find_product_axes(program, group, definition);
  if (std::min(length_of(group, row), length_of(group, column)) > kThinSide) return;
  definition.form = Form::Fold;
  definition.operands = {
      program.terms.apply(ir::Opcode::Mul, definition.operands, definition.location)};
}

std::set<int> split_sums(Program& program) {
  std::set<int> partials;
  for (Definition& definition : std::exchange(program.definitions, {})) {
    fold_thin_product(program, {}, definition);
    if (definition.form == Form::Fold) merge_within(program, definition, &Definition::reduced);
    if (std::optional<Definition> partial = split(program, definition)) {
      partials.insert(partial->memory);
      program.definitions.push_back(std::move(*partial));
    }
    program.definitions.push_back(std::move(definition));
  }
  return partials;
}

}  // namespace lanewise::array::gpu
