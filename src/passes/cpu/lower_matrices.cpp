#include "passes/cpu/lower_matrices.h"

#include <algorithm>
#include <numeric>

#include "analysis/uniformity.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/common/matrix_parts.h"
#include "schedules/cpu/matmul.h"
#include "support/limits.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

class MatrixLowering : public Rewriter {
 public:
  MatrixLowering(Builder& builder, const Target& target)
      : Rewriter(builder),
        lanes_(std::max(target.lanes(), kMatrixSide)),
        rows_per_part_(lanes_ / kMatrixSide),
        part_count_(kMatrixSize / lanes_),
        parts_(*this, builder, part_count_, lanes_) {}

 private:
  void rewrite(const Op& op) override {
    if (!analysis::needs_lock_step(op)) return copy(op);
    if (!op.regions.empty()) {
      return parts_.rewrite_control(op, [this](const Op& inner) { rewrite(inner); });
    }
    if (op.is(MatrixStore)) return store(op);
    parts_.bind(op.result(), op.is(MatrixLoad)  ? load(op)
                             : op.is(MatrixMac) ? multiply(op)
                                                : parts_.map(op));
  }

  static Numbers lanes_from(int first, int count) {
    Numbers lanes(count);
    std::iota(lanes.begin(), lanes.end(), first);
    return lanes;
  }

  Value* row_start(const Op& access, int row) {
    return build.add(lookup(access.operands[1]),
                     build.mul(lookup(access.operands[2]), build.integer(row)));
  }

  /// How many rows one access can move.
  int rows_at_once(const Op& access) {
    return lookup(access.operands[2]) == build.integer(kMatrixSide) ? rows_per_part_ : 1;
  }

  Values load(const Op& op) {
    Value* buffer = lookup(op.buffer());
    const int rows = rows_at_once(op);
    Value* zero = build.zero(Type::of(buffer->type.scalar, rows * kMatrixSide));
    Values result;
    for (int row = 0; row < kMatrixSide; row += rows_per_part_) {
      Value* part = build.load(buffer, row_start(op, row), nullptr, zero);
      if (rows < rows_per_part_) {
        part = build.shuffle(part, build.load(buffer, row_start(op, row + 1), nullptr, zero),
                             lanes_from(0, lanes_));
      }
      result.push_back(build.cast(part, op.result()->type.scalar));
    }
    return result;
  }

  void store(const Op& op) {
    Value* buffer = lookup(op.buffer());
    const Values matrix = parts_.of(op.operands[3]);
    const int rows = rows_at_once(op);
    for (int row = 0; row < kMatrixSide; row += rows) {
      Value* part = build.cast(matrix[row / rows_per_part_], buffer->type.scalar);
      const Numbers lanes = lanes_from(row % rows_per_part_ * kMatrixSide, rows * kMatrixSide);
      build.store(buffer, row_start(op, row), build.shuffle(part, part, lanes));
    }
  }

  /// One register tile, in which a vector may hold two rows.
  Values multiply(const Op& op) {
    Values sums = parts_.of(op.operands[0]);
    const Values left = parts_.of(op.operands[1]);
    const Values right = parts_.of(op.operands[2]);
    for (int k = 0; k < kMatrixSide; ++k) {
      Numbers column(lanes_);
      Numbers row(lanes_);
      for (int lane = 0; lane < lanes_; ++lane) {
        column[lane] = lane / kMatrixSide * kMatrixSide + k;
        row[lane] = k % rows_per_part_ * kMatrixSide + lane % kMatrixSide;
      }
      Value* holder = right[k / rows_per_part_];
      sums = schedules::cpu::add_outer_product(
          build, {}, {lanes_, 1, part_count_}, std::move(sums),
          [&](std::int64_t part) { return build.shuffle(left[part], left[part], column); },
          [&](std::int64_t) { return build.shuffle(holder, holder, row); });
    }
    return sums;
  }

  int lanes_;
  int rows_per_part_;
  int part_count_;
  MatrixParts parts_;
};

}  // namespace

void lower_matrices(Function& function, const Target& target) {
  if (!contains(*function.body, analysis::needs_lock_step)) return;
  ensure(target.lanes() <= 2 * kMatrixSide, "a vector holds at most two rows");
  ir::Simplifier builder(function);
  MatrixLowering(builder, target).run();
}

}  // namespace lanewise::passes::cpu
