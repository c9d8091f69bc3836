#include "fusion/common/tiles.h"

#include <algorithm>
#include <ranges>

#include "support/lists.h"

namespace lanewise::fusion::inline common {

bool is_tiny(const Definition& definition, const Index& shared) {
  if (!definition.is_map()) return false;
  std::int64_t space = 1;
  for (const Size& variable : without(definition.variables, shared)) {
    const std::int64_t extent = extent_of(variable).constant().value_or(kTinyExtent + 1);
    space *= extent;
    if (extent > kTinyExtent || space > kTinySpace) return false;
  }
  return true;
}

Size elements_in_cell(const MiddleForm& form, const Group& group, int memory) {
  Size elements = product(form.memories[memory].shape);
  for (const GroupAxis& axis : group.axes) {
    elements = exact_quotient(elements, axis.extent).value_or(elements);
  }
  return elements;
}

double private_bytes_in_cell(const MiddleForm& form, const Group& group,
                             const std::function<double(const Size&)>& count) {
  // Values die along a chain, so only the few largest count.
  constexpr std::size_t kLiveAtOnce = 3;
  std::vector<double> sizes = mapped(group.own_memories, [&](int memory) {
    return count(elements_in_cell(form, group, memory)) *
           ir::byte_size(form.memories[memory].dtype);
  });
  std::ranges::sort(sizes, std::greater());
  double bytes = 0;
  for (const double size : sizes | std::views::take(kLiveAtOnce)) bytes += size;
  return bytes;
}

void drop_covered_axes(Group& group) {
  std::erase_if(group.axes,
                [](const GroupAxis& axis) { return is_at_most(axis.extent, axis.tile); });
}

ProductAxes find_product_axes(const MiddleForm& form, const Group& group,
                              const Definition& definition) {
  const auto length = [&](const Size& variable) {
    if (variable == 0) return 0.0;
    const std::optional<std::int64_t> capacity = group.capacity_of(variable);
    return capacity ? static_cast<double>(*capacity) : form.estimate(extent_of(variable));
  };
  ProductAxes axes;
  for (const Size& variable : definition.variables) {
    if (!definition.is_side(variable)) continue;
    Size& axis = mentions(definition.operands[0], variable) ? axes.row : axes.column;
    if (length(variable) >= length(axis)) axis = variable;
  }
  return axes;
}

void orient_products(const MiddleForm& form, Group& group) {
  for (Definition& definition : group.definitions) {
    if (!definition.is_product()) continue;
    const auto [row, column] = find_product_axes(form, group, definition);
    if (row != 0 && column != 0 && coefficient_of(definition.target.back(), row) == Size(1)) {
      std::swap(definition.operands[0], definition.operands[1]);
    }
  }
}

}  // namespace lanewise::fusion::inline common
