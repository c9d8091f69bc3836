// From legal, vectorised IR to LLVM IR text.
#pragma once

#include <cstdint>
#include <string>

#include "ir/function.h"
#include "support/target.h"

namespace lanewise::emit::llvm {

struct Module {
  std::string text;  ///< Defines `cpu::kEntryName`. It holds no triple and none of the user's text.
  std::int64_t scratch_bytes = 0;
};

/// The function's body must be a whole task, after `passes::legalize` for the same target.
/// Throws a Compile error if its arrays need more than `kMaxScratchBytes`.
Module emit(const ir::Function& function, const Target& target);

}  // namespace lanewise::emit::llvm
