// A kernel on a GPU: its variants, and the choice among them for each launch.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "compile/gpu.h"
#include "devices/gpu/device.h"
#include "runtime/operands.h"

namespace lanewise::gpu {

/// What `Choice::variant` points to.
struct LoadedVariant {
  Claims claims;
  Variant variant;
  std::shared_ptr<Kernel> kernel;
};

class Executable final : public runtime::RemoteExecutable {
 public:
  Executable(Device& device, std::shared_ptr<const ir::Function> function,
             const ir::Specialization& specialization);

  const ir::Function& function() const override { return *function_; }
  runtime::Choice choose(runtime::Words words) override;
  double run_timed(const runtime::Choice& choice, runtime::Words words,
                   runtime::StopFlag& stop) override;
  double run_batch(const runtime::Batch& batch, runtime::StopFlag& stop) override;
  bool uses_host_memory(runtime::Words words) const override;

  Device& device() const { return device_; }
  const PreparedKernel& prepared() const { return prepared_; }
  /// Whether some loop's length depends on more than the launch's sizes and integers.
  bool is_unbounded() const { return is_unbounded_; }
  std::vector<runtime::Operand> host_operands(runtime::Words words) const;

 private:
  LoadedVariant& variant_for(const Proof& proof);
  /// The variant to use, or else null and the claims of the one to make.
  LoadedVariant* find_variant(Claims& claims, bool is_worth_compiling);
  bool is_in_host_memory(std::size_t parameter, runtime::Words words) const;

  Device& device_;
  std::shared_ptr<const ir::Function> function_;
  PreparedKernel prepared_;
  std::vector<ir::ParameterUse> uses_;
  bool is_unbounded_;

  std::mutex mutex_;
  std::deque<LoadedVariant> loaded_;
};

}  // namespace lanewise::gpu
