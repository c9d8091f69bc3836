#include "passes/gpu/merge_barriers.h"

#include <algorithm>

#include "ir/written_buffers.h"

namespace lanewise::passes::gpu {
namespace {

using namespace ir;
using enum Opcode;

/// Ordered by how much they conflict with.
enum class Touch : std::uint8_t { Nothing, Reads, Writes };

bool orders_lanes(const Op* op) {
  return op->form() == Form::Barrier || op->form() == Form::Collective ||
         op->form() == Form::Exchange;
}

class Merger {
 public:
  explicit Merger(const Function& function) : written_(function, *function.body) {}

  void merge(Region& region) const {
    std::vector<Op*> kept;
    // What came before the region, and what comes after it, may be anything.
    Touch before = Touch::Writes;
    for (auto at = region.ops.begin(); at != region.ops.end(); ++at) {
      Op* op = *at;
      for (Region* inner : op->regions) merge(*inner);
      if (op->is(SimdBarrier) &&
          !conflict(before, touch_until_ordered({at + 1, region.ops.end()}))) {
        continue;
      }
      before = orders_lanes(op) ? Touch::Nothing : std::max(before, touch(*op));
      kept.push_back(op);
    }
    region.ops = std::move(kept);
  }

 private:
  static bool conflict(Touch first, Touch second) {
    return std::min(first, second) != Touch::Nothing && std::max(first, second) == Touch::Writes;
  }

  Touch touch(const Op& op) const {
    const auto does = [&](Traits traits) {
      return contains(op, [&](const Op& inner) {
        return inner.has(traits) && made_by(inner.buffer(), LocalArray) == nullptr &&
               written_.may_change(inner.buffer());
      });
    };
    if (does(kWrites)) return Touch::Writes;
    return does(kReads) ? Touch::Reads : Touch::Nothing;
  }

  Touch touch_until_ordered(std::span<Op* const> ops) const {
    Touch most = Touch::Nothing;
    for (const Op* op : ops) {
      if (orders_lanes(op)) return most;
      most = std::max(most, touch(*op));
    }
    return Touch::Writes;
  }

  WrittenBuffers written_;
};

}  // namespace

void merge_barriers(Function& function) {
  if (contains(*function.body, having(kSimdWide))) Merger(function).merge(*function.body);
}

}  // namespace lanewise::passes::gpu
