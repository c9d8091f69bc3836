#pragma once

#include "schedules/cpu/matmul.h"
#include "schedules/loops.h"

namespace lanewise::schedules::cpu {

/// The left operand, a few rows at a time. One that is a plain load along the depth is read where
/// it lies, so that waiting for memory overlaps with arithmetic. Any other is copied.
class Strips : Loops {
 public:
  /// Gives an element of a strip. Lines past the last row hold harmless numbers.
  using Element = std::function<ir::Value*(std::int64_t line, ir::Value* k)>;
  using Body = std::function<void(ir::Value* top, const Element& element)>;

  Strips(ir::Builder& build, const Matmul& product, RegisterTile registers, const CacheTile& cache);

  /// `top` is a strip's first row within `rows`.
  void for_each(Slice rows, Slice depth, const Body& body);

 private:
  void in_place(Slice rows, Slice depth, const Body& body);
  void copy_rows(Slice rows, Slice depth, const Body& body);
  void copy_columns(Slice rows, Slice depth, const Body& body);

  const Matmul& product_;
  std::int64_t lines_;
  std::int64_t most_rows_;
  std::int64_t most_depth_;
};

}  // namespace lanewise::schedules::cpu
