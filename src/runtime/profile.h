// A record of the launches that finish, on any thread, while it is switched on.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "runtime/dispatch.h"
#include "support/scopes.h"

namespace lanewise::runtime {

/// Any number may be on at once. While none is, launches do not read the clock for them.
class Profile : Immovable {
 public:
  /// Launches beyond these still count in the totals.
  static constexpr std::size_t kMostEvents = 1'000'000;

  /// Of all launches of kernels with one name.
  struct Totals {
    std::string name;
    std::int64_t calls = 0;
    double seconds = 0;
    double shortest = std::numeric_limits<double>::infinity();
    double longest = 0;
    double bytes = 0;
    double flops = 0;

    auto fields() { return std::tie(name, calls, seconds, shortest, longest, bytes, flops); }
  };

  struct Event {
    std::size_t kernel;  ///< A position among the totals.
    std::array<std::int64_t, 3> grid;
    double start;  ///< In seconds since the profile was made.
    double seconds;
    double bytes;
    std::int64_t thread;  ///< The system's number for it.

    auto fields() { return std::tie(kernel, grid, start, seconds, bytes, thread); }
  };

  /// Leaves this thread's launches out of every profile.
  static inline constinit thread_local bool is_paused = false;

  ~Profile() { stop(); }

  /// Gives false if it was on already.
  bool start();
  void stop();

  std::vector<Totals> totals() const;
  std::vector<Event> events() const;

 private:
  static void observe(const DispatchRecord& record);
  void add(const DispatchRecord& record, std::int64_t thread);

  std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
  std::unordered_map<std::string, std::size_t> positions_;
  std::vector<Totals> totals_;
  std::vector<Event> events_;
};

}  // namespace lanewise::runtime
