// Where arrays, tables and spare slots live.
#pragma once

#include <cstdint>
#include <optional>
#include <set>

#include "emit/llvm/writer.h"

namespace lanewise::emit::llvm {

/// In memory a bool is a byte.
LlvmType memory_type(ir::Type type);

/// A small array whose indices are all constant goes on the stack, where LLVM turns it into
/// registers. Any other goes in scratch memory, whose unwritten contents LLVM cannot reason about.
class Storage {
 public:
  Storage(Writer& out, const ir::Function& function);

  /// The address of a `shared_array`, `local_array` or `table`.
  LlvmValue allocate(const ir::Op& op);
  bool is_on_stack(const ir::Value* buffer) const { return on_stack_.contains(buffer); }

  /// Room for the function's widest access, that masked-off lanes may read or write instead of
  /// their element. The two differ, so that such a read never waits for such a write.
  const LlvmValue& spare_source() { return spare(source_); }
  const LlvmValue& spare_sink() { return spare(sink_); }

  std::int64_t scratch_bytes() const { return scratch_bytes_; }

 private:
  LlvmValue table(const ir::Op& op);
  LlvmValue take_scratch(std::int64_t bytes);
  const LlvmValue& spare(std::optional<LlvmValue>& slot);

  Writer& out_;
  const ir::Function& function_;
  std::set<const ir::Value*> needs_memory_;
  std::set<const ir::Value*> on_stack_;
  std::optional<LlvmValue> source_;
  std::optional<LlvmValue> sink_;
  std::int64_t widest_access_ = 0;
  std::int64_t stack_bytes_ = 0;
  std::int64_t scratch_bytes_ = 0;
  int tables_ = 0;
};

}  // namespace lanewise::emit::llvm
