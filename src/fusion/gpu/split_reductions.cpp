#include <algorithm>
#include <utility>

#include "fusion/common/merge_axes.h"
#include "fusion/common/reductions.h"
#include "fusion/common/tiles.h"
#include "fusion/gpu/coalescing.h"
#include "fusion/gpu/lengths.h"
#include "fusion/gpu/passes.h"
#include "support/limits.h"

namespace lanewise::fusion::gpu {
namespace {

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
  if (definition.is_product()) return kOfProduct;
  const Size fastest = fastest_first({}, {&definition, 1}, definition.all_variables())[0];
  if (std::ranges::count(definition.reduced, fastest) != 0) return kAlongRows;
  // The lanes that a few columns leave over take more rows.
  const std::int64_t rows = std::max<std::int64_t>(kSimdGroupSize / length_of({}, fastest), 1);
  return {kDownColumns.many_results, kDownColumns.short_sum * rows, kDownColumns.part * rows};
}

std::optional<Definition> split(MiddleForm& form, Definition& definition) {
  if (definition.reduced.empty() || !definition.repeats.empty()) return std::nullopt;
  const Cut cut = cut_for(definition);
  const std::int64_t results =
      space_of(definition.variables).constant().value_or(length_of({}, definition.variables));
  if (results >= cut.many_results || is_at_most(space_of(definition.reduced), cut.short_sum)) {
    return std::nullopt;
  }
  const Size inner = space_of({definition.reduced.begin() + 1, definition.reduced.end()});
  return take_out_parts(form, definition, max(floor_div(cut.part, inner), 1));
}

void reduce_thin_product(MiddleForm& form, const Group& group, Definition& definition) {
  if (!definition.is_product()) return;
  const auto [row, column] = find_product_axes(form, group, definition);
  if (std::min(length_of(group, row), length_of(group, column)) > kThinSide) return;
  definition.operands = {
      form.terms.apply(ir::Opcode::Mul, definition.operands, definition.location)};
}

}  // namespace

void reduce_thin_products(MiddleForm& form, Group& group) {
  for (Definition& definition : group.definitions) reduce_thin_product(form, group, definition);
  for (Definition& definition : group.prologue) reduce_thin_product(form, group, definition);
}

void split_gpu_reductions(MiddleForm& form) {
  for (Definition& definition : std::exchange(form.definitions, {})) {
    reduce_thin_product(form, {}, definition);
    if (definition.is_reduction()) merge_within(form, definition, &Definition::reduced);
    if (std::optional<Definition> partial = split(form, definition)) {
      form.definitions.push_back(std::move(*partial));
    }
    form.definitions.push_back(std::move(definition));
  }
}

}  // namespace lanewise::fusion::gpu
