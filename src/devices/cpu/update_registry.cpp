#include "devices/cpu/update_registry.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <mutex>
#include <thread>
#include <vector>

#include "rt/base.h"

namespace lanewise::devices::cpu {
namespace {

constexpr std::chrono::microseconds kPause{50};

struct Entry {
  const void* launch;
  AddressRange range;
  bool is_alone;
};

struct Registry {
  std::mutex mutex;
  std::vector<Entry> entries;
};

/// It is never destroyed, since a launch may outlast the process's static objects.
Registry& registry() {
  static Registry* const instance = [] {
    pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); },
                   [] {
                     registry().entries.clear();
                     registry().mutex.unlock();
                   });
    return std::make_unique<Registry>().release();
  }();
  return *instance;
}

}  // namespace

bool begin_updates(const void* launch, std::span<const AddressRange> ranges, bool wants_it_alone,
                   const std::int32_t* stop) {
  const auto overlaps = [&](const Entry& entry) {
    return std::ranges::any_of(ranges, [&](AddressRange range) {
      return range.begin < entry.range.end && entry.range.begin < range.end;
    });
  };
  const auto excludes = [&](const Entry& entry) { return entry.is_alone && overlaps(entry); };
  auto& [mutex, entries] = registry();
  std::unique_lock lock(mutex);
  while (std::ranges::any_of(entries, excludes)) {
    if (RT_LOAD(*stop) != 0) return false;
    lock.unlock();
    std::this_thread::sleep_for(kPause);
    lock.lock();
  }
  const bool is_alone = wants_it_alone && std::ranges::none_of(entries, overlaps);
  entries.reserve(entries.size() + ranges.size());
  for (const AddressRange range : ranges) entries.push_back({launch, range, is_alone});
  return is_alone;
}

bool is_any_launch_alone() {
  const std::lock_guard lock(registry().mutex);
  return std::ranges::any_of(registry().entries, &Entry::is_alone);
}

bool may_be_shared(const void* address) {
  // Linux describes each page that is present in a word, which has bits for that and for a page of
  // a file or of shared memory.
  constexpr int kPresentBit = 63;
  constexpr int kSharedBit = 61;
  [[maybe_unused]] const char present = *static_cast<const volatile char*>(address);
  const int file = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  if (file < 0) return true;
  std::uint64_t word = 0;
  const auto page =
      std::bit_cast<std::uintptr_t>(address) / static_cast<std::uintptr_t>(getpagesize());
  const bool is_read =
      pread(file, &word, sizeof word, static_cast<off_t>(page * sizeof word)) == sizeof word;
  close(file);
  return !is_read || (word >> kPresentBit & 1) == 0 || (word >> kSharedBit & 1) != 0;
}

void end_updates(const void* launch) {
  const std::lock_guard lock(registry().mutex);
  std::erase_if(registry().entries, [&](const Entry& entry) { return entry.launch == launch; });
}

}  // namespace lanewise::devices::cpu
