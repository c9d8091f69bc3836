// The thread pool and the host's queue. This file is also built under ThreadSanitizer.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <functional>
#include <thread>

#include "rt/launch.h"
#include "runtime/dispatch.h"
#include "runtime/host_queue.h"

namespace lanewise::runtime::thread_pool_test {
namespace {

using namespace std::chrono_literals;

using Work = std::function<RtStatus(std::int64_t chunk)>;

struct Outcome {
  RtStatus status;
  std::int64_t failed_chunk;
};

/// Runs a grid that has one program for each chunk.
Outcome run_chunks(Work work, RtSchedule schedule, StopFlag& stop, RtTraits traits = {}) {
  const std::array<std::int64_t, 3> programs{schedule.chunks, 1, 1};
  const std::array axis_order{2, 1, 0};
  const auto run_box = [](void* host, int /*seat*/, RtTask* task) {
    task->site = task->begin[0];
    return (*static_cast<Work*>(host))(task->site);
  };
  const RtLaunch launch{{programs.data(), axis_order.data(), 1, 1},
                        traits,
                        reinterpret_cast<std::int32_t*>(&stop),
                        run_box,
                        &work};
  std::int64_t busy = 0;
  RtTask failure{.site = -1};
  const RtStatus status = rt_run_chunks(&launch, schedule, &busy, &failure);
  return {status, failure.site};
}

void wait_until(const std::function<bool()>& test) {
  while (!test()) std::this_thread::yield();
}

/// The counts are plain ints, so the sanitizer sees any gap in the pool's ordering.
void expect_each_chunk_once(std::int64_t chunks, int threads) {
  std::vector<int> visits(chunks);
  const Work work([&](std::int64_t chunk) {
    ++visits[chunk];
    return kRtFinished;
  });
  StopFlag stop = 0;
  EXPECT_EQ(run_chunks(work, {chunks, threads}, stop).status, kRtFinished);
  EXPECT_EQ(std::ranges::count(visits, 1), chunks);
}

TEST(ThreadPool, RunsEachChunkOnce) {
  for (int round = 0; round < 600; ++round) {
    expect_each_chunk_once(1 + round % 97, 1 + round % 5);
    if (round % 50 == 0) std::this_thread::sleep_for(1ms);  // The workers fall asleep.
  }
}

TEST(ThreadPool, ServesSeveralCallersAtOnce) {
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      for (int round = 0; round < 200; ++round) expect_each_chunk_once(64, 3);
    });
  }
}

TEST(ThreadPool, GivesEachThreadTheSameShareEveryTime) {
  const auto first_chunk_owners = [&] {
    std::array<std::thread::id, 3> owners;
    std::atomic<int> started = 0;
    const Work work([&](std::int64_t chunk) {
      if (chunk % 4 != 0) return kRtFinished;
      owners.at(chunk / 4) = std::this_thread::get_id();
      ++started;
      wait_until([&] { return started == 3; });
      return kRtFinished;
    });
    StopFlag stop = 0;
    run_chunks(work, {12, 3}, stop);
    return owners;
  };
  const auto owners = first_chunk_owners();
  EXPECT_EQ(owners[0], std::this_thread::get_id());
  EXPECT_NE(owners[1], owners[2]);
  for (int round = 0; round < 10; ++round) EXPECT_EQ(first_chunk_owners(), owners);
}

TEST(ThreadPool, OthersFinishTheShareOfAThreadThatIsHeldUp) {
  std::atomic<int> done = 0;
  const Work work([&](std::int64_t chunk) {
    if (chunk == 0) wait_until([&] { return done == 15; });
    ++done;
    return kRtFinished;
  });
  StopFlag stop = 0;
  EXPECT_EQ(run_chunks(work, {16, 2}, stop).status, kRtFinished);
}

TEST(ThreadPool, ReportsTheLowestFailureEvenIfItComesLast) {
  for (int round = 0; round < 50; ++round) {
    std::atomic<bool> higher_failed = false;
    const Work work([&](std::int64_t chunk) {
      if (chunk < 3) return kRtFinished;
      if (chunk == 3) wait_until([&] { return higher_failed.load(); });
      higher_failed = true;
      return kRtFailed;
    });
    StopFlag stop = 0;
    EXPECT_EQ(run_chunks(work, {16, 4}, stop).failed_chunk, 3);
  }
}

TEST(ThreadPool, AFailureEndsAnEndlessChunkAboveIt) {
  StopFlag stop = 0;
  std::atomic<bool> spinning = false;
  const Work work([&](std::int64_t chunk) {
    if (chunk == 0) {
      wait_until([&] { return spinning.load(); });
      return kRtFailed;
    }
    spinning = true;
    wait_until([&] { return stop != 0; });
    return kRtInterrupted;
  });
  EXPECT_EQ(run_chunks(work, {2, 2}, stop).failed_chunk, 0);
}

TEST(ThreadPool, AFailureEndsALowerChunkThatMayBeWaitingForIt) {
  StopFlag stop = 0;
  const Work work([&](std::int64_t chunk) {
    if (chunk == 1) return kRtFailed;
    wait_until([&] { return stop != 0; });
    return kRtInterrupted;
  });
  EXPECT_EQ(run_chunks(work, {2, 2}, stop, {.waits = true}).failed_chunk, 1);
}

TEST(ThreadPool, StartsNoChunkAfterTheStopFlagIsRaised) {
  StopFlag stop = 0;
  std::atomic<int> started = 0;
  const Work work([&](std::int64_t /*chunk*/) {
    stop = 1;
    ++started;
    return kRtFinished;
  });
  EXPECT_EQ(run_chunks(work, {1000, 3}, stop).status, kRtInterrupted);
  EXPECT_LE(started, 3);
}

TEST(ThreadPool, ANewThreadDoesNotInheritTheCallersRounding) {
  const auto add = [](void* sum) -> void* {
    const volatile float tiny = 1e-20F;
    *static_cast<float*>(sum) = 1.0F + tiny;
    return nullptr;
  };
  float sum = 0;
  pthread_t thread{};
  std::fesetround(FE_UPWARD);
  const int refusal = rt_start_thread(&thread, "test", add, &sum);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  ASSERT_EQ(refusal, 0);
  pthread_join(thread, nullptr);
  EXPECT_EQ(sum, 1.0F);
}

class Step final : public Executable {
 public:
  explicit Step(std::function<void(StopFlag&)> body)
      : Executable(nullptr), body_(std::move(body)) {}
  void run(const Choice& /*choice*/, Words /*words*/, StopFlag& stop) override { body_(stop); }

 private:
  std::function<void(StopFlag&)> body_;
};

std::shared_ptr<Batch> batch_of(std::function<void(StopFlag&)> body, std::int64_t repeats = 1) {
  const BoundLaunch launch{std::make_shared<Step>(std::move(body)), {}, {1, 1, 1}};
  return std::make_shared<Batch>(Batch{{launch}, repeats});
}

void sync(Queue& queue) {
  if (const auto event = queue.latest()) wait_until([&] { return event->wait(10ms); });
  queue.collect();
}

TEST(HostQueue, RunsBatchesInOrderAndRepeatsThem) {
  HostQueue queue;
  std::vector<int> order;
  std::vector<int> expected;
  for (int number = 0; number < 200; ++number) {
    queue.submit(batch_of([&order, number](StopFlag&) { order.push_back(number); }, number % 3));
    expected.insert(expected.end(), number % 3, number);
  }
  sync(queue);
  EXPECT_EQ(order, expected);
  EXPECT_TRUE(queue.is_settled());
}

TEST(HostQueue, TimesABatch) {
  HostQueue queue;
  const auto event = queue.submit(batch_of([](StopFlag&) { std::this_thread::sleep_for(1ms); }, 3));
  sync(queue);
  EXPECT_GE(event->seconds(), 3e-3);
}

TEST(HostQueue, DropsWhatFollowsAFailureUntilThatHasBeenCollected) {
  HostQueue queue;
  int runs = 0;
  const auto count = batch_of([&](StopFlag&) { ++runs; });
  queue.submit(batch_of([](StopFlag&) { throw std::runtime_error("failed"); }));
  queue.submit(count);
  EXPECT_THROW(sync(queue), std::runtime_error);
  EXPECT_EQ(runs, 0);
  queue.submit(count);
  sync(queue);
  EXPECT_EQ(runs, 1);
}

TEST(HostQueue, CancelStopsTheRunningBatchAndDropsTheRest) {
  HostQueue queue;
  std::atomic<bool> started = false;
  int runs = 0;
  queue.submit(batch_of([&](StopFlag& stop) {
    started = true;
    wait_until([&] { return stop != 0; });
    throw interruption();
  }));
  queue.submit(batch_of([&](StopFlag&) { ++runs; }));
  wait_until([&] { return started.load(); });
  queue.cancel();
  EXPECT_NO_THROW(sync(queue));
  EXPECT_EQ(runs, 0);
}

TEST(HostQueue, TakesWorkFromSeveralThreadsAndUsesThePool) {
  HostQueue queue;
  int runs = 0;
  const auto batch = batch_of([&](StopFlag&) {
    expect_each_chunk_once(8, 2);
    ++runs;
  });
  const auto submit_many = [&] {
    for (int round = 0; round < 100; ++round) {
      queue.submit(batch);
      if (round % 7 == 0) sync(queue);
    }
    sync(queue);
  };
  std::thread other(submit_many);
  submit_many();
  other.join();
  EXPECT_EQ(runs, 200);
}

}  // namespace
}  // namespace lanewise::runtime::thread_pool_test
