// Loads, stores and atomics. A masked-off lane never touches its element, and no lane gets a branch
// of its own, which is what LLVM makes of a masked access that the target lacks.
#pragma once

#include <set>

#include "emit/llvm/storage.h"
#include "emit/llvm/writer.h"
#include "support/target.h"

namespace lanewise::emit::llvm {

class Accesses {
 public:
  Accesses(Writer& out, Storage& storage, const ir::Function& function, const Target& target);

  void emit(const ir::Op& op);
  /// Bypasses the caches if the address is aligned for that, and otherwise stores as usual.
  void stream(const ir::Op& op);
  void prefetch(const ir::Op& op);
  LlvmValue gather_words(const ir::Op& op);

 private:
  LlvmValue address(const ir::Op& op);
  LlvmValue load(const ir::Op& op, const LlvmValue& pointer, const LlvmValue& other);
  LlvmValue load_whole(const ir::Op& op, const LlvmValue& pointer);
  LlvmValue gather(const ir::Op& op, const LlvmValue& pointers, const LlvmValue& other);
  void store(const ir::Op& op, const LlvmValue& pointer, const LlvmValue& value);
  void scatter(const ir::Op& op, const LlvmValue& pointers, const LlvmValue& value);
  LlvmValue atomic(const ir::Op& op, const LlvmValue& pointer, const LlvmValue& value);

  LlvmValue access_mask(const LlvmValue& mask);
  LlvmValue lane_mask(const ir::Op& op);
  LlvmValue alignment(const ir::Op& op);
  void copy_lanes(const ir::Op& op, const LlvmValue& to, const LlvmValue& from,
                  const LlvmValue& bits);

  Writer& out_;
  Storage& storage_;
  const Target& target_;
  std::set<const ir::Value*> contended_;  ///< Tensors that an atomic touches.
};

}  // namespace lanewise::emit::llvm
