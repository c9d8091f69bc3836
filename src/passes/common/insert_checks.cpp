#include "passes/common/insert_checks.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/common/trip_count.h"
#include "support/limits.h"
#include "support/multiples.h"

namespace lanewise::passes::inline common {
namespace {

using namespace ir;
using enum Opcode;

class CheckInserter : public Rewriter {
 public:
  CheckInserter(Builder& builder, int thread_count, Sites& sites, bool checks_every_access)
      : Rewriter(builder),
        function_(builder.function),
        thread_count_(thread_count),
        sites_(sites),
        checks_every_access_(checks_every_access) {}

 private:
  void rewrite(const Op& op) override {
    // The first op is in the outermost region, where the thread's index serves every check.
    if (thread_ == nullptr) {
      thread_ = thread_count_ == 1 ? build.integer(0) : build.make(ThreadIndex, kInt);
    }
    switch (op.form()) {
      case Form::Access: return rewrite_access(op);
      case Form::MatrixAccess: return rewrite_matrix_access(op);
      case Form::Assert: return check(lookup(op.operands[0]), SiteKind::Assertion, op.text);
      case Form::Print: return rewrite_print(op);
      default: break;
    }
    const auto is_matrix = [](const Value* value) { return value->type.is_matrix(); };
    if (thread_count_ > 1 && std::ranges::any_of(op.results, is_matrix))
      return rewrite_matrix_choice(op);
    copy(op);
  }

  /// A SIMD group has one matrix, so its lanes cannot come away with different ones.
  void rewrite_matrix_choice(const Op& op) {
    const Values operands = lookup(op.operands);
    if (op.is(Select) || op.is(If)) agreed(build.cast(operands[0], Scalar::Int64));
    if (op.is(For)) agreed(trip_count(build, operands[0], operands[1], operands[2]));
    copy(op);
    if (!op.is(While)) return;
    const SaveAndRestore test(build.region, build.region->ops.back()->regions[0]);
    agreed(build.cast(build.region->yields[0], Scalar::Int64));
  }

  void check(Value* condition, SiteKind kind, const std::string& text = {}) {
    if (is_true(condition)) return;
    append_check(build, Check, {condition}, thread_, {.kind = kind, .text = text}, sites_);
  }

  void check_index(Value* buffer, Value* mask, Value* index, Value* limit, int axis, bool writes) {
    if ((function_.bounds == BoundsMode::Off && !checks_every_access_) || is_false(mask)) return;
    const Region*& checked_in = checked_[{mask, index, limit}];
    const bool is_checked = checked_in != nullptr && encloses(*checked_in, build.region);
    if (is_checked && !checks_every_access_) return;
    checked_in = build.region;
    const Site site{.text = function_.name_of(buffer), .axis = axis, .writes = writes};
    append_check(build, CheckIndex, {mask, index, limit}, thread_, site, sites_);
  }

  Value* axis_query(Opcode opcode, Value* tensor, int axis) {
    return build.make(opcode, kInt, {tensor}, {axis});
  }

  bool is_strided(const Value* buffer) const {
    const Parameter* parameter = function_.parameter_of(buffer);
    return parameter != nullptr && parameter->strided;
  }

  Value* memory_index(Value* buffer, Values indices) {
    const bool strided = is_strided(buffer);
    if (strided && indices.size() == 1) {
      indices.resize(function_.parameter_of(buffer)->rank, indices[0]);
      for (int axis = static_cast<int>(indices.size()) - 1; axis > 0; --axis) {
        Value* extent = axis_query(Extent, buffer, axis);
        indices[axis - 1] = build.floor_div(indices[axis], extent);
        indices[axis] = build.mod(indices[axis], extent);
      }
    }
    Value* offset = build.integer(0);
    for (int axis = 0; std::cmp_less(axis, indices.size()); ++axis) {
      Value* index = indices[axis];
      if (strided) index = build.mul(index, axis_query(Stride, buffer, axis));
      if (!strided && axis > 0) offset = build.mul(offset, axis_query(Extent, buffer, axis));
      offset = build.add(offset, index);
    }
    return offset;
  }

  /// Checks an access with these operands, and gives the operands for its lowered form.
  Values guard(Opcode opcode, Values operands, const Values& indices) {
    Value* buffer = operands[0];
    Value* mask = operands[1];
    const bool reads_zero = opcode == Load && function_.bounds == BoundsMode::Zero;
    if (reads_zero) operands[2] = build.select(mask, build.zero(operands[2]->type), operands[2]);
    for (int axis = 0; std::cmp_less(axis, indices.size()); ++axis) {
      const bool flat = indices.size() == 1;
      Value* index = indices[axis];
      Value* limit = flat ? build.size(buffer) : axis_query(Extent, buffer, axis);
      if (reads_zero) {
        operands[1] = build.bit_and(operands[1], is_inside(index, limit));
      } else {
        check_index(buffer, mask, index, limit, flat ? -1 : axis, has(opcode, kWrites));
      }
    }
    operands.push_back(memory_index(buffer, indices));
    return operands;
  }

  void rewrite_access(const Op& op) {
    const Values head =
        lookup(std::span(op.operands).first(op.operands.size() - op.indices().size()));
    copy(op, guard(op.opcode, head, lookup(op.indices())));
  }

  /// The value that all lanes must share, in a form that later passes know to be uniform.
  Value* agreed(Value* value) {
    if (value->is_constant || thread_count_ == 1) return value;
    Value* greatest = build.append(SimdMax, {value}, {kInt})->result();
    check(build.equal(greatest, value), SiteKind::DivergentMatrix);
    return greatest;
  }

  void rewrite_matrix_access(const Op& op) {
    Values operands = lookup(op.operands);
    Value* buffer = operands[0];
    Value* offset = operands[1] = agreed(operands[1]);
    Value* stride = operands[2] = agreed(operands[2]);
    if (is_strided(buffer)) return stage_matrix(op, operands);
    const Values corners = extreme_indices(offset, stride);
    if (op.is(MatrixLoad) && function_.bounds == BoundsMode::Zero) {
      return load_matrix_or_zeros(op, operands, corners);
    }
    for (Value* index : corners) {
      check_index(buffer, build.boolean(true), index, build.size(buffer), -1, op.has(kWrites));
    }
    copy(op, operands);
  }

  /// A matrix lies within a buffer if these elements of it do.
  Values extreme_indices(Value* offset, Value* stride) {
    Values indices;
    // The second row's start bounds the stride, so that the last row's cannot have wrapped.
    for (const int row : {0, 1, kMatrixSide - 1}) {
      for (const int column : {0, kMatrixSide - 1}) {
        if (row == 1 && (column != 0 || is_modest(stride))) continue;
        indices.push_back(element_index(offset, stride, build.integer(row), build.integer(column)));
      }
    }
    return indices;
  }

  void load_matrix_or_zeros(const Op& op, const Values& operands, const Values& corners) {
    Value* inside = build.boolean(true);
    for (Value* index : corners) {
      inside = build.bit_and(inside, is_inside(index, build.size(operands[0])));
    }
    const auto whole = [&] {
      copy(op, operands);
      return lookup(op.results);
    };
    const auto by_elements = [&] {
      stage_matrix(op, operands);
      return lookup(op.results);
    };
    bind(op.results, build.branch(inside, whole, by_elements));
  }

  Value* is_inside(Value* index, Value* limit) {
    return build.bit_and(build.less_equal(build.integer(0), index), build.less(index, limit));
  }

  static bool is_modest(const Value* stride) {
    return stride->is_constant && stride->bits >> 32 == 0;
  }

  Value* element_index(Value* offset, Value* stride, Value* row, Value* column) {
    return build.add(build.add(offset, build.mul(row, stride)), column);
  }

  /// Moves a matrix an element at a time, by way of a dense copy for each SIMD group.
  void stage_matrix(const Op& op, const Values& operands) {
    Value* buffer = operands[0];
    Value* stage = staging_array(buffer->type.scalar);
    Value* side = build.integer(kMatrixSide);
    Value* group = build.floor_div(thread_, build.integer(kSimdGroupSize));
    Value* first = build.mul(group, build.integer(kMatrixSize));
    Values staged = operands;
    staged[0] = stage;
    staged[1] = first;
    staged[2] = side;

    if (op.is(MatrixStore)) copy(op, staged);
    if (op.is(MatrixLoad)) order_lanes();
    const auto move_element = [&](Value* at) {
      Value* index =
          element_index(operands[1], operands[2], build.floor_div(at, side), build.mod(at, side));
      Value* slot = build.add(first, at);
      Value* always = build.boolean(true);
      if (op.is(MatrixStore)) {
        build.append(Store, guard(Store, {buffer, always, build.load(stage, slot)}, {index}));
      } else {
        Value* zero = build.zero(buffer->type.element());
        build.store(stage, slot,
                    build.make(Load, zero->type, guard(Load, {buffer, always, zero}, {index})));
      }
    };
    build.for_each(build.integer(0), build.integer(kMatrixSize), build.integer(1), move_element);
    if (op.is(MatrixLoad)) copy(op, staged);
    if (op.is(MatrixStore)) order_lanes();
  }

  void order_lanes() {
    if (thread_count_ > 1) build.append(SimdBarrier, {});
  }

  Value* staging_array(Scalar element) {
    Value*& array = stages_[element];
    const std::int64_t groups = divide_up(thread_count_, kSimdGroupSize);
    if (array == nullptr) array = build.outer_array(SharedArray, element, groups * kMatrixSize);
    return array;
  }

  void rewrite_print(const Op& op) {
    Site site{.kind = SiteKind::Print, .location = op.location, .text = op.text};
    for (const Value* operand : op.operands) site.types.push_back(operand->type.scalar);
    build.append(Report, lookup(op.operands), {}, {std::ssize(sites_)});
    sites_.push_back(std::move(site));
  }

  const Function& function_;
  int thread_count_;
  Sites& sites_;
  bool checks_every_access_;
  Value* thread_ = nullptr;
  std::map<std::array<const Value*, 3>, const Region*> checked_;
  std::map<Scalar, Value*> stages_;
};

}  // namespace

void append_check(Builder& build, Opcode opcode, Values operands, Value* thread, Site site,
                  Sites& sites) {
  for (const int axis : {0, 1, 2}) operands.push_back(build.query(ProgramId, axis));
  operands.push_back(thread);
  site.location = build.location;
  build.append(opcode, std::move(operands), {}, {std::ssize(sites)});
  sites.push_back(std::move(site));
}

void insert_checks(Function& function, int thread_count, Sites& sites) {
  ir::Simplifier builder(function);
  CheckInserter(builder, thread_count, sites, false).run();
}

void check_every_access(Function& function, int thread_count, Sites& sites) {
  ir::Simplifier builder(function);
  CheckInserter(builder, thread_count, sites, true).run();
}

}  // namespace lanewise::passes::inline common
