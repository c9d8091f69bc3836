// A Metal kernel: from source to a compute pipeline.
#pragma once

#include <string>

#include "devices/gpu/driver.h"
#include "devices/gpu/metal/objects.h"

namespace lanewise::devices::gpu::metal {

class Pipeline final : public gpu::Kernel {
 public:
  Pipeline(Object device, const GpuTarget& target, const emit::c_family::Variant& variant);

  Object state() const { return state_.get(); }
  /// macOS keeps its own cache of what it has compiled.
  std::string binary() const override { return {}; }

 private:
  Owned state_;
};

/// Such as "Version 15.1 (Build 24B83)". The compiler is part of the system.
std::string system_version();
/// Throws a Device error if the system's shading language is older than 3.0.
void check_system_version();

}  // namespace lanewise::devices::gpu::metal
