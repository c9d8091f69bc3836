#include "runtime/profile.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "runtime/threads.h"

namespace lanewise::runtime {
namespace {

/// Its mutex guards the profiles' contents too.
struct Watchers {
  std::mutex mutex;
  std::vector<Profile*> profiles;
};

Watchers& watchers() {
  return PerProcess<Watchers>::get();
}

std::int64_t thread_number() {
#if defined(__APPLE__)
  std::uint64_t number = 0;
  pthread_threadid_np(nullptr, &number);
  return static_cast<std::int64_t>(number);
#else
  thread_local const std::int64_t number = gettid();
  return number;
#endif
}

double in_seconds(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace

bool Profile::start() {
  const std::scoped_lock lock(watchers().mutex);
  if (std::ranges::count(watchers().profiles, this) != 0) return false;
  watchers().profiles.push_back(this);
  set_dispatch_observer(observe);
  return true;
}

void Profile::stop() {
  const std::scoped_lock lock(watchers().mutex);
  std::erase(watchers().profiles, this);
  if (watchers().profiles.empty()) set_dispatch_observer(nullptr);
}

std::vector<Profile::Totals> Profile::totals() const {
  const std::scoped_lock lock(watchers().mutex);
  return totals_;
}

std::vector<Profile::Event> Profile::events() const {
  const std::scoped_lock lock(watchers().mutex);
  return events_;
}

void Profile::observe(const DispatchRecord& record) {
  if (is_paused) return;
  const std::scoped_lock lock(watchers().mutex);
  for (Profile* profile : watchers().profiles) profile->add(record, thread_number());
}

void Profile::add(const DispatchRecord& record, std::int64_t thread) {
  const std::string& name = record.executable.function().name;
  auto found = positions_.find(name);
  if (found == positions_.end()) {
    totals_.push_back({name});
    found = positions_.emplace(name, totals_.size() - 1).first;
  }
  const double seconds = in_seconds(record.end - record.start);
  Totals& totals = totals_[found->second];
  ++totals.calls;
  totals.seconds += seconds;
  totals.shortest = std::min(totals.shortest, seconds);
  totals.longest = std::max(totals.longest, seconds);
  totals.bytes += record.choice.bytes;
  totals.flops += record.choice.flops;
  if (events_.size() == kMostEvents) return;
  events_.push_back({.kernel = found->second,
                     .grid = {record.words[0], record.words[1], record.words[2]},
                     .start = in_seconds(record.start - origin_),
                     .seconds = seconds,
                     .bytes = record.choice.bytes,
                     .thread = thread});
}

}  // namespace lanewise::runtime
