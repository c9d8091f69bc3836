// Which accesses happened before which, as the threads of one program see it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "devices/sim/clock.h"
#include "support/limits.h"

namespace lanewise::devices::sim {

/// Who made an access, when, and with which instruction. All zeros is no access.
struct Stamp {
  std::uint64_t thread = 0;  ///< Its key, which no other thread of the launch has.
  std::uint64_t time : 40 = 0;
  std::uint64_t instruction : 24 = 0;
};

/// Each program counts its own time. A barrier, or a meeting of a whole SIMD group, is one number:
/// the time before which all their accesses are ordered. Only atomics and meetings of some lanes
/// need clocks, in which each thread, SIMD group and program has a key.
class Ordering {
 public:
  explicit Ordering(int thread_count);

  /// Forgets everything, and becomes the launch's `serial`-th program.
  void restart(std::uint64_t serial);

  Stamp stamp(int thread, std::uint32_t instruction) {
    stamped_until_[thread] = now_ + 1;
    has_stamps_ = true;
    return {first_key_ + thread, now_, instruction};
  }

  bool is_from_here(const Stamp& stamp) const { return stamp.thread - first_key_ < thread_count_; }
  std::uint64_t program_of(const Stamp& stamp) const { return (stamp.thread - 1) / key_count_; }
  int thread_of(const Stamp& stamp) const {
    return static_cast<int>((stamp.thread - 1) % key_count_);
  }

  /// Whether the access happened before what `thread` does now.
  bool precedes(const Stamp& stamp, int thread) const {
    if (is_from_here(stamp)) {
      const auto other = static_cast<int>(stamp.thread - first_key_);
      if (other == thread || stamp.time < barrier_time_) return true;
      const int group = thread / kSimdGroupSize;
      if (other / kSimdGroupSize == group && stamp.time < group_times_[group]) return true;
    }
    return !clocks_[thread].empty() && is_on_clock(stamp, clocks_[thread]);
  }

  /// 0 within a SIMD group, 1 within a program, and 2 between programs.
  int distance(const Stamp& first, const Stamp& second) const {
    if (!is_from_here(first) || !is_from_here(second)) {
      return program_of(first) == program_of(second) ? 1 : 2;
    }
    return ((first.thread - first_key_) ^ (second.thread - first_key_)) < kSimdGroupSize ? 0 : 1;
  }

  /// A barrier. It covers the threads that have returned too.
  void meet_program();
  /// `threads` are lanes of one SIMD group.
  void meet_lanes(std::span<const int> threads);
  void acquire(int thread, const Clock& released) { clocks_[thread].join(released); }
  /// All that happened before what `thread` does next.
  const Clock& release(int thread);

 private:
  bool is_on_clock(const Stamp& stamp, const Clock& clock) const;

  std::uint64_t thread_count_;
  std::uint64_t key_count_;  ///< A program's keys: its threads, its SIMD groups and then itself.
  std::uint64_t first_key_ = 0;
  std::uint64_t now_ = 0;
  std::uint64_t barrier_time_ = 0;
  bool has_stamps_ = false;
  std::vector<std::uint64_t> group_times_;
  std::vector<std::uint64_t> stamped_until_;
  std::vector<Clock> clocks_;
};

}  // namespace lanewise::devices::sim
