#include "devices/sim/ordering.h"

#include <algorithm>

#include "support/multiples.h"

namespace lanewise::devices::sim {

Ordering::Ordering(int thread_count)
    : thread_count_(thread_count),
      key_count_(thread_count + divide_up(thread_count, kSimdGroupSize) + 1),
      group_times_(key_count_ - thread_count_ - 1),
      stamped_until_(thread_count),
      clocks_(thread_count) {}

void Ordering::restart(std::uint64_t serial) {
  first_key_ = 1 + serial * key_count_;
  now_ = 0;
  barrier_time_ = 0;
  has_stamps_ = false;
  std::ranges::fill(group_times_, 0);
  std::ranges::fill(stamped_until_, 0);
  std::ranges::fill(clocks_, Clock{});
}

bool Ordering::is_on_clock(const Stamp& stamp, const Clock& clock) const {
  const int thread = thread_of(stamp);
  const std::uint64_t first_key = stamp.thread - thread;
  return stamp.time < clock.at(stamp.thread) ||
         stamp.time < clock.at(first_key + thread_count_ + thread / kSimdGroupSize) ||
         stamp.time < clock.at(first_key + key_count_ - 1);
}

void Ordering::meet_program() {
  barrier_time_ = ++now_;
  Clock shared;
  for (const Clock& clock : clocks_) shared.join(clock);
  if (!shared.empty()) std::ranges::fill(clocks_, shared);
}

void Ordering::meet_lanes(std::span<const int> threads) {
  const std::uint64_t group = threads.front() / kSimdGroupSize;
  const bool is_whole =
      threads.size() ==
      std::min<std::uint64_t>(kSimdGroupSize, thread_count_ - group * kSimdGroupSize);
  ++now_;
  if (is_whole) group_times_[group] = now_;
  Clock shared;
  for (const int thread : threads) shared.join(clocks_[thread]);
  if (!is_whole) {
    for (const int thread : threads) shared.raise(first_key_ + thread, stamped_until_[thread]);
  }
  if (shared.empty()) return;
  for (const int thread : threads) clocks_[thread] = shared;
}

const Clock& Ordering::release(int thread) {
  Clock& clock = clocks_[thread];
  // With nothing to publish, clocks stay empty and a kernel of atomics alone pays nothing.
  if (!has_stamps_) return clock;
  ++now_;
  const int group = thread / kSimdGroupSize;
  if (stamped_until_[thread] > barrier_time_) {
    clock.raise(first_key_ + thread, stamped_until_[thread]);
  }
  clock.raise(first_key_ + thread_count_ + group, group_times_[group]);
  clock.raise(first_key_ + key_count_ - 1, barrier_time_);
  return clock;
}

}  // namespace lanewise::devices::sim
