// The `riscv` and `aarch64` devices: the CPU's compiler, with QEMU in place of the processor.
#pragma once

#include <mutex>
#include <string_view>

#include "compile/code_loader.h"
#include "devices/emulated/processor.h"
#include "runtime/device.h"

namespace lanewise::devices::emulated {

/// Its tensors are in the host's memory, and each launch copies them to the emulator and back.
class Device final : public runtime::HostDevice {
 public:
  explicit Device(Processor processor)
      : HostDevice(processor.name), processor_(std::move(processor)) {}

  const Processor& processor() const { return processor_; }
  /// The ELF file of the program that runs in the emulator. The first call builds it.
  const std::string& guest();

  std::shared_ptr<runtime::Executable> compile(std::shared_ptr<const ir::Function> function,
                                               const ir::Specialization& specialization) override;

 private:
  Processor processor_;
  std::mutex mutex_;
  std::shared_ptr<const std::string> guest_;
};

/// Null if the name is another kind of device's. Throws a Device error if a tool is missing.
Device* open(std::string_view name);

/// It must give `MachineCode::image`, and be set before the first kernel is compiled.
void set_loader(compile::CodeLoader loader);

}  // namespace lanewise::devices::emulated
