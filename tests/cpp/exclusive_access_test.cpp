#include "devices/cpu/exclusive_access.h"

#ifdef __linux__
#include <gtest/gtest.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <functional>
#include <thread>

#include "rt/pool.h"

namespace lanewise::devices::cpu::exclusive_access_test {
namespace {

/// A thread takes a moment to fall asleep.
bool come_to_sleep(int most_sleepers = 100) {
  for (int attempt = 0; attempt < 200; ++attempt) {
    if (other_threads_sleep(most_sleepers)) return true;
    usleep(1000);
  }
  return false;
}

class ExclusiveAccess : public testing::Test {
 protected:
  void SetUp() override {
    if (access("/proc/self/syscall", R_OK) != 0) GTEST_SKIP() << "the system does not tell";
  }

  /// Asks while another thread repeats `wait`.
  static bool is_granted_beside(const std::function<void(sem_t*)>& wait, bool is_shared = false,
                                int most_sleepers = 100) {
    sem_t bell;
    sem_init(&bell, is_shared ? 1 : 0, 0);
    std::atomic<bool> is_over = false;
    std::thread other([&] {
      while (!is_over) wait(&bell);
    });
    const bool is_granted = come_to_sleep(most_sleepers);
    is_over = true;
    sem_post(&bell);
    other.join();
    sem_destroy(&bell);
    return is_granted;
  }
};

TEST_F(ExclusiveAccess, IsGrantedBesideThePoolAndThreadsThatOnlyTheProcessCanWake) {
  rt_run_on_pool(3, [](void*, std::int64_t) {}, nullptr);
  EXPECT_TRUE(is_granted_beside(sem_wait));
}

TEST_F(ExclusiveAccess, IsRefusedBesideAThreadThatMayRunUnbidden) {
  EXPECT_FALSE(is_granted_beside([](sem_t*) {}));
  EXPECT_FALSE(is_granted_beside([](sem_t*) { usleep(50'000); }));
  EXPECT_FALSE(is_granted_beside([](sem_t* bell) {
    const timespec limit{time(nullptr) + 100, 0};
    sem_timedwait(bell, &limit);
  }));
  EXPECT_FALSE(is_granted_beside(sem_wait, true));
}

TEST_F(ExclusiveAccess, IsRefusedWhileASignalCouldRunAHandler) {
  const auto before = std::signal(SIGUSR1, [](int) {});
  EXPECT_FALSE(is_granted_beside(sem_wait));
  ASSERT_NE(std::signal(SIGUSR1, before), SIG_ERR);
  EXPECT_TRUE(is_granted_beside(sem_wait));
}

TEST_F(ExclusiveAccess, IsRefusedIfThereAreTooManyThreadsToAsk) {
  EXPECT_FALSE(is_granted_beside(sem_wait, false, 0));
}

TEST_F(ExclusiveAccess, IsRefusedToAnyThreadButTheFirst) {
  std::thread([] { EXPECT_FALSE(come_to_sleep()); }).join();
}

TEST_F(ExclusiveAccess, IsRefusedWhileThePoolWorks) {
  rt_run_on_pool(2, [](void*, std::int64_t) { EXPECT_FALSE(other_threads_sleep(100)); }, nullptr);
}

TEST_F(ExclusiveAccess, TellsSharedMemoryFromPrivate) {
  for (const int sharing : {MAP_SHARED, MAP_PRIVATE}) {
    void* page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    *static_cast<char*>(page) = 1;
    EXPECT_EQ(may_be_shared(page), sharing == MAP_SHARED);
    munmap(page, 1);
  }
}

}  // namespace
}  // namespace lanewise::devices::cpu::exclusive_access_test
#endif
