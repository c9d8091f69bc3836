// Runs a kernel's unoptimised IR one thread at a time, and checks everything that it does.
#pragma once

#include <cstdint>
#include <span>

#include "devices/sim/bytecode.h"
#include "devices/sim/host.h"
#include "ir/signature.h"

namespace lanewise::devices::sim {

/// `run` may be called from several threads at once.
class Simulator {
 public:
  Simulator(const ir::Function& kernel, const ir::Specialization& specialization);

  /// Its parameters have the specialisation's ranks and strides, so `words()` follows them.
  const ir::Function& function() const { return function_; }
  const ir::ArgumentWords& words() const { return words_; }

  /// Runs the whole grid, and throws an `Error` for the first fault that it finds.
  Counts run(std::span<const std::int64_t> arguments, const Host& host = {}) const;

 private:
  ir::Function function_;
  ir::ArgumentWords words_;
  Bytecode bytecode_;
};

}  // namespace lanewise::devices::sim
