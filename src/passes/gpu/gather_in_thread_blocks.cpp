#include "passes/gpu/gather_in_thread_blocks.h"

#include <algorithm>

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/written_buffers.h"

namespace lanewise::passes::gpu {
namespace {

using namespace ir;
using enum Opcode;

/// Of the arithmetic behind an address, which is done again at the end.
constexpr int kDeepestAddress = 6;

class Gatherer : public Rewriter {
 public:
  Gatherer(Builder& builder, const ThreadBlockShape& shape)
      : Rewriter(builder), old_(*builder.function.body), shape_(shape) {}

  void gather_function() {
    walk(old_, [&](const Op& op) {
      const bool has_group_op = op.is(ReduceSum) || op.is(ReduceMax) || op.is(ReduceMin);
      if (has_group_op && can_wait(op)) totals_.push_back({&op});
    });
    if (totals_.empty()) return;
    build.begin_body();
    for (auto& [reduction, total] : totals_) {
      total = build.array(LocalArray, reduction->value()->type.scalar, 1, "total");
      build.store(total, build.integer(0), identity(*reduction));
    }
    copy_if(old_.ops, is_array);
    build.location = {};
    build.when(is_in_grid(), [&] { inline_region(old_); });
    for (const auto& [reduction, total] : totals_) flush(*reduction, total);
  }

 private:
  struct Total {
    const Op* reduction;
    Value* array = nullptr;
  };

  bool is_same_in_block(const Value* value, int depth = kDeepestAddress) const {
    if (value->region == nullptr) return true;
    const Op* op = value->producer;
    if (op == nullptr || depth == 0 || !op->has(kPure) || op->has(kPerThread)) return false;
    if (op->is(ProgramId)) return !shape_.packed;
    return std::ranges::all_of(
        op->operands, [&](const Value* used) { return is_same_in_block(used, depth - 1); });
  }

  /// Whether nothing in the kernel could tell when the tensor is updated.
  bool can_wait(const Op& reduction) const {
    const Parameter* tensor = build.function.parameter_of(reduction.buffer());
    if (tensor == nullptr || tensor->strided || is_narrow_float(reduction.value()->type.scalar))
      return false;
    return is_same_in_block(reduction.index()) && !contains(old_, [&](const Op& other) {
             if (!other.has(kReads | kWrites)) return false;
             if (other.buffer() == tensor->value) return other.opcode != reduction.opcode;
             return may_share_memory(build.function, other.buffer(), tensor->value);
           });
  }

  Value* identity(const Op& reduction) {
    return build.identity(combiner(reduction.opcode), reduction.value()->type);
  }

  Value* both(Value* first, Value* second) {
    return is_true(first) ? second : build.bit_and(first, second);
  }

  Value* is_in_grid() {
    Value* inside = build.boolean(true);
    for (int axis = 0; shape_.packed && axis < 3; ++axis) {
      Value* program = build.query(ProgramId, axis);
      inside = both(inside, build.less(program, build.query(NumGroups, axis)));
    }
    return inside;
  }

  void rewrite(const Op& op) override {
    if (op.form() == Form::Array) return;
    const auto total = std::ranges::find(totals_, &op, &Total::reduction);
    if (total == totals_.end()) return copy(op);
    Value* held = build.load(total->array, build.integer(0));
    Value* next = build.apply(combiner(op.opcode), {held, lookup(op.value())});
    build.store(total->array, build.integer(0), next, lookup(op.mask()));
  }

  void flush(const Op& reduction, Value* array) {
    build.location = reduction.location;
    const Opcode across_block = reduction.is(ReduceSum)   ? GroupSum
                                : reduction.is(ReduceMax) ? GroupMax
                                                          : GroupMin;
    Value* own = build.load(array, build.integer(0));
    Value* total = build.append(across_block, {own}, {own->type})->result();

    // The address is known to be good only if some thread asked for it, and passed its check.
    Value* mask = build.not_equal(build.bits_of(total), build.bits_of(identity(reduction)));
    Bindings known;
    Value* index = recompute(build, reduction.index(), known, [](Value* value) {
      return value->producer == nullptr ? value : nullptr;
    });
    Value* size = build.cast(build.size(reduction.buffer()), Scalar::UInt64);
    mask = both(mask, build.less(build.cast(index, Scalar::UInt64), size));
    if (!shape_.packed)
      mask = both(mask, build.equal(build.make(ThreadIndex, kInt), build.integer(0)));
    build.append(reduction.opcode, {reduction.buffer(), mask, total, index});
  }

  const Region& old_;
  const ThreadBlockShape& shape_;
  std::vector<Total> totals_;
};

}  // namespace

void gather_in_thread_blocks(Function& function, const ThreadBlockShape& shape) {
  if (!shape.packed && shape.thread_count() == 1) return;
  Builder builder(function);
  Gatherer(builder, shape).gather_function();
}

}  // namespace lanewise::passes::gpu
