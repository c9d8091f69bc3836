// The core writes LLVM text. The program that hosts it turns that into code that can be called.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "compile/cpu.h"
#include "emit/llvm/abi.h"

namespace lanewise::compile {

struct MachineCode {
  RtKernel* entry = nullptr;
  Plan plan;
  std::shared_ptr<const void> owner;  ///< Unloads the code when it dies.
  /// For an emulator, in place of `entry` and `owner`: a linked ELF file that is its own image.
  std::shared_ptr<const std::string> image;
};

/// Equal keys and targets mean equal variants within one build of Lanewise, so a loader that has
/// kept the code need not call `lower`. No lock of the core is held meanwhile.
using CodeLoader = MachineCode (*)(const std::string& key, const Target& target,
                                   const std::function<Variant()>& lower);

}  // namespace lanewise::compile
