// The latest accesses to each element of a range of memory, from which races are found.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>

#include "devices/sim/ordering.h"

namespace lanewise::devices::sim {

/// An atomic that leaves its element as it was only reads. A grid reduction is an atomic write.
enum class AccessKind : std::uint8_t { Read, Write, AtomicRead, AtomicWrite };

/// For each granule and kind of access it keeps two stamps that are not ordered with each other,
/// from threads as far apart as it has seen. Memory is taken a page and a kind at a time.
class Shadow {
  static constexpr std::uintptr_t kPageGranules = 256;
  static constexpr std::uintptr_t kChunkPages = 256;
  using Plane = std::array<Stamp, kPageGranules>;
  using Planes = std::array<std::unique_ptr<Plane>, 2>;
  using Page = std::array<Planes, 4>;
  using Chunk = std::array<Page, kChunkPages>;

 public:
  /// One granule, as one thread sees it.
  class Cell {
   public:
    /// An earlier access of this kind that is not ordered before the thread, or null.
    const Stamp* find_unordered(AccessKind kind) const {
      for (const std::unique_ptr<Plane>& plane : page_[static_cast<int>(kind)]) {
        if (plane == nullptr) break;
        if (is_unordered((*plane)[slot_])) return &(*plane)[slot_];
      }
      return nullptr;
    }

    void remember(AccessKind kind, const Stamp& stamp);

   private:
    friend class Shadow;
    Cell(Page& page, std::size_t slot, const Ordering& ordering, int thread, bool is_per_program)
        : page_(page),
          slot_(slot),
          ordering_(ordering),
          thread_(thread),
          is_per_program_(is_per_program) {}

    bool is_unordered(const Stamp& stamp) const {
      if (stamp.thread == 0 || (is_per_program_ && !ordering_.is_from_here(stamp))) return false;
      return !ordering_.precedes(stamp, thread_);
    }

    Page& page_;
    std::size_t slot_;
    const Ordering& ordering_;
    int thread_;
    bool is_per_program_;
  };

  /// Every element must be whole granules. Shared memory `is_per_program`: what earlier programs
  /// left in its shadow counts for nothing.
  Shadow(int granule_bytes, bool is_per_program);

  int granule_bytes() const { return 1 << granule_shift_; }

  Cell cell(const std::byte* address, const Ordering& ordering, int thread) {
    const std::uintptr_t granule = reinterpret_cast<std::uintptr_t>(address) >> granule_shift_;
    const std::uintptr_t page = granule / kPageGranules;
    if (page / kChunkPages != open_number_) open_chunk(page / kChunkPages);
    return {(*open_)[page % kChunkPages], granule % kPageGranules, ordering, thread,
            is_per_program_};
  }

 private:
  void open_chunk(std::uintptr_t number);

  int granule_shift_;
  bool is_per_program_;
  std::unordered_map<std::uintptr_t, Chunk> chunks_;
  std::uintptr_t open_number_ = ~std::uintptr_t{0};
  Chunk* open_ = nullptr;
};

}  // namespace lanewise::devices::sim
