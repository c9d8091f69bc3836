// The little that differs between CUDA, HIP, Metal and OpenCL on the host.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "emit/c_family/abi.h"
#include "runtime/remote.h"
#include "support/scopes.h"

namespace lanewise::devices::gpu {

using Address = runtime::DeviceAddress;

struct Properties {
  GpuTarget target;
  std::string model;    ///< Such as "NVIDIA GeForce RTX 4090".
  std::string version;  ///< Of the driver and its compiler. With the model, it keys the cache.
  std::int64_t memory_bytes = 0;
  std::int64_t max_buffer_bytes = 0;
};

/// A kernel that the driver has loaded, and unloads when it dies.
class Kernel : Immovable {
 public:
  virtual ~Kernel() = default;

  /// What `Driver::load` takes, for the disk cache. Empty if the driver has no such thing.
  virtual std::string binary() const = 0;

  /// In a block. The registers that this very kernel uses may leave it below the device's limit.
  std::int64_t max_threads = 0;
};

/// One device. Members throw a Device error that names the call which failed, or `OutOfMemory`.
class Driver : Immovable {
 public:
  virtual ~Driver() = default;

  virtual const Properties& properties() const = 0;

  // Any thread may call these at any time.

  virtual Address allocate(std::size_t bytes) = 0;
  /// Memory that `raise_flag` can reach. It is never freed.
  virtual Address allocate_flags(std::size_t bytes) { return allocate(bytes); }
  virtual void free(Address address) noexcept = 0;
  /// What `launch` takes as the buffer that holds an address.
  virtual Address buffer_of(Address address) = 0;
  virtual std::unique_ptr<Kernel> compile(const emit::c_family::Variant& variant) = 0;
  virtual std::unique_ptr<Kernel> load(const emit::c_family::Variant& variant,
                                       const std::string& binary) = 0;

  // Callers take turns at these, and no launch is unfinished. They have finished when they return.

  virtual void write(Address to, std::span<const std::byte> from) = 0;
  virtual void read(std::span<std::byte> to, Address from) = 0;
  virtual void copy(Address to, Address from, std::size_t bytes) = 0;
  virtual void zero(Address to, std::size_t bytes) = 0;

  // Callers take turns at these too. A *burst* is some launches, then any number of `has_finished`
  // and `raise_flag`, and then `finish`, which is called even if one of the others has thrown.

  /// `buffers` are the entry's arguments after the words. It need not wait, or even begin.
  virtual void launch(Kernel& kernel, const emit::c_family::Dispatch& dispatch,
                      std::span<const std::int64_t> words, std::span<const Address> buffers) = 0;
  /// Sees that the burst begins, and does not wait for it.
  virtual bool has_finished() = 0;
  /// Sets 32 bits to 1 while the burst runs. Not every device lets a kernel see that.
  virtual void raise_flag(Address flag) = 0;
  /// Waits for the burst, and gives the seconds that it took on the device.
  virtual double finish() = 0;
};

/// The most threads in any block of a variant.
inline int block_threads(const emit::c_family::Variant& variant) {
  const std::array<int, 3>& block = variant.geometry.block;
  return variant.geometry.packed ? block[0] : block[0] * block[1] * block[2];
}

/// Packs no more programs in a block than the kernel has room for. Throws if one does not fit.
void fit_blocks(emit::c_family::Variant& variant, const Kernel& kernel, const GpuTarget& target);

/// The error for source that `compiler` has refused.
Error compiler_error(const std::string& compiler, std::string log);

}  // namespace lanewise::devices::gpu
