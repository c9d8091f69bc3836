#include <algorithm>

#include "fusion/common/passes.h"
#include "fusion/common/tiles.h"
#include "fusion/gpu/lengths.h"
#include "fusion/gpu/passes.h"

namespace lanewise::fusion::gpu {
namespace {

/// One program may take so many elements, or so much of a product, to save a launch.
constexpr std::int64_t kFewElements = 1 << 14;
constexpr std::int64_t kSmallProduct = 1 << 22;
constexpr std::int64_t kEnoughTiles = 64;
constexpr std::int64_t kNarrowestTile = 16;
/// A product that is longer than this in its depth and in a side must have that side as an axis.
/// Those of attention are short in one or the other, and so stay with their softmax.
constexpr std::int64_t kLongSide = 256;

class Test {
 public:
  explicit Test(const MiddleForm& form) : form_(form), user_counts_(form.memories.size()) {
    for (const Definition& definition : form.definitions) {
      std::set<int>& memories = memories_.emplace_back();
      for (const Access& access : accesses(definition)) memories.insert(access.memory);
      for (const int memory : memories) ++user_counts_[memory];
    }
  }

  bool operator()(std::span<const GroupMember> members) const {
    return count_tensors(members) <= form_.machine.gpu->tensors &&
           std::ranges::all_of(members, [&](const GroupMember& member) {
             return has_enough_programs(form_.definitions[member.definition], member.axes);
           });
  }

 private:
  std::int64_t count_tensors(std::span<const GroupMember> members) const {
    std::map<int, int> users;
    for (const GroupMember& member : members) {
      for (const int memory : memories_[member.definition]) ++users[memory];
    }
    return std::ranges::count_if(users, [&](const auto& entry) {
      const auto [memory, count] = entry;
      return !form_.memories[memory].is_internal() || count < user_counts_[memory];
    });
  }

  bool has_enough_programs(const Definition& definition, const Index& axes) const {
    if (!definition.repeats.empty()) return true;
    if (form_.memories[definition.memory].holds_partial_results &&
        std::ranges::count(axes, definition.variables[0]) == 0) {
      return false;
    }
    if (definition.is_product()) return has_enough_tiles(definition, axes);
    return !axes.empty() || length_of({}, definition.variables) <= kFewElements;
  }

  bool has_enough_tiles(const Definition& product, const Index& axes) const {
    if (length_of({}, product.all_variables()) <= kSmallProduct) return true;
    const ProductAxes found = find_product_axes(form_, {}, product);
    const Index sides = graph::only_variables({found.row, found.column});
    const auto is_long = [](const Size& it) { return is_below(kLongSide, extent_of(it)); };
    if (is_long(product.reduced[0]) && std::ranges::any_of(without(sides, axes), is_long)) {
      return false;
    }
    const auto programs = [&](const Index& variables) {
      std::int64_t count = 1;
      for (const Size& variable : variables) {
        const std::int64_t tile = std::ranges::count(sides, variable) != 0 ? kNarrowestTile : 1;
        const std::int64_t tiles = std::max<std::int64_t>(length_of({}, variable) / tile, 1);
        count = std::min(count * tiles, kEnoughTiles);
      }
      return count;
    };
    return programs(axes) == programs(product.variables);
  }

  const MiddleForm& form_;
  std::vector<std::set<int>> memories_;  ///< For each definition.
  std::vector<int> user_counts_;         ///< For each memory.
};

}  // namespace

void form_gpu_groups(MiddleForm& form) {
  form_groups(form, Test(form));
}

}  // namespace lanewise::fusion::gpu
