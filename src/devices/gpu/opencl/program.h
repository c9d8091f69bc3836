// An OpenCL program with its one kernel.
#pragma once

#include <memory>
#include <string>

#include "devices/gpu/driver.h"
#include "devices/gpu/opencl/api.h"

namespace lanewise::devices::gpu::opencl {

struct Release {
  const Api::Action* release = nullptr;
  void operator()(Handle handle) const { (*release)(handle); }
};
using Owned = std::unique_ptr<void, Release>;

class BuiltKernel final : public gpu::Kernel {
 public:
  /// Builds the binary if there is one, and otherwise the variant's source.
  BuiltKernel(Handle context, Handle device, const emit::c_family::Variant& variant,
              const std::string* binary);

  Handle kernel() const { return kernel_.get(); }
  std::string binary() const override;

 private:
  const Api& api_ = Api::get();
  Owned program_;
  Owned kernel_;
};

}  // namespace lanewise::devices::gpu::opencl
