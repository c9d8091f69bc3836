// What a GPU's launches work with: its driver, its stream, its memory and its loaded kernels.
#pragma once

#include <memory>

#include "devices/gpu/driver.h"
#include "devices/gpu/kernel_cache.h"
#include "devices/gpu/pool.h"
#include "devices/gpu/stream.h"
#include "runtime/host_queue.h"

namespace lanewise::devices::gpu {

class Context : public runtime::RemoteDevice {
 public:
  /// `index` is its position among the devices of its kind.
  Context(std::unique_ptr<Driver> driver, int index);

  const Properties& properties() const { return driver_->properties(); }
  int index() const { return index_; }
  Driver& driver() { return *driver_; }
  Stream& stream() { return stream_; }
  KernelCache& kernels() { return kernels_; }

  std::shared_ptr<runtime::DeviceMemory> allocate(std::size_t bytes,
                                                  runtime::Contents contents) override;
  void empty_cache() override;
  void write(std::byte* to, std::span<const std::byte> from) override;
  void read(std::span<std::byte> to, const std::byte* from) override;
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override;
  Turn take_turn() override { return stream_.take_turn(); }

  runtime::Queue& queue() override;

 private:
  std::unique_ptr<Driver> driver_;
  int index_;
  Stream stream_{*driver_};
  Pool pool_{*this, *driver_};
  KernelCache kernels_{*driver_};
  runtime::HostQueue queue_;
};

}  // namespace lanewise::devices::gpu
