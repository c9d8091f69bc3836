#pragma once

#include "schedules/cpu/matmul.h"
#include "schedules/loops.h"

namespace lanewise::schedules::cpu {

/// A tile of the right operand, copied so that a register tile reads it in order.
class Panels : Loops {
 public:
  Panels(ir::Builder& build, const Matmul& product, RegisterTile registers, const CacheTile& cache);

  /// Columns past the last hold harmless numbers, up to a whole vector.
  void pack(Slice depth, Slice columns);
  /// `panel` is the panel's first column within the tile, and `offset` a column within the panel.
  ir::Value* load(ir::Value* panel, ir::Value* k, ir::Value* offset);

 private:
  ir::Value* place(ir::Value* panel, ir::Value* k, ir::Value* offset);
  void pack_rows(Slice depth, Slice columns);
  void pack_columns(Slice depth, Slice columns);

  const Matmul& product_;
  RegisterTile registers_;
  std::int64_t most_depth_;
  ir::Value* stride_;  ///< From panel to panel, for each of its columns.
  ir::Value* panels_;
};

}  // namespace lanewise::schedules::cpu
