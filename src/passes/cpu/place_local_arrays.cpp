#include "passes/cpu/place_local_arrays.h"

#include <unordered_map>

#include "ir/rewriter.h"
#include "ir/simplifier.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

class Placer : public Rewriter {
 public:
  Placer(Builder& builder, int slot_count) : Rewriter(builder), slot_count_(slot_count) {
    survey(*builder.function.body, nullptr, false);
  }

 private:
  void survey(const Region& region, const Op* thread_loop, bool repeats) {
    for (const Op* op : region.ops) {
      if (op->form() == Form::Access && made_by(op->buffer(), LocalArray) != nullptr) {
        const auto entry = only_loop_.try_emplace(op->buffer(), thread_loop).first;
        if (entry->second != thread_loop || repeats) entry->second = nullptr;
      }
      const bool opens = op->is_over_threads();
      const bool repeats_loops = thread_loop == nullptr && !opens && op->is_loop();
      for (const Region* inner : op->regions) {
        survey(*inner, opens ? op : thread_loop, repeats || repeats_loops);
      }
    }
  }

  void rewrite(const Op& op) override {
    if (op.is(LocalArray)) return declare(op);
    if (op.is_over_threads()) return rewrite_thread_loop(op);
    Values operands = lookup(op.operands);
    if (op.form() == Form::Access && made_by(op.buffer(), LocalArray) != nullptr &&
        only_loop_[op.buffer()] == nullptr) {
      operands.back() = build.add(build.mul(operands.back(), build.integer(slot_count_)), slot_);
    }
    copy(op, operands);
  }

  void declare(const Op& array) {
    if (const Op* thread_loop = only_loop_[array.result()])
      return moved_[thread_loop].push_back(&array);
    const std::int64_t length = array.numbers[0] * slot_count_;
    bind(array.result(), build.array(SharedArray, array.result()->type.scalar, length, array.text));
  }

  void rewrite_thread_loop(const Op& loop) {
    const auto body = [&](Value* slot) {
      slot_ = slot;
      for (const Op* array : moved_[&loop]) copy(*array);
      inline_iteration(loop, slot);
    };
    build.for_each(loop.start(), loop.stop(), loop.step(), body, loop.loop_kind());
  }

  int slot_count_;
  Value* slot_ = nullptr;
  std::unordered_map<const Value*, const Op*> only_loop_;
  std::unordered_map<const Op*, std::vector<const Op*>> moved_;
};

}  // namespace

void place_local_arrays(Function& function, int slot_count) {
  ir::Simplifier builder(function);
  Placer(builder, slot_count).run();
}

}  // namespace lanewise::passes::cpu
