// What the runtime asks of anything that runs kernels.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "ir/signature.h"
#include "runtime/device_memory.h"
#include "runtime/executable.h"
#include "runtime/memory_pool.h"
#include "runtime/queue.h"
#include "support/scopes.h"

namespace lanewise::runtime {

/// A device is opened once and lives as long as the process. Any thread may call any member.
class Device : Immovable {
 public:
  explicit Device(std::string name) : name_(std::move(name)) {}
  virtual ~Device() = default;

  const std::string& name() const { return name_; }
  Statistics& statistics() { return statistics_; }

  /// Whether kernels work on the host's own addresses, so that host arrays need no copy.
  virtual bool shares_host_memory() const = 0;
  /// Throws `std::bad_alloc`.
  virtual std::shared_ptr<DeviceMemory> allocate(std::size_t bytes, Contents contents) = 0;
  /// Gives back the memory that it has kept for later allocations.
  virtual void empty_cache() = 0;

  /// `function` comes straight from a front end: `apply_layouts` has not been called on it.
  virtual std::shared_ptr<Executable> compile(std::shared_ptr<const ir::Function> function,
                                              const ir::Specialization& specialization) = 0;
  /// Differs between two calls if a setting has changed what `compile` gives.
  virtual int configuration() { return 0; }

  virtual Queue& queue() = 0;

 private:
  std::string name_;
  Statistics statistics_;
};

/// A device that works in the host's memory, and so has only `compile` left to define. All of them
/// share one queue, because they may share arrays.
class HostDevice : public Device {
 public:
  using Device::Device;

  bool shares_host_memory() const final { return true; }
  std::shared_ptr<DeviceMemory> allocate(std::size_t bytes, Contents contents) override;
  void empty_cache() final { pool_.release(); }
  Queue& queue() final;

 private:
  MemoryPool pool_{statistics()};
};

}  // namespace lanewise::runtime
