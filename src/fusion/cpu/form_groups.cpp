#include <algorithm>

#include "fusion/common/passes.h"
#include "fusion/common/tiles.h"
#include "fusion/cpu/passes.h"

namespace lanewise::fusion::cpu {
namespace {

/// Past this depth, an element's trip through memory is little beside its sum.
constexpr std::int64_t kLongSide = 256;
/// Up to this many rows make one tile for each of two cores anyway.
constexpr double kFewRows = 96;
/// What passes through memory is then at most so many times the size of the product's other side.
constexpr std::int64_t kMostAspect = 8;

/// A tile of whole rows holds few of them, and each tile packs all of the right operand again.
bool would_pack_often(const MiddleForm& form, const Definition& product, const Index& axes) {
  if (!product.is_product() || !product.repeats.empty()) return false;
  const ProductAxes sides = find_product_axes(form, {}, product);
  const Index whole = without(graph::only_variables({sides.row, sides.column}), axes);
  if (whole.size() != 1 || sides.row == 0 || sides.column == 0) return false;
  const std::int64_t depth = extent_of(product.reduced[0]).constant().value_or(0);
  const std::int64_t width = extent_of(whole[0]).constant().value_or(0);
  const Size& rows = extent_of(whole[0] == sides.row ? sides.column : sides.row);
  const auto [least, most] = std::minmax(depth, width);
  return least > kLongSide && most / kMostAspect <= least && form.estimate(rows) > kFewRows;
}

}  // namespace

void form_cpu_groups(MiddleForm& form) {
  form_groups(form, [&](std::span<const GroupMember> members) {
    return std::ranges::none_of(members, [&](const GroupMember& member) {
      return would_pack_often(form, form.definitions[member.definition], member.axes);
    });
  });
}

}  // namespace lanewise::fusion::cpu
