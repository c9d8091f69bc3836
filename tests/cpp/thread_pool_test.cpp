// The thread pool and the host's queue. This file is also built under ThreadSanitizer.
#include "runtime/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cfenv>
#include <functional>
#include <thread>

#include "runtime/dispatch.h"
#include "runtime/host_queue.h"

namespace lanewise::runtime {
namespace {

using namespace std::chrono_literals;

class Work final : public ChunkedWork {
 public:
  explicit Work(std::function<bool(std::int64_t)> body) : body_(std::move(body)) {}
  bool run(std::int64_t chunk) override { return body_(chunk); }

 private:
  std::function<bool(std::int64_t)> body_;
};

void wait_until(const std::function<bool()>& test) {
  while (!test()) std::this_thread::yield();
}

/// The counts are plain ints, so the sanitizer sees any gap in the pool's ordering.
void expect_each_chunk_once(ThreadPool& pool, std::int64_t chunks, int threads) {
  std::vector<int> visits(chunks);
  Work work([&](std::int64_t chunk) { return ++visits[chunk] > 0; });
  StopFlag stop = 0;
  EXPECT_TRUE(pool.run(work, {chunks, threads}, stop).finished);
  EXPECT_EQ(std::ranges::count(visits, 1), chunks);
}

std::string failure_of(ThreadPool& pool, Work& work, const Schedule& schedule, StopFlag& stop) {
  try {
    pool.run(work, schedule, stop);
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "none";
}

TEST(ThreadPool, RunsEachChunkOnce) {
  ThreadPool pool;
  for (int round = 0; round < 600; ++round) {
    expect_each_chunk_once(pool, 1 + round % 97, 1 + round % 5);
    if (round % 50 == 0) std::this_thread::sleep_for(1ms);  // The workers fall asleep.
  }
}

TEST(ThreadPool, ServesSeveralCallersAtOnce) {
  ThreadPool pool;
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      for (int round = 0; round < 200; ++round) expect_each_chunk_once(pool, 64, 3);
    });
  }
}

TEST(ThreadPool, GivesEachThreadTheSameShareEveryTime) {
  ThreadPool pool;
  const auto first_chunk_owners = [&] {
    std::array<std::thread::id, 3> owners;
    std::atomic<int> started = 0;
    Work work([&](std::int64_t chunk) {
      if (chunk % 4 != 0) return true;
      owners.at(chunk / 4) = std::this_thread::get_id();
      ++started;
      wait_until([&] { return started == 3; });
      return true;
    });
    StopFlag stop = 0;
    pool.run(work, {12, 3}, stop);
    return owners;
  };
  const auto owners = first_chunk_owners();
  EXPECT_EQ(owners[0], std::this_thread::get_id());
  EXPECT_NE(owners[1], owners[2]);
  for (int round = 0; round < 10; ++round) EXPECT_EQ(first_chunk_owners(), owners);
}

TEST(ThreadPool, OthersFinishTheShareOfAThreadThatIsHeldUp) {
  ThreadPool pool;
  std::atomic<int> done = 0;
  Work work([&](std::int64_t chunk) {
    if (chunk == 0) wait_until([&] { return done == 15; });
    return ++done > 0;
  });
  StopFlag stop = 0;
  EXPECT_TRUE(pool.run(work, {16, 2}, stop).finished);
}

TEST(ThreadPool, ReportsTheLowestFailureEvenIfItComesLast) {
  ThreadPool pool;
  for (int round = 0; round < 50; ++round) {
    std::atomic<bool> higher_failed = false;
    Work work([&](std::int64_t chunk) {
      if (chunk < 3) return true;
      if (chunk == 3) wait_until([&] { return higher_failed.load(); });
      higher_failed = true;
      throw std::runtime_error(std::to_string(chunk));
    });
    StopFlag stop = 0;
    EXPECT_EQ(failure_of(pool, work, {16, 4}, stop), "3");
  }
}

TEST(ThreadPool, AFailureEndsAnEndlessChunkAboveIt) {
  ThreadPool pool;
  StopFlag stop = 0;
  std::atomic<bool> spinning = false;
  Work work([&](std::int64_t chunk) {
    if (chunk == 0) {
      wait_until([&] { return spinning.load(); });
      throw std::runtime_error("first");
    }
    spinning = true;
    wait_until([&] { return stop != 0; });
    return false;
  });
  EXPECT_EQ(failure_of(pool, work, {2, 2}, stop), "first");
}

TEST(ThreadPool, AFailureEndsALowerChunkThatMayBeWaitingForIt) {
  ThreadPool pool;
  StopFlag stop = 0;
  Work work([&](std::int64_t chunk) {
    if (chunk == 1) throw std::runtime_error("holder");
    wait_until([&] { return stop != 0; });
    return false;
  });
  EXPECT_EQ(failure_of(pool, work, {2, 2, true}, stop), "holder");
}

TEST(ThreadPool, StartsNoChunkAfterTheStopFlagIsRaised) {
  ThreadPool pool;
  StopFlag stop = 0;
  std::atomic<int> started = 0;
  Work work([&](std::int64_t /*chunk*/) {
    stop = 1;
    return ++started > 0;
  });
  EXPECT_FALSE(pool.run(work, {1000, 3}, stop).finished);
  EXPECT_LE(started, 3);
}

TEST(ThreadPool, WorkersDoNotInheritTheCallersRounding) {
  ThreadPool pool;
  std::atomic<bool> checked = false;
  float sum = 0;
  Work work([&](std::int64_t chunk) {
    if (chunk == 1) {
      const volatile float tiny = 1e-20F;
      sum = 1.0F + tiny;
      checked = true;
    }
    wait_until([&] { return checked.load(); });
    return true;
  });
  StopFlag stop = 0;
  std::fesetround(FE_UPWARD);
  pool.run(work, {2, 2}, stop);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(sum, 1.0F);
}

class Step final : public Executable {
 public:
  explicit Step(std::function<void(StopFlag&)> body) : body_(std::move(body)) {}
  const ir::Function& function() const override { throw InternalError("a step has no IR"); }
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
  ThreadPool pool;
  int runs = 0;
  const auto batch = batch_of([&](StopFlag&) {
    expect_each_chunk_once(pool, 8, 2);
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
}  // namespace lanewise::runtime
