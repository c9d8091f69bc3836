#include "rt/partition.h"

enum { kColumnsPerThread = 4 };

static int64_t divide_up(int64_t count, int64_t divisor) {
  return (count - 1) / divisor + 1;
}

static int64_t choose_strip(const RtGrid* grid, int64_t rows, int64_t wanted, int64_t needed) {
  const int64_t programs = grid->programs[grid->axis_order[2]];
  if (rows >= wanted) return programs;
  int64_t whole = grid->width;
  while (whole % grid->granule != 0) whole += grid->width;
  if (rows * divide_up(programs, whole) >= needed) return whole;
  const int64_t share = divide_up(programs, divide_up(needed, rows));
  return divide_up(share, grid->granule) * grid->granule;
}

/// Columns are cut only to give each thread a few pieces.
static int64_t choose_height(const RtGrid* grid, int64_t wanted, int64_t needed) {
  const int64_t strips = divide_up(grid->programs[grid->axis_order[2]], grid->width);
  const int64_t pieces = rt_min(wanted, kColumnsPerThread * needed);
  const int64_t cuts = divide_up(divide_up(pieces, strips), grid->programs[grid->axis_order[0]]);
  return divide_up(grid->programs[grid->axis_order[1]], cuts);
}

RT_API RtPartition rt_cut_grid(const RtGrid* grid, int64_t wanted, int64_t needed) {
  RtPartition partition;
  partition.axis_order = grid->axis_order;
  partition.column_programs = grid->programs[grid->axis_order[1]];
  partition.row_height = grid->by_columns ? choose_height(grid, wanted, needed) : 1;
  partition.plane_rows = divide_up(partition.column_programs, partition.row_height);
  partition.row_programs = grid->programs[grid->axis_order[2]];
  const int64_t rows = grid->programs[grid->axis_order[0]] * partition.plane_rows;
  partition.strip_programs = choose_strip(grid, rows, wanted, needed);
  partition.row_strips = divide_up(partition.row_programs, partition.strip_programs);
  partition.strips = rows * partition.row_strips;
  partition.chunks = rt_min(wanted, partition.strips);
  return partition;
}

RT_API int64_t rt_start_of_chunk(const RtPartition* partition, int64_t chunk) {
  const int64_t chunks = partition->chunks;
  // The longer chunks are spread evenly, so that each thread's share gets as many as the next.
  return partition->strips / chunks * chunk + partition->strips % chunks * chunk / chunks;
}

RT_API int64_t rt_next_box(const RtPartition* partition, int64_t position, int64_t end,
                           RtTask* task) {
  const int64_t row_strips = partition->row_strips;
  const int64_t plane_rows = partition->plane_rows;
  const int64_t strip = position % row_strips;
  const int64_t row = position / row_strips % plane_rows;
  const int64_t plane = position / row_strips / plane_rows;

  const int64_t strips = rt_min(row_strips - strip, end - position);
  const int64_t rows_left = (end - position) / row_strips;
  const bool has_whole_rows = strips == row_strips;
  const int64_t rows = has_whole_rows ? rt_min(plane_rows - row, rows_left) : 1;
  const int64_t planes = has_whole_rows && rows == plane_rows ? rows_left / plane_rows : 1;

  const int* axes = partition->axis_order;
  task->begin[axes[0]] = plane;
  task->end[axes[0]] = plane + planes;
  task->begin[axes[1]] = row * partition->row_height;
  task->end[axes[1]] =
      row + rows == plane_rows ? partition->column_programs : (row + rows) * partition->row_height;
  task->begin[axes[2]] = strip * partition->strip_programs;
  task->end[axes[2]] = strip + strips == row_strips ? partition->row_programs
                                                    : (strip + strips) * partition->strip_programs;
  task->owners = 0;
  task->owner = 0;
  return position + planes * rows * strips;
}
