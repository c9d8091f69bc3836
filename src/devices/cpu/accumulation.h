// Lets a launch add into tensors without atomic instructions, which are some twenty times slower.
#pragma once

#include <vector>

#include "compile/cpu.h"
#include "devices/cpu/update_registry.h"
#include "rt/launch.h"
#include "runtime/device_memory.h"

namespace lanewise::devices::cpu {

/// How one launch of a kernel with atomics goes about them. While it lives, no other launch of the
/// process updates the same memory in a way that could lose one of its sums.
class Accumulation {
 public:
  /// It may wait for another launch, until that ends or `stop` is raised.
  Accumulation(const compile::PreparedCpuKernel& kernel, std::span<const std::int64_t> words,
               const RtTraits& traits, double operations, int most_threads,
               const std::int32_t* stop);
  Accumulation(const Accumulation&) = delete;
  Accumulation& operator=(const Accumulation&) = delete;
  ~Accumulation();

  int threads() const { return threads_; }
  /// Whether every thread must run the whole grid, and so each chunk only stands for an owner.
  bool has_owners() const { return way_ == Way::Owners; }
  /// Fills in the task, and gives the words for that seat.
  const std::int64_t* prepare(int seat, RtTask& task);
  /// Adds the other threads' copies to the tensors.
  void finish();

 private:
  enum class Way : std::uint8_t {
    Atomics,
    Copies,  ///< The first thread adds into the tensors, and each other one into copies.
    Owners,  ///< Each thread makes only the additions to its own part of the tensors.
  };
  struct Copy {
    std::vector<std::int64_t> words;  ///< Empty until its seat first runs.
    std::shared_ptr<runtime::DeviceMemory> memory;
  };

  void choose_way(bool has_unknown_loops);
  AddressRange addresses_of(std::size_t parameter) const;
  std::int64_t size_of(std::size_t parameter) const;

  const compile::PreparedCpuKernel& kernel_;
  std::span<const std::int64_t> words_;
  int threads_;
  Way way_ = Way::Atomics;
  std::size_t copy_bytes_ = 0;
  std::vector<Copy> copies_;
};

}  // namespace lanewise::devices::cpu
