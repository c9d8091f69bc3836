// Cuts a grid into chunks of consecutive programs, and each chunk into the boxes that code can run.
#pragma once

#include <array>
#include <cstdint>

#include "compile/cpu.h"
#include "emit/llvm/abi.h"

namespace lanewise::cpu {

class Partition {
 public:
  /// Makes `wanted_chunks`, or fewer if the grid has too few whole vectors. It gives up whole
  /// vectors only to reach `needed_chunks`.
  Partition(const std::array<std::int64_t, 3>& grid, const std::array<int, 3>& axis_order,
            const Plan& plan, std::int64_t wanted_chunks, std::int64_t needed_chunks);

  std::int64_t chunks() const { return chunks_; }
  /// A position counts stretches of the inner axis, through the whole grid. A chunk ends where the
  /// next one starts.
  std::int64_t start_of(std::int64_t chunk) const;
  /// Gives `task` the largest box from `position` that stays before `end`, and returns its end.
  std::int64_t next_box(std::int64_t position, std::int64_t end, Task& task) const;

 private:
  std::array<int, 3> axis_order_;
  std::int64_t plane_rows_;
  std::int64_t row_programs_;
  std::int64_t stretch_programs_;
  std::int64_t row_stretches_;
  std::int64_t stretches_;
  std::int64_t chunks_;
};

}  // namespace lanewise::cpu
