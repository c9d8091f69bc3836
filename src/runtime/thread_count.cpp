#include "runtime/thread_count.h"

#include <atomic>
#include <cstdlib>

#include "runtime/threads.h"
#include "support/error.h"
#include "support/text.h"

namespace lanewise::runtime {
namespace {

std::atomic<int> chosen_thread_count = 0;

struct DefaultThreadCount {
  DefaultThreadCount() {
    if (count != 0) return;
    const char* text = std::getenv("LANEWISE_NUM_THREADS");
    throw Error(ErrorKind::Device,
                concat("LANEWISE_NUM_THREADS is '", text != nullptr ? text : "", "'"), {},
                concat("Set it to a whole number from 1 to ", kMaxThreads, ", or unset it."));
  }

  int count = rt_default_thread_count();
};

}  // namespace

int thread_count() {
  if (const int chosen = chosen_thread_count; chosen != 0) return chosen;
  return PerProcess<DefaultThreadCount>::get().count;
}

void set_thread_count(int count) {
  ensure(count >= 1 && count <= kMaxThreads, "a thread count is out of range");
  chosen_thread_count = count;
}

}  // namespace lanewise::runtime
