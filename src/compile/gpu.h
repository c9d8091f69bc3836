// From a kernel's IR to CUDA, HIP, Metal or OpenCL source, in two steps: what every launch shares,
// and then one variant for the claims that a launch has proved.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "compile/proof.h"
#include "emit/c_family/abi.h"
#include "emit/c_family/listing.h"
#include "ir/signature.h"
#include "support/gpu_target.h"

namespace lanewise::compile {

/// Its const members may be called from several threads at once. The constructor and `lower` throw
/// an `Error` at the user's line for what the device lacks: a type, shared memory or threads.
class PreparedGpuKernel {
 public:
  /// `kernel` comes straight from a front end.
  PreparedGpuKernel(const ir::Function& kernel, const ir::Specialization& specialization,
                    GpuTarget target);
  ~PreparedGpuKernel();

  /// Its parameters have the specialisation's ranks and strides, so `words()` follows them.
  const ir::Function& function() const;
  const ir::ArgumentWords& words() const;
  const GpuTarget& target() const;

  Proof prove(std::span<const std::int64_t> launch) const;
  /// The same inputs always give the same variant.
  emit::c_family::Variant lower(const Claims& claims) const;
  /// The same, with the user's names and lines in its source.
  emit::c_family::Variant lower(const Claims& claims, const emit::c_family::Listing& listing) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lanewise::compile
