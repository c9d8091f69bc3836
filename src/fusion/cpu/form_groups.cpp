#include <algorithm>
#include <cmath>

#include "fusion/common/passes.h"
#include "fusion/cpu/passes.h"
#include "fusion/cpu/product_tiles.h"

namespace lanewise::fusion::cpu {
namespace {

/// An element that passes through memory is written and read.
constexpr double kTripsThroughMemory = 2;
/// What may pass through memory, against what the group reads and writes anyway. The scores of a
/// long attention are far more.
constexpr double kMostGrowth = 8;
/// Less packing than this takes about as long as another launch.
constexpr double kLittlePacking = 1 << 18;

/// The values that a group keeps make its tiles short, and each tile of a product packs the other
/// operand again. That may cost more than keeping them saves.
class Test {
 public:
  explicit Test(const MiddleForm& form) : form_(form) {}

  bool operator()(std::span<const GroupMember> members) const {
    if (std::ranges::none_of(members, [&](const auto& it) { return of(it).is_product(); }))
      return true;
    struct Use {
      bool is_read = false;
      bool is_written = false;
    };
    std::map<int, Use> uses;
    for (const GroupMember& member : members) {
      if (!of(member).repeats.empty()) return true;
      for (const Access& access : member.accesses)
        (access.writes ? uses[access.memory].is_written : uses[access.memory].is_read) = true;
    }
    double kept = 0;
    double kept_bytes = 0;
    double passed = 0;
    bool is_bounded = true;
    for (const auto& [memory, use] : uses) {
      const Memory& its = form_.memories[memory];
      const double elements = form_.estimate(product(its.shape));
      const bool is_kept = its.is_internal() && use.is_read && use.is_written;
      (is_kept ? kept : passed) += elements;
      kept_bytes += is_kept ? elements * ir::byte_size(its.dtype) : 0;
      is_bounded &= !is_kept || count_dynamic_axes(memory, members) < 2;
    }
    if (!is_bounded || kept > kMostGrowth * passed) return true;
    double packed = 0;
    for (const GroupMember& member : members) packed += packed_again(member, kept_bytes);
    return packed <= kTripsThroughMemory * kept + kLittlePacking;
  }

 private:
  const Definition& of(const GroupMember& member) const {
    return form_.definitions[member.definition];
  }

  /// With two, a guess at the sizes says nothing of how the memory grows.
  std::int64_t count_dynamic_axes(int memory, std::span<const GroupMember> members) const {
    std::int64_t count = 0;
    for (const GroupMember& member : members) {
      if (of(member).memory != memory) continue;
      count = std::max(count, std::ranges::count_if(of(member).variables, [](const Size& it) {
                         return !extent_of(it).constant();
                       }));
    }
    return count;
  }

  /// The elements, beyond one pass over each operand.
  double packed_again(const GroupMember& member, double kept_bytes) const {
    const Definition& product = of(member);
    if (!product.is_product()) return 0;
    const auto side =
        std::ranges::find_if(member.axes, [&](const Size& it) { return product.is_side(it); });
    if (side == member.axes.end()) return 0;
    const double rows = form_.estimate(extent_of(*side));
    const double row_bytes = kept_bytes / form_.estimate(space_of(member.axes));
    // With no other axis, each of two cores packs all of it.
    const double fewest = member.axes.size() == 1 ? 2 : 1;
    const double tiles = std::max(std::ceil(rows * row_bytes / kMostProductTileBytes), fewest);
    return (tiles - 1) * form_.estimate(space_of(product.all_variables())) / rows;
  }

  const MiddleForm& form_;
};

}  // namespace

void form_cpu_groups(MiddleForm& form) {
  form_groups(form, Test(form));
}

}  // namespace lanewise::fusion::cpu
