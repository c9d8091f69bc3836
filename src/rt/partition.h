// Cuts a grid into chunks of consecutive programs, and each chunk into the boxes that code can run.
#pragma once

#include "rt/task.h"

RT_BEGIN_DECLS

typedef struct {
  const int64_t* programs;  ///< Along each of the three axes.
  const int* axis_order;    ///< From the axis that varies slowest in a box to the inner one.
  /// Along the inner axis, a box must begin at a multiple of `granule`. It runs best on whole
  /// multiples of `width`.
  int64_t granule;
  int64_t width;
  bool by_columns;  ///< Whether it runs best on boxes that are long along the middle axis.
} RtGrid;

/// The inner axis is cut into strips. A position counts them, through the whole grid.
typedef struct {
  const int* axis_order;
  int64_t column_programs;
  int64_t row_height;  ///< Programs along the middle axis that count as one row.
  int64_t plane_rows;
  int64_t row_programs;
  int64_t strip_programs;
  int64_t row_strips;
  int64_t strips;
  int64_t chunks;
} RtPartition;

/// Makes `wanted` chunks, or fewer if the grid has too few whole vectors. It gives up whole vectors
/// only to reach `needed` chunks.
RT_API RtPartition rt_cut_grid(const RtGrid* grid, int64_t wanted, int64_t needed);
/// A chunk ends at the position where the next one starts.
RT_API int64_t rt_start_of_chunk(const RtPartition* partition, int64_t chunk);
/// Gives `task` the largest box from `position` that stays before `end`, and returns its end.
RT_API int64_t rt_next_box(const RtPartition* partition, int64_t position, int64_t end,
                           RtTask* task);

RT_END_DECLS
