#pragma once

#include "schedules/blocking.h"
#include "schedules/loops.h"

namespace lanewise::array {

/// A block of the right operand, copied so that a block of registers reads it in order.
class Panels {
 public:
  Panels(ir::Builder& build, const Matmul& product, RegisterBlock registers,
         const CacheBlock& cache);

  /// Columns past the last hold harmless numbers, up to a whole vector.
  void pack(Stretch depth, Stretch columns);
  /// `panel` is the panel's first column within the block, and `offset` a column within the panel.
  ir::Value* load(ir::Value* panel, ir::Value* k, ir::Value* offset);

 private:
  ir::Value* place(ir::Value* panel, ir::Value* k, ir::Value* offset);
  void pack_rows(Stretch depth, Stretch columns);
  void pack_columns(Stretch depth, Stretch columns);

  ir::Builder& build_;
  Loops loops_;
  const Matmul& product_;
  RegisterBlock registers_;
  std::int64_t most_depth_;
  ir::Value* stride_;  ///< From panel to panel, for each of its columns.
  ir::Value* panels_;
};

}  // namespace lanewise::array
