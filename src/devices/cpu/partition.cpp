#include "devices/cpu/partition.h"

#include <algorithm>
#include <numeric>

namespace lanewise::cpu {
namespace {

std::int64_t divide_up(std::int64_t count, std::int64_t divisor) {
  return (count - 1) / divisor + 1;
}

std::int64_t choose_stretch(std::int64_t rows, std::int64_t row_programs, const Plan& plan,
                            std::int64_t wanted_chunks, std::int64_t needed_chunks) {
  if (rows >= wanted_chunks) return row_programs;
  const std::int64_t whole = std::lcm<std::int64_t>(plan.granule, plan.width);
  if (rows * divide_up(row_programs, whole) >= needed_chunks) return whole;
  const std::int64_t share = divide_up(row_programs, divide_up(needed_chunks, rows));
  return divide_up(share, plan.granule) * plan.granule;
}

}  // namespace

Partition::Partition(const std::array<std::int64_t, 3>& grid, const std::array<int, 3>& axis_order,
                     const Plan& plan, std::int64_t wanted_chunks, std::int64_t needed_chunks)
    : axis_order_(axis_order),
      plane_rows_(grid[axis_order[1]]),
      row_programs_(grid[axis_order[2]]) {
  const std::int64_t rows = grid[axis_order[0]] * plane_rows_;
  stretch_programs_ = choose_stretch(rows, row_programs_, plan, wanted_chunks, needed_chunks);
  row_stretches_ = divide_up(row_programs_, stretch_programs_);
  stretches_ = rows * row_stretches_;
  chunks_ = std::min(wanted_chunks, stretches_);
}

std::int64_t Partition::start_of(std::int64_t chunk) const {
  // The longer chunks are spread evenly, so that each thread's share gets as many as the next.
  return stretches_ / chunks_ * chunk + stretches_ % chunks_ * chunk / chunks_;
}

std::int64_t Partition::next_box(std::int64_t position, std::int64_t end, Task& task) const {
  const std::int64_t stretch = position % row_stretches_;
  const std::int64_t row = position / row_stretches_ % plane_rows_;
  const std::int64_t plane = position / row_stretches_ / plane_rows_;

  const std::int64_t stretches = std::min(row_stretches_ - stretch, end - position);
  const std::int64_t rows_left = (end - position) / row_stretches_;
  const bool whole_rows = stretches == row_stretches_;
  const std::int64_t rows = whole_rows ? std::min(plane_rows_ - row, rows_left) : 1;
  const std::int64_t planes = whole_rows && rows == plane_rows_ ? rows_left / plane_rows_ : 1;

  const auto [outer, middle, inner] = axis_order_;
  task.begin[outer] = plane;
  task.end[outer] = plane + planes;
  task.begin[middle] = row;
  task.end[middle] = row + rows;
  task.begin[inner] = stretch * stretch_programs_;
  const bool ends_row = stretch + stretches == row_stretches_;
  task.end[inner] = ends_row ? row_programs_ : (stretch + stretches) * stretch_programs_;
  return position + planes * rows * stretches;
}

}  // namespace lanewise::cpu
