// The `cpu` device: vector code on the host's own cores.
#pragma once

#include <atomic>
#include <mutex>

#include "compile/code_loader.h"
#include "compile/cpu_variants.h"
#include "runtime/bounded_cache.h"
#include "runtime/device.h"

namespace lanewise::devices::cpu {

/// How a launch is compiled for the CPU, with the lines of the kernel's own definition.
struct Inspection {
  Target target;
  compile::Proof proof;
  compile::Variant variant;
};

class Device final : public runtime::HostDevice {
 public:
  Device() : HostDevice("cpu") {}

  /// It must be set before the first kernel is compiled.
  void set_loader(compile::CodeLoader loader) { loader_ = loader; }

  /// Takes a value of `LANEWISE_CPU`, empty for the widest. `target` refuses a bad one.
  void request_target(const std::string& name);
  /// Throws a Device error if the requested target is unknown, or is one that this machine lacks.
  Target target();

  std::shared_ptr<runtime::Executable> compile(std::shared_ptr<const ir::Function> function,
                                               const ir::Specialization& specialization) override;
  int configuration() override { return request_; }

  /// For a launch on a real or emulated CPU, the variant that runs. For any other, the one that
  /// would.
  Inspection inspect(const runtime::BoundLaunch& launch, const ir::Specialization& specialization);

  /// Drops the code of every kernel that is no longer defined.
  void forget();

 private:
  struct Remembered : runtime::Cached {
    std::shared_ptr<compile::CpuVariants> variants;
  };
  /// A kernel that is still defined keeps its own code, however many others come after it.
  using Recent = runtime::BoundedCache<Remembered, 256>;

  /// Under the lock.
  Recent::Shared find(const std::string& key) const;
  std::shared_ptr<compile::CpuVariants> recall(const std::string& key);
  void remember(const std::shared_ptr<compile::CpuVariants>& variants);

  compile::CodeLoader loader_ = nullptr;
  std::atomic<int> request_ = 0;  ///< A position in `requests_`.

  std::mutex mutex_;
  std::vector<std::string> requests_{""};
  Recent recent_;
};

}  // namespace lanewise::devices::cpu
