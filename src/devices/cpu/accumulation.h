// Lets a launch add into tensors without atomic instructions, which are some twenty times slower.
#pragma once

#include <optional>
#include <vector>

#include "compile/cpu.h"
#include "devices/cpu/partial_sums.h"
#include "rt/launch.h"

namespace lanewise::devices::cpu {

/// How one launch goes about its kernel's accumulators. It writes to a tensor without atomics only
/// if nothing else can run that could reach it.
class Accumulation {
 public:
  Accumulation(const compile::PreparedCpuKernel& kernel, std::span<const std::int64_t> words,
               const RtTraits& traits, double operations, int most_threads);

  int threads() const { return threads_; }
  /// Whether every thread must run the whole grid, and so each chunk only stands for an owner.
  bool has_owners() const { return way_ == Way::Owners; }
  /// Fills in the task, and gives the words for that seat.
  const std::int64_t* prepare(int seat, RtTask& task);
  /// Adds the copies to the tensors.
  void finish();

 private:
  enum class Way : std::uint8_t {
    Atomics,
    Copies,  ///< Each thread adds into a copy. With exclusive access, the first needs none.
    Owners,  ///< Each thread adds only to its own part of the tensors, or else of one copy.
  };
  struct Copy {
    PartialSums sums;
    std::vector<std::int64_t> words;
  };

  void choose_way(bool has_unknown_loops);
  bool has_exclusive_access(double seconds_saved) const;
  Copy make_copy() const;

  const compile::PreparedCpuKernel& kernel_;
  std::span<const std::int64_t> words_;
  int threads_;
  std::vector<Elements> tensors_;
  Way way_ = Way::Atomics;
  bool is_exclusive_ = false;
  std::vector<std::optional<Copy>> copies_;  ///< By seat, once it has run.
};

}  // namespace lanewise::devices::cpu
