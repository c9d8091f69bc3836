#include "emit/llvm/host.h"

#include <cstddef>

namespace lanewise::emit::llvm {

using enum ir::Opcode;

constexpr std::size_t kWordBytes = sizeof(std::int64_t);

Host::Host(Writer& out, const ir::Function& function)
    : out_(out), function_(function), words_(function) {
  for (std::size_t index = 0; index < function.parameters.size(); ++index) {
    const ir::Value* parameter = function.parameters[index].value;
    // Every target is little-endian, so a narrow scalar starts where its word does.
    const LlvmType type = type_of(parameter->type);
    const LlvmValue value =
        read_word(parameter->type == ir::kBool ? integer_type(8) : type, words_.value(index));
    out.bind(parameter, out.convert("trunc", value, type));
  }
}

LlvmValue Host::read(const LlvmType& type, std::string_view base, std::size_t offset) {
  const std::string field = concat("getelementptr i8, ptr ", base, ", i64 ", offset);
  const auto [entry, is_new] = fields_.try_emplace(field);
  if (is_new) {
    const LlvmValue pointer = out_.define_in_prologue(pointer_type(), field);
    entry->second = out_.define_in_prologue(type, "load ", type, ", ", pointer, kInvariant);
  }
  return entry->second;
}

LlvmValue Host::read_word(const LlvmType& type, int word) {
  return read(type, "%arguments", kWordBytes * word);
}

LlvmValue Host::query(const ir::Op& op) {
  if (op.is(TaskBegin) || op.is(TaskEnd)) {
    const std::size_t box = op.is(TaskBegin) ? offsetof(RtTask, begin) : offsetof(RtTask, end);
    return read(integer_type(64), "%task", box + kWordBytes * op.numbers[0]);
  }
  if (op.is(TaskOwners)) return read(integer_type(64), "%task", offsetof(RtTask, owners));
  if (op.is(TaskOwner)) return read(integer_type(64), "%task", offsetof(RtTask, owner));
  if (const auto word = words_.find(function_, op.result())) {
    return read_word(integer_type(64), *word);
  }
  ensure(op.is(Size), "the LLVM emitter met a query that no argument answers");
  const ir::Op& array = *op.buffer()->producer;
  return out_.int64(array.is(Table) ? std::ssize(array.numbers) : array.numbers[0]);
}

/// The value's bits, as ir/constant.h describes them.
LlvmValue Host::as_word(const ir::Value* value) {
  const ir::Scalar scalar = value->type.scalar;
  LlvmValue bits = out_.operand(value);
  if (is_float(scalar)) bits = out_.convert("bitcast", bits, integer_type(ir::bit_size(scalar)));
  return out_.convert(is_signed(scalar) ? "sext" : "zext", bits, integer_type(64));
}

void Host::write_task(std::size_t offset, const LlvmValue& value) {
  const LlvmValue field = out_.define(pointer_type(), "getelementptr i8, ptr %task, i64 ", offset);
  out_.line("store ", value, ", ", field);
}

void Host::write_details(const ir::Op& op) {
  const auto details = std::span(op.operands).subspan(op.is(Check) ? 1 : 0);
  ensure(details.size() <= kMaxPrintedValues, "a report has more details than a task holds");
  write_task(offsetof(RtTask, site), out_.int64(op.numbers[0]));
  for (std::size_t index = 0; index < details.size(); ++index) {
    write_task(offsetof(RtTask, details) + kWordBytes * index, as_word(details[index]));
  }
}

Label Host::start_exit(const LlvmValue& goes_on) {
  const Label next = out_.new_label();
  const Label exit = out_.new_label();
  out_.branch(goes_on, next, exit, Expect::True);
  out_.start_basic_block(exit);
  return next;
}

void Host::leave(RtStatus status, Label next) {
  out_.line("ret i32 ", static_cast<int>(status));
  out_.start_basic_block(next);
}

void Host::poll() {
  const LlvmValue flag = read(pointer_type(), "%task", offsetof(RtTask, stop));
  const LlvmValue stop =
      out_.define(integer_type(32), "load atomic i32, ", flag, " monotonic, align 4");
  leave(kRtInterrupted, start_exit(out_.compare("icmp eq", stop, out_.constant(stop.type, 0))));
}

void Host::fail(const ir::Op& op) {
  // After a `fail`, nothing reaches the next block, and LLVM drops it.
  const Label next = op.is(Check) ? start_exit(out_.operand(op.operands[0])) : out_.new_label();
  write_details(op);
  leave(kRtFailed, next);
}

void Host::report(const ir::Op& op) {
  write_details(op);
  const LlvmValue callback = read(pointer_type(), "%task", offsetof(RtTask, report));
  out_.line("call void ", callback.name, "(ptr %task)");
}

}  // namespace lanewise::emit::llvm
