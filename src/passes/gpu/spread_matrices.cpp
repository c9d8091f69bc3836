#include "passes/gpu/spread_matrices.h"

#include <algorithm>
#include <map>

#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/common/matrix_parts.h"
#include "support/limits.h"

namespace lanewise::passes::gpu {
namespace {

using namespace ir;
using enum Opcode;

/// A lane holds the element with its own number, and the one this many rows below.
constexpr int kRowsApart = kSimdGroupSize / kMatrixSide;

/// What both lowerings do with a lane's two elements.
class LaneElements : public Rewriter {
 public:
  LaneElements(Builder& builder, int thread_count)
      : Rewriter(builder), thread_count_(thread_count) {}

 protected:
  Value* side() { return build.integer(kMatrixSide); }
  Value* thread() { return build.make(ThreadIndex, kInt); }
  Value* lane() { return build.mod(thread(), build.integer(kSimdGroupSize)); }
  Value* column() { return build.mod(thread(), side()); }
  Value* row(int part) {
    return build.add(build.floor_div(lane(), side()), build.integer(part * kRowsApart));
  }

  Value* index_of(Value* offset, Value* stride, Value* row, Value* column) {
    return build.add(build.add(offset, build.mul(row, stride)), column);
  }

  /// A failed check does not stop a thread that others wait for.
  Value* is_inside(Value* buffer, Value* index) {
    if (is_stage(buffer)) return build.boolean(true);
    Value* position = build.cast(index, Scalar::UInt64);
    return build.less(position, build.cast(build.size(buffer), Scalar::UInt64));
  }

  Values load_elements(Value* buffer, Value* offset, Value* stride, Scalar type) {
    Values elements;
    for (const int part : {0, 1}) {
      Value* index = index_of(offset, stride, row(part), column());
      elements.push_back(build.cast(build.load(buffer, index, is_inside(buffer, index)), type));
    }
    return elements;
  }

  void store_elements(Value* buffer, Value* offset, Value* stride, const Values& elements) {
    for (const int part : {0, 1}) {
      Value* index = index_of(offset, stride, row(part), column());
      Value* element = build.cast(elements[part], buffer->type.scalar);
      build.store(buffer, index, element, is_inside(buffer, index));
    }
  }

  /// Shared memory with room for one matrix of each SIMD group, from `stage_offset` on.
  Value* stage(Scalar type, int which = 0) {
    Value*& array = stages_[{type, which}];
    if (array == nullptr)
      array = build.outer_array(SharedArray, type, std::int64_t{2} * thread_count_, "matrix_stage");
    return array;
  }

  Value* stage_offset() {
    Value* group = build.floor_div(thread(), build.integer(kSimdGroupSize));
    return build.mul(group, build.integer(kMatrixSize));
  }

  void order_lanes() { build.append(SimdBarrier, {}); }

 private:
  bool is_stage(const Value* buffer) const {
    return std::ranges::any_of(stages_, [&](const auto& entry) { return entry.second == buffer; });
  }

  int thread_count_;
  std::map<std::pair<Scalar, int>, Value*> stages_;
};

/// For a device without matrices.
class Spreader : public LaneElements {
 public:
  Spreader(Builder& builder, int thread_count, bool has_shuffles)
      : LaneElements(builder, thread_count),
        has_shuffles_(has_shuffles),
        parts_(*this, builder, /*count=*/2, /*lanes=*/1) {}

 private:
  void rewrite(const Op& op) override {
    if (!touches_matrices(op)) return copy(op);
    if (!op.regions.empty()) {
      return parts_.rewrite_control(op, [this](const Op& inner) { rewrite(inner); });
    }
    const Values operands = lookup(op.operands);
    if (op.is(MatrixStore)) {
      return store_elements(operands[0], operands[1], operands[2], parts_.of(op.operands[3]));
    }
    const Scalar type = op.result()->type.scalar;
    if (op.is(MatrixLoad)) {
      parts_.bind(op.result(), load_elements(operands[0], operands[1], operands[2], type));
    } else if (op.is(Splat)) {
      parts_.bind(op.result(), Values(2, operands[0]));
    } else {
      parts_.bind(op.result(), op.is(MatrixMac) ? multiply(op) : parts_.map(op));
    }
  }

  Value* from_lane(Value* value, Value* row, Value* column) {
    Value* source = build.add(build.mul(row, side()), column);
    return build.append(SimdBroadcast, {value, source}, {value->type})->result();
  }

  Values multiply(const Op& op) {
    const std::array factors{parts_.of(op.operands[1]), parts_.of(op.operands[2])};
    const Scalar type = op.result()->type.scalar;
    if (!has_shuffles_) {
      order_lanes();
      for (const int which : {0, 1}) {
        store_elements(stage(type, which), stage_offset(), side(), factors.at(which));
      }
      order_lanes();
    }
    const auto staged = [&](int which, Value* row, Value* column) {
      return build.load(stage(type, which), index_of(stage_offset(), side(), row, column));
    };
    const auto left = [&](int part, Value* k) {
      return has_shuffles_ ? from_lane(factors[0][part], row(0), k) : staged(0, row(part), k);
    };
    const auto right = [&](Value* k) {
      if (!has_shuffles_) return staged(1, k, column());
      Value* apart = build.integer(kRowsApart);
      Value* offered = build.select(build.less(k, apart), factors[1][0], factors[1][1]);
      return from_lane(offered, build.mod(k, apart), column());
    };
    const auto add_products = [&](Value* k, Values sums) {
      Value* b = right(k);
      for (const int part : {0, 1}) sums[part] = build.add_product(sums[part], left(part, k), b);
      return sums;
    };
    return build.for_loop(build.integer(0), side(), build.integer(1), parts_.of(op.operands[0]),
                          add_products);
  }

  bool has_shuffles_;
  MatrixParts parts_;
};

/// For a device whose own matrices hold Float32, in rows that follow each other in memory.
class Stager : public LaneElements {
 public:
  using LaneElements::LaneElements;

 private:
  static constexpr Scalar kHeld = Scalar::Float32;
  static constexpr Type kMatrix = Type::matrix(kHeld);

  void rewrite(const Op& op) override {
    if (op.form() == Form::MatrixAccess) return rewrite_access(op);
    if (!op.is(Cast) || !op.result()->type.is_matrix()) return copy(op);
    // A matrix of halves is held as the Float32 that it widens to.
    Value* matrix = lookup(op.operands[0]);
    const Scalar to = op.result()->type.scalar;
    if (to == kHeld) return bind(op.result(), build.cast(matrix, kHeld));
    Values elements = take_apart(matrix);
    for (Value*& element : elements) element = build.cast(element, to);
    bind(op.result(), put_together(elements));
  }

  Values take_apart(Value* matrix) {
    order_lanes();
    build.append(MatrixStore, {stage(kHeld), stage_offset(), side(), matrix});
    order_lanes();
    return load_elements(stage(kHeld), stage_offset(), side(), kHeld);
  }

  Value* put_together(const Values& elements) {
    order_lanes();
    store_elements(stage(kHeld), stage_offset(), side(), elements);
    order_lanes();
    return build.append(MatrixLoad, {stage(kHeld), stage_offset(), side()}, {kMatrix})->result();
  }

  void rewrite_access(const Op& op) {
    const Values operands = lookup(op.operands);
    Value* buffer = operands[0];
    Value* offset = operands[1];
    Value* stride = operands[2];
    const auto by_lanes = [&] {
      if (op.is(MatrixLoad))
        return Values{put_together(load_elements(buffer, offset, stride, kHeld))};
      store_elements(buffer, offset, stride, take_apart(operands[3]));
      return Values{};
    };
    const auto directly = [&] {
      return build.append(op.opcode, operands, types_of(op.results))->results;
    };
    const auto skip = [&] { return op.is(MatrixLoad) ? Values{build.zero(kMatrix)} : Values{}; };
    const auto if_inside = [&] {
      Value* last = build.integer(kMatrixSide - 1);
      Value* starts_inside = is_inside(buffer, offset);
      Value* ends_inside = is_inside(buffer, index_of(offset, stride, last, last));
      return build.branch(build.bit_and(starts_inside, ends_inside), directly, skip);
    };
    Value* has_rows_in_order = build.bit_and(build.less_equal(side(), stride),
                                             build.less_equal(stride, build.integer(INT32_MAX)));
    Value* is_plain = buffer->type.scalar == kHeld ? has_rows_in_order : build.boolean(false);
    bind(op.results, build.branch(is_plain, if_inside, by_lanes));
  }
};

}  // namespace

void spread_matrices(Function& function, int thread_count, const GpuTarget& target) {
  if (!contains(*function.body, touches_matrices)) return;
  ir::Simplifier builder(function);
  // Hardware adds its products in an order of its own.
  if (target.has_matrices && target.simd_width != 0 && function.math == MathMode::Fast) {
    Stager(builder, thread_count).run();
  } else {
    Spreader(builder, thread_count, target.simd_width != 0).run();
  }
}

}  // namespace lanewise::passes::gpu
