#include "runtime/interrupt.h"

#include <csignal>

namespace lanewise::runtime {
namespace {

StopFlag interrupted = 0;
struct sigaction previous;

void on_interrupt(int number, siginfo_t* information, void* context) {
  // The earlier handler goes first, so that whoever sees the flag also sees that handler's work.
  if ((previous.sa_flags & SA_SIGINFO) != 0) {
    previous.sa_sigaction(number, information, context);
  } else {
    previous.sa_handler(number);
  }
  interrupted = 1;
}

}  // namespace

InterruptScope::InterruptScope() {
  interrupted = 0;
  struct sigaction found{};
  sigaction(SIGINT, nullptr, &found);
  if (found.sa_handler == SIG_IGN || found.sa_handler == SIG_DFL) return;
  if (found.sa_sigaction == on_interrupt) return;
  previous = found;
  found.sa_sigaction = on_interrupt;
  found.sa_flags |= SA_SIGINFO;
  installed_ = sigaction(SIGINT, &found, nullptr) == 0;
}

InterruptScope::~InterruptScope() {
  if (!installed_) return;
  // The earlier handler may have put another in its place, as LLVM's does when it has run.
  struct sigaction found{};
  sigaction(SIGINT, nullptr, &found);
  if (found.sa_sigaction == on_interrupt) sigaction(SIGINT, &previous, nullptr);
}

const void* InterruptScope::handler_of(int number) {
  struct sigaction found{};
  sigaction(number, nullptr, &found);
  if (found.sa_sigaction == on_interrupt) found = previous;
  if (found.sa_handler == SIG_IGN || found.sa_handler == SIG_DFL) return nullptr;
  return reinterpret_cast<const void*>(found.sa_handler);
}

StopFlag& InterruptScope::stop() {
  return interrupted;
}

}  // namespace lanewise::runtime
