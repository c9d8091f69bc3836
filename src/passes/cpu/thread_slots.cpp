#include "passes/cpu/thread_slots.h"

#include <algorithm>
#include <bit>

#include "analysis/axis_order.h"
#include "analysis/uniformity.h"
#include "support/multiples.h"

namespace lanewise::passes::cpu {

using namespace ir;

namespace {

constexpr int kWidestVector = 16;

bool depends_on_thread_order(const Op& op) {
  const auto is_thread_index = [](const Value* value) {
    return made_by(value, Opcode::ThreadIndex) != nullptr;
  };
  return analysis::needs_lock_step(op) || op.form() == Form::Collective ||
         (!op.is_check() && std::ranges::any_of(op.operands, is_thread_index));
}

}  // namespace

ThreadSlots::ThreadSlots(const Function& function, std::array<int, 3> threads)
    : threads_(threads), padded_(threads) {
  if (std::ranges::count(threads, 1) >= 2 || contains(*function.body, depends_on_thread_order)) {
    return;
  }
  linear_ = false;
  order_ = analysis::order_axes(function, Opcode::LocalId);
  int& row = padded_.at(order_[2]);
  row = row < kWidestVector ? static_cast<int>(std::bit_ceil(static_cast<unsigned>(row)))
                            : round_up(row, kWidestVector);
}

Value* ThreadSlots::is_used(Builder& build, Value* slot) const {
  const int axis = order_[2];
  if (padded_ == threads_) return build.boolean(true);
  return build.less(local_id(build, slot, axis), build.integer(threads_.at(axis)));
}

Value* ThreadSlots::local_id(Builder& build, Value* slot, int axis) const {
  if (threads_.at(axis) == 1) return build.integer(0);
  int faster = 1;
  for (int at = 2; order_.at(at) != axis; --at) faster *= padded_.at(order_.at(at));
  Value* row = build.floor_div(slot, build.integer(faster));
  const bool is_slowest = faster * padded_.at(axis) == count();
  return is_slowest ? row : build.mod(row, build.integer(padded_.at(axis)));
}

Value* ThreadSlots::thread_index(Builder& build, Value* slot) const {
  if (linear_) return slot;
  Value* index = build.integer(0);
  for (const int axis : {2, 1, 0}) {
    index =
        build.add(build.mul(index, build.integer(threads_.at(axis))), local_id(build, slot, axis));
  }
  return index;
}

}  // namespace lanewise::passes::cpu
