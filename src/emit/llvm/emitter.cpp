#include "emit/llvm/emitter.h"

#include "emit/llvm/abi.h"
#include "emit/llvm/accesses.h"
#include "emit/llvm/control.h"
#include "emit/llvm/elementwise.h"
#include "emit/llvm/host.h"
#include "emit/llvm/lanes.h"
#include "emit/llvm/narrow_dots.h"
#include "emit/llvm/storage.h"
#include "emit/llvm/writer.h"

namespace lanewise::emit::llvm {
namespace {

using enum ir::Opcode;
using ir::Form;

/// The time that LLVM takes to schedule a block grows with the square of its accesses.
constexpr int kMaxBlockWeight = 192;
constexpr int kStoreWeight = 4;

/// Left alone, LLVM halves 512-bit vectors, and may call a library to probe the stack.
std::string attributes(const Target& target) {
  const int bits = 8 * target.vector_bytes;
  return concat(R"(attributes #0 = { noinline nounwind "no-builtins" "no-stack-arg-probe")",
                R"( "target-cpu"=")", target.cpu, R"(" "target-features"=")", target.features,
                R"(" "min-legal-vector-width"=")", bits, R"(" "prefer-vector-width"=")", bits,
                R"(" })");
}

class Emitter {
 public:
  Emitter(const ir::Function& function, const Target& target)
      : function_(function),
        target_(target),
        out_(function, target.is_x86() && target.can_mask(1)),
        host_(out_, function),
        storage_(out_, function),
        accesses_(out_, storage_, function, target) {}

  Module run() {
    emit_region(*function_.body);
    if (has_streamed_) out_.intrinsic({"void"}, "x86.sse.sfence", {});
    out_.line("ret i32 ", static_cast<int>(kRtFinished));
    out_.add_global(attributes(target_));
    const std::string header =
        concat("define i32 @", llvm::kEntryName, "(ptr noalias %arguments, ptr %task, ",
               "ptr noalias align ", llvm::kScratchAlignment, " %scratch) #0");
    return {out_.finish(header), storage_.scratch_bytes()};
  }

 private:
  void emit_region(const ir::Region& region) {
    out_.enter_region();
    for (const ir::Op* op : region.ops) emit_op(*op);
    out_.leave_region();
  }

  void emit_op(const ir::Op& op) {
    if (!op.regions.empty()) {
      emit_control(out_, target_, op, [this](const ir::Region& region) { emit_region(region); });
    } else if (op.is(StreamStore)) {
      accesses_.stream(op);
      has_streamed_ = true;
    } else if (op.is(Prefetch)) {
      accesses_.prefetch(op);
    } else if (op.form() == Form::Access) {
      accesses_.emit(op);
      limit_block(op.is(Load) ? 1 : kStoreWeight);
    } else if (op.is(Check) || op.is(Fail)) {
      host_.fail(op);
    } else if (op.is(Report)) {
      host_.report(op);
    } else if (op.is(Poll)) {
      host_.poll();
    } else {
      const LlvmValue result = compute(op);
      out_.bind(op.result(), result);
    }
  }

  /// A poll is a branch that LLVM cannot remove, and one that is always allowed.
  void limit_block(int weight) {
    const int block = out_.current_label().number;
    block_weight_ = weight + (block == weighed_block_ ? block_weight_ : 0);
    weighed_block_ = block;
    if (block_weight_ >= kMaxBlockWeight) host_.poll();
  }

  /// Without mask registers, LLVM would combine masks in 16-bit lanes, and widen them for each use.
  LlvmValue combine_wide_masks(const ir::Op& op) {
    const int lanes = op.result()->type.lanes;
    const auto widened = [&](const ir::Value* mask) {
      return out_.convert("sext", out_.operand(mask), integer_type(32, mask->type.lanes));
    };
    const LlvmValue first = widened(op.operands[0]);
    LlvmValue signs =
        op.is(Splat) ? out_.splat(first, lanes)
                     : out_.binary(ir::info(op.opcode).mnemonic, first, widened(op.operands[1]));
    signs = out_.fence(out_.convert("bitcast", signs, signs.type.with("float")));
    signs = out_.convert("bitcast", signs, signs.type.with("i32"));
    return out_.compare("icmp slt", signs, out_.constant(signs.type, 0));
  }

  LlvmValue compute(const ir::Op& op) {
    if (travels_as_floats(target_, op.result()->type) && (op.is(And) || op.is(Or) || op.is(Splat)))
      return combine_wide_masks(op);
    if (ir::is_narrow_dot(op.opcode)) return emit_narrow_dot(out_, target_, op);
    if (ir::is_elementwise(op.opcode)) return emit_elementwise(out_, target_, op);
    if (op.is(TaskBegin) || op.is(TaskEnd) || op.is(NumGroups) || op.form() == Form::Query)
      return host_.query(op);
    switch (op.form()) {
      case Form::BufferQuery: return host_.query(op);
      case Form::GatherWords: return accesses_.gather_words(op);
      case Form::Array:
      case Form::Table: return storage_.allocate(op);
      case Form::Iota:
      case Form::Splat:
      case Form::Lanes:
      case Form::Extract:
      case Form::Shuffle:
      case Form::Permute:
      case Form::Unpack:
      case Form::MaskQuery: return emit_lane_op(out_, op);
      default:
        throw InternalError(concat("the LLVM emitter has no ", ir::info(op.opcode).mnemonic));
    }
  }

  const ir::Function& function_;
  const Target& target_;
  Writer out_;
  Host host_;
  Storage storage_;
  Accesses accesses_;
  bool has_streamed_ = false;
  int weighed_block_ = 0;
  int block_weight_ = 0;
};

}  // namespace

Module emit(const ir::Function& function, const Target& target) {
  return Emitter(function, target).run();
}

}  // namespace lanewise::emit::llvm
