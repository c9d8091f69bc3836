// The choice of a config, its trials, and the cache that bounds it.
#include "runtime/tuning.h"

#include <gtest/gtest.h>

#include "sim_launches.h"

namespace lanewise::runtime::fixtures::tuning_test {
namespace {

TEST(Tuner, AsksOnceForEachKeyWhileItsGuardHolds) {
  Tuner tuner;
  auto guard = std::make_shared<Switch>();
  int asked = 0;
  const auto choose = [&](const Floats& values) {
    TuningKey key(simulator());
    key.add_shape(tensor_of(values).view());
    const auto ask = [&] {
      return std::make_shared<Winner>(Winner{.config = asked++, .guard = guard});
    };
    return tuner.choose(key, [](const Winner&) { return true; }, ask);
  };
  EXPECT_EQ((std::array{choose({1}), choose({1, 2}), choose({3})}), (std::array{0, 1, 0}));
  std::exchange(guard, std::make_shared<Switch>())->is_on = false;
  EXPECT_EQ((std::array{choose({1}), choose({1})}), (std::array{2, 2}));
  guard = nullptr;
  EXPECT_EQ((std::array{choose({1, 2}), choose({1, 2})}), (std::array{3, 4}));
  EXPECT_EQ(tuner.latest, 4);
}

TEST(Trial, LeavesTheUsersTensorsAsTheyWere) {
  const Tensor counter = tensor_of({1});
  const Trial trial(increment(counter, counter));
  const std::int64_t launches = simulator().statistics().launches;
  trial.run();
  trial.run();
  EXPECT_EQ(simulator().statistics().launches - launches, 2);
  EXPECT_EQ(floats_of(counter), Floats{1});
}

TEST(BoundedCache, DropsWhatHasGoneUnusedForLongest) {
  BoundedCache<Cached, 2> cache;
  const auto first = std::make_shared<Cached>(Cached{7});
  cache.insert(first);
  cache.insert(std::make_shared<Cached>(Cached{8}));
  cache.touch(*first);
  cache.insert(std::make_shared<Cached>(Cached{7}));
  EXPECT_EQ(cache.candidate(8, 0), nullptr);
  EXPECT_EQ(cache.candidate(7, 0), first);
  EXPECT_NE(cache.candidate(7, 1), nullptr);
}

TEST(BoundedCache, AnEntryMayChangeTheCacheAsItDies) {
  BoundedCache<Cached, 1> cache;
  Cached entry{1};
  cache.insert({&entry, [&](Cached*) { cache.clear(); }});
  cache.insert(std::make_shared<Cached>(Cached{2}));
  EXPECT_EQ(cache.candidate(2, 0), nullptr);
}

}  // namespace
}  // namespace lanewise::runtime::fixtures::tuning_test
