// The code's side of abi.h: reading arguments and the task, failing, reporting and polling.
#pragma once

#include <map>
#include <string>

#include "emit/llvm/abi.h"
#include "emit/llvm/writer.h"
#include "ir/signature.h"

namespace lanewise::emit::llvm {

class Host {
 public:
  /// Binds the function's parameters.
  Host(Writer& out, const ir::Function& function);

  /// `task_begin`, `task_end`, `num_groups`, `size`, `extent` or `stride`.
  LlvmValue query(const ir::Op& op);
  /// `check` or `fail`.
  void fail(const ir::Op& op);
  void report(const ir::Op& op);
  void poll();

 private:
  LlvmValue read(const LlvmType& type, std::string_view base, std::size_t offset);
  LlvmValue read_word(const LlvmType& type, int word);
  void write_task(std::size_t offset, const LlvmValue& value);
  void write_details(const ir::Op& op);
  LlvmValue as_word(const ir::Value* value);
  /// Starts the block that runs unless `goes_on`, and gives the label of the other.
  Label start_exit(const LlvmValue& goes_on);
  void leave(RtStatus status, Label next);

  Writer& out_;
  const ir::Function& function_;
  ir::ArgumentWords words_;
  std::map<std::string, LlvmValue> fields_;
};

}  // namespace lanewise::emit::llvm
