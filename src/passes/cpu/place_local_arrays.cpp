#include "passes/cpu/place_local_arrays.h"

#include <unordered_map>

#include "ir/rewriter.h"
#include "ir/simplifier.h"

namespace lanewise::passes {
namespace {

using namespace ir;
using enum Opcode;

bool is_over_threads(const Op& op) {
  return op.is(For) &&
         (op.loop_kind() == LoopKind::Threads || op.loop_kind() == LoopKind::SimdGroups);
}

class Placer : public Rewriter {
 public:
  Placer(Builder& builder, int slot_count) : Rewriter(builder), slot_count_(slot_count) {
    survey(*builder.function.body, nullptr, false);
  }

 private:
  void survey(const Region& region, const Op* stretch, bool repeats) {
    for (const Op* op : region.ops) {
      if (op->form() == Form::Access && made_by(op->buffer(), LocalArray) != nullptr) {
        const auto entry = only_stretch_.try_emplace(op->buffer(), stretch).first;
        if (entry->second != stretch || repeats) entry->second = nullptr;
      }
      const bool opens = is_over_threads(*op);
      const bool repeats_stretches = stretch == nullptr && !opens && op->is_loop();
      for (const Region* inner : op->regions) {
        survey(*inner, opens ? op : stretch, repeats || repeats_stretches);
      }
    }
  }

  void rewrite(const Op& op) override {
    if (op.is(LocalArray)) return declare(op);
    if (is_over_threads(op)) return rewrite_stretch(op);
    Values operands = lookup(op.operands);
    if (op.form() == Form::Access && made_by(op.buffer(), LocalArray) != nullptr &&
        only_stretch_[op.buffer()] == nullptr) {
      operands.back() = build.add(build.mul(operands.back(), build.integer(slot_count_)), slot_);
    }
    copy(op, operands);
  }

  void declare(const Op& array) {
    if (const Op* stretch = only_stretch_[array.result()]) return moved_[stretch].push_back(&array);
    const std::int64_t length = array.numbers[0] * slot_count_;
    bind(array.result(), build.array(SharedArray, array.result()->type.scalar, length, array.text));
  }

  void rewrite_stretch(const Op& loop) {
    const auto body = [&](Value* slot, const Values&) {
      slot_ = slot;
      for (const Op* array : moved_[&loop]) copy(*array);
      return inline_region(loop.body(), Values{slot});
    };
    build.for_loop(loop.start(), loop.stop(), loop.step(), {}, body, loop.loop_kind());
  }

  int slot_count_;
  Value* slot_ = nullptr;
  std::unordered_map<const Value*, const Op*> only_stretch_;
  std::unordered_map<const Op*, std::vector<const Op*>> moved_;
};

}  // namespace

void place_local_arrays(Function& function, int slot_count) {
  Simplifier builder(function);
  Placer(builder, slot_count).run();
}

}  // namespace lanewise::passes
