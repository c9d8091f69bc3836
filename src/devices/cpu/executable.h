// Runs a kernel's machine code on the host's threads.
#pragma once

#include "runtime/cpu_executable.h"

namespace lanewise::devices::cpu {

class Executable final : public runtime::CpuExecutable {
 public:
  using CpuExecutable::CpuExecutable;

  runtime::Choice choose(runtime::Words words) override;
  void run(const runtime::Choice& choice, runtime::Words words, runtime::StopFlag& stop) override;

 private:
  std::array<int, 3> axis_order_ = variants_->prepared().axis_order();
};

}  // namespace lanewise::devices::cpu
