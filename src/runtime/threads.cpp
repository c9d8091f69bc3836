#include "runtime/threads.h"

#include <csignal>
#include <utility>

#include "runtime/float_mode.h"

namespace lanewise::runtime {
namespace {

/// A new thread inherits its maker's mask, so no signal can reach it even for an instant.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    // Faults must still reach a crash reporter, and profilers sample with SIGPROF.
    for (const int kept : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, kept);
    pthread_sigmask(SIG_BLOCK, &blocked, &saved_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

 private:
  sigset_t saved_{};
};

}  // namespace

std::thread start_thread([[maybe_unused]] const char* name, std::function<void()> body) {
  const BlockedSignals blocked;
  std::thread thread([body = std::move(body)] {
    const DefaultFloatMode mode;
    body();
  });
#ifdef __linux__
  pthread_setname_np(thread.native_handle(), name);
#endif
  return thread;
}

}  // namespace lanewise::runtime
