#include "devices/gpu/fork.h"

#include <pthread.h>

#include <atomic>

#include "support/error.h"

namespace lanewise::devices::gpu {
namespace {

std::atomic<bool> is_watching = false;
std::atomic<bool> has_forked = false;

}  // namespace

void watch_for_fork() {
  if (!is_watching.exchange(true)) pthread_atfork(nullptr, nullptr, [] { has_forked = true; });
}

bool is_forked() {
  return has_forked.load(std::memory_order_relaxed);
}

void refuse_if_forked() {
  if (!is_forked()) return;
  throw Error(ErrorKind::Device,
              "a GPU driver had started before this process was forked, and cannot be used in it",
              {}, "Start processes with multiprocessing's \"spawn\" or \"forkserver\" method.");
}

}  // namespace lanewise::devices::gpu
