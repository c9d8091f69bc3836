// The loops of a matrix product, within one program.
//
// Fusion cuts a product into blocks, one for each program, and supplies the operands and takes the
// result an element at a time. So views, casts, dequantisation, biases and activations all fuse,
// and batches are loops outside.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "ir/builder.h"

namespace lanewise::schedules {

struct MatmulOperand {
  /// Whether neighbours along the depth are neighbours in memory. Otherwise those along the other
  /// axis probably are.
  bool along_depth = true;
  /// Rough instructions for one vector of elements: 1 for a plain load, 2 with a conversion.
  int cost = 1;
  /// If above 1, the element divides its depth index by this (a quantisation group), so a loop that
  /// stays within one multiple of it is cheaper.
  std::int64_t depth_period = 1;
  /// The type from which each element is converted without loss, or else its own.
  ir::Scalar source = ir::Scalar::Float32;
};

/// Whether an operand that is cast so has `from` as its source.
inline bool only_widens(ir::Scalar from, ir::Scalar to) {
  return is_float(from) == is_float(to) && byte_size(from) < byte_size(to);
}

/// result[row, column] = the sum over `k` of left[row, k] * right[k, column].
struct MatmulProblem {
  /// Of operands, sums and results: Float32, Float64 or an integer type.
  ir::Scalar dtype = ir::Scalar::Float32;
  /// Empty where only the launch knows. A vector has 1 row or 1 column.
  std::optional<std::int64_t> rows;
  std::optional<std::int64_t> columns;
  std::optional<std::int64_t> depth;
  /// Whether only a last block has fewer than that many, and so needs no form of its own.
  bool rows_are_usual = false;
  bool columns_are_usual = false;
  MatmulOperand left;
  MatmulOperand right;
  /// If set, the operands are i32 words of narrow values, which this op multiplies.
  std::optional<ir::Opcode> dot;
  bool is_left_unsigned = false;  ///< In `dot_mixed_bytes`. Otherwise the right operand is.

  ir::Scalar operand_dtype() const { return dot ? ir::Scalar::Int32 : dtype; }
};

struct MatmulTile {
  std::int64_t rows = 1;
  std::int64_t columns = 1;
};

/// How a schedule reaches the operands and the result. Indices are i64, and count from 0.
struct MatmulElements {
  /// These emit scalar code at the builder's place. They may be called any number of times, but
  /// only with indices that are in range when the code runs: nothing checks them.
  std::function<ir::Value*(ir::Value* row, ir::Value* k)> left;
  std::function<ir::Value*(ir::Value* k, ir::Value* column)> right;
  /// Its code must run exactly once for each element, with the finished sum, in any order. It never
  /// writes what `left` or `right` reads. Results are neighbours in memory along the columns.
  std::function<void(ir::Value* row, ir::Value* column, ir::Value* sum)> consume;
};

/// One program's part of a product, on a CPU.
struct Matmul : MatmulElements {
  /// Its `rows`, `columns` and `depth` are upper bounds on the values below, where there are any.
  MatmulProblem problem;
  /// Constants where they can be. `rows` and `columns` are at least 1; `depth` may be 0.
  ir::Value* rows = nullptr;
  ir::Value* columns = nullptr;
  ir::Value* depth = nullptr;

  /// A local array in the outermost region, with undefined contents, for use until `emit_matmul`
  /// returns. Later products of the program may get the same one.
  std::function<ir::Value*(ir::Scalar dtype, std::int64_t length)> scratch;
};

}  // namespace lanewise::schedules
