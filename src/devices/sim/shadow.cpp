#include "devices/sim/shadow.h"

#include <bit>

namespace lanewise::devices::sim {

Shadow::Shadow(int granule_bytes, bool is_per_program)
    : granule_shift_(std::countr_zero(static_cast<unsigned>(granule_bytes))),
      is_per_program_(is_per_program) {}

void Shadow::open_chunk(std::uintptr_t number) {
  open_ = &chunks_[number];
  open_number_ = number;
}

// A stamp that is ordered before the new one may go: whatever races with it races with that too.
void Shadow::Cell::remember(AccessKind kind, const Stamp& stamp) {
  auto& [first_plane, second_plane] = page_[static_cast<int>(kind)];
  if (first_plane == nullptr) first_plane = std::make_unique<Plane>();
  Stamp& first = (*first_plane)[slot_];
  if (!is_unordered(first)) {
    first = stamp;
    return;
  }
  if (second_plane == nullptr) second_plane = std::make_unique<Plane>();
  Stamp& second = (*second_plane)[slot_];
  if (!is_unordered(second) ||
      ordering_.distance(first, stamp) > ordering_.distance(first, second)) {
    second = stamp;
  }
}

}  // namespace lanewise::devices::sim
