#include "devices/cpu/exclusive_access.h"

#ifdef __linux__
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rt/cores.h"
#include "rt/pool.h"
#include "runtime/interrupt.h"

namespace lanewise::devices::cpu {
namespace {

/// Gives whether anything was read.
bool read_at(int folder, const char* path, off_t offset, std::span<char> bytes) {
  const int file = openat(folder, path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool is_read = pread(file, bytes.data(), bytes.size(), offset) > 0;
  close(file);
  return is_read;
}

/// A folder has two links, and one for each folder in it. Negative if it cannot be read.
int count_threads(DIR* folder) {
  struct stat status{};
  return fstat(dirfd(folder), &status) == 0 ? static_cast<int>(status.st_nlink) - 2 : -1;
}

std::vector<pid_t> list_threads(DIR* folder) {
  std::vector<pid_t> threads;
  while (const dirent* entry = readdir(folder)) {
    const auto thread = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
    if (thread > 0) threads.push_back(thread);
  }
  return threads;
}

/// What `pthread_getcpuclockid` gives for the thread with that number.
clockid_t clock_of(pid_t thread) {
  constexpr unsigned kTimeRunByThread = 6;
  return static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3 | kTimeRunByThread);
}

/// Negative if the thread has ended.
std::int64_t nanoseconds_run(pid_t thread) {
  timespec time{};
  if (clock_gettime(clock_of(thread), &time) != 0) return -1;
  return std::int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

/// The clocks of the pool's workers. False if the pool is at work.
bool find_idle_workers(std::vector<clockid_t>& clocks) {
  std::array<pthread_t, kRtMostThreads> workers;
  const int count = rt_list_idle_workers(workers.data());
  clocks.assign(std::max(count, 0), 0);
  for (int at = 0; at < count; ++at) pthread_getcpuclockid(workers.at(at), &clocks[at]);
  return count >= 0;
}

/// Whether it waits, without a time limit, on a futex that no other process can reach. The file
/// has the number and the arguments of the system call in which the thread is blocked, or a word.
bool sleeps_until_woken(DIR* folder, pid_t thread) {
  std::array<char, 256> text{};
  const std::string path = std::to_string(thread) + "/syscall";
  if (!read_at(dirfd(folder), path.c_str(), 0, std::span(text).first(text.size() - 1)))
    return false;
  std::array<std::uint64_t, 5> numbers{};
  char* rest = text.data();
  for (std::uint64_t& number : numbers) number = std::strtoull(rest, &rest, 0);
  const auto [call, address, operation, expected, time_limit] = numbers;
  const int kind = static_cast<int>(operation) & ~FUTEX_CLOCK_REALTIME;
  return call == SYS_futex && time_limit == 0 &&
         (kind == FUTEX_WAIT_PRIVATE || kind == FUTEX_WAIT_BITSET_PRIVATE);
}

const void* library_of(const void* code) {
  Dl_info found{};
  return code != nullptr && dladdr(code, &found) != 0 ? found.dli_fbase : nullptr;
}

/// Whether a signal could run code that wakes a thread. Python's own handler only leaves a note,
/// for the first thread to act on once its launch is over.
bool has_foreign_signal_handler() {
  static const void* const python = library_of(dlsym(RTLD_DEFAULT, "PyErr_CheckSignals"));
  static const void* harmless = nullptr;
  constexpr std::array kFaults{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
  for (int number = 1; number < NSIG; ++number) {
    if (std::ranges::count(kFaults, number) != 0) continue;
    const void* handler = runtime::InterruptScope::handler_of(number);
    if (handler == nullptr || handler == harmless) continue;
    if (python == nullptr || library_of(handler) != python) return true;
    harmless = handler;
  }
  return false;
}

}  // namespace

bool other_threads_sleep(int most_sleepers) {
  // A signal wakes the first thread to run Python's handlers, so it never counts as asleep.
  const pid_t self = getpid();
  std::vector<clockid_t> workers;
  if (most_sleepers < 0 || syscall(SYS_gettid) != self || !find_idle_workers(workers)) return false;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc/self/task"), closedir);
  if (!folder) return false;
  const int count = count_threads(folder.get());
  if (count - 1 - std::ssize(workers) > most_sleepers) return false;
  std::vector<pid_t> others = list_threads(folder.get());
  // Numbers from another namespace's /proc would name the wrong threads.
  if (std::ssize(others) != count || std::erase(others, self) != 1) return false;
  std::erase_if(others, [&](pid_t each) { return std::ranges::count(workers, clock_of(each)); });

  // Threads are looked at in turn. If none has run meanwhile, none has woken or started another.
  const auto read_clocks = [&] {
    std::vector<std::int64_t> times(others.size());
    std::ranges::transform(others, times.begin(), nanoseconds_run);
    return times;
  };
  const auto sleeps = [&](pid_t thread) { return sleeps_until_woken(folder.get(), thread); };
  const std::vector<std::int64_t> before = read_clocks();
  return std::ranges::count(before, -1) == 0 && find_idle_workers(workers) &&
         std::ranges::all_of(others, sleeps) && count_threads(folder.get()) == count &&
         read_clocks() == before && !has_foreign_signal_handler();
}

bool may_be_shared(const void* address) {
  // Linux describes each page that is present in a word, which has bits for that and for a page of
  // a file or of shared memory.
  constexpr int kPresentBit = 63;
  constexpr int kSharedBit = 61;
  [[maybe_unused]] const char present = *static_cast<const volatile char*>(address);
  const auto page =
      std::bit_cast<std::uintptr_t>(address) / static_cast<std::uintptr_t>(getpagesize());
  std::array<char, sizeof(std::uint64_t)> bytes{};
  if (!read_at(AT_FDCWD, "/proc/self/pagemap", static_cast<off_t>(page * bytes.size()), bytes))
    return true;
  const auto word = std::bit_cast<std::uint64_t>(bytes);
  return (word >> kPresentBit & 1) == 0 || (word >> kSharedBit & 1) != 0;
}

}  // namespace lanewise::devices::cpu

#else

namespace lanewise::devices::cpu {

bool other_threads_sleep(int) {
  return false;
}

bool may_be_shared(const void*) {
  return true;
}

}  // namespace lanewise::devices::cpu

#endif
