#include "emit/llvm/storage.h"

#include <algorithm>

#include "emit/llvm/abi.h"
#include "ir/constant.h"
#include "support/multiples.h"

namespace lanewise::emit::llvm {
namespace {

/// The caller's thread may have a small stack.
constexpr std::int64_t kMaxStackBytes = 16 << 10;

}  // namespace

LlvmType memory_type(ir::Type type) {
  return type.scalar == ir::Scalar::Bool ? integer_type(8, type.lanes) : type_of(type);
}

Storage::Storage(Writer& out, const ir::Function& function) : out_(out), function_(function) {
  ir::walk(*function.body, [&](const ir::Op& op) {
    if (op.form() != ir::Form::Access) return;
    const ir::Type type = op.value()->type;
    widest_access_ = std::max(widest_access_, std::int64_t{type.lanes} * byte_size(type.scalar));
    const bool fixed = op.index()->is_constant && !op.index()->type.is_vector();
    if (!fixed || !ir::is_true(op.mask())) needs_memory_.insert(op.buffer());
  });
}

LlvmValue Storage::allocate(const ir::Op& op) {
  if (op.is(ir::Opcode::Table)) return table(op);
  const ir::Type element = op.result()->type.element();
  const std::int64_t length = std::clamp<std::int64_t>(op.numbers[0], 1, kMaxScratchBytes + 1);
  const std::int64_t bytes = length * byte_size(element.scalar);
  if (!needs_memory_.contains(op.result()) && stack_bytes_ + bytes <= kMaxStackBytes) {
    stack_bytes_ += bytes;
    on_stack_.insert(op.result());
    return out_.define_in_prologue(pointer_type(), "alloca [", length, " x ", memory_type(element),
                                   ']');
  }
  if (scratch_bytes_ + bytes > kMaxScratchBytes) {
    throw Error(ErrorKind::Compile,
                concat("the kernel's arrays and blocks need more than ", kMaxScratchBytes >> 20,
                       " MiB for the threads of one program"),
                function_.span(op.location), "Use smaller arrays or blocks, or fewer threads.");
  }
  return take_scratch(bytes);
}

LlvmValue Storage::table(const ir::Op& op) {
  const LlvmType element = memory_type(op.result()->type.element());
  const std::string name = concat("@table", tables_++);
  out_.add_global(concat(name, " = private unnamed_addr constant [", op.numbers.size(), " x ",
                         element, "] [", Writer::element_list(element, op.numbers), "], align 16"));
  return {pointer_type(), name};
}

LlvmValue Storage::take_scratch(std::int64_t bytes) {
  const std::int64_t offset = scratch_bytes_;
  scratch_bytes_ += round_up(bytes, llvm::kScratchAlignment);
  return out_.define_in_prologue(pointer_type(), "getelementptr i8, ptr %scratch, i64 ", offset);
}

const LlvmValue& Storage::spare(std::optional<LlvmValue>& slot) {
  if (!slot) slot = take_scratch(widest_access_);
  return *slot;
}

}  // namespace lanewise::emit::llvm
