// Recording, replaying and changing graphs of launches, and running them for an embedder.
#include "runtime/recorded_graph.h"

#include <gtest/gtest.h>

#include "autograd/kernel_launch.h"
#include "calls/host_access.h"
#include "runtime/recording.h"
#include "runtime/replacement.h"
#include "runtime/running.h"
#include "sim_launches.h"
#include "test_array.h"

namespace lanewise::runtime::fixtures::recorded_graph_test {
namespace {

class Replay : public ::testing::Test {
 protected:
  void add(Command command) { graph->append(std::make_shared<Command>(std::move(command))); }
  void run(std::int64_t repeats = 1) { run_now(autograd::prepare(*graph, repeats, false)); }
  void replace(const Tensor& before, const Tensor& after) {
    std::vector<Replacement> all{{before.view(), after.view(), &after.device(), after.owner()}};
    replace_tensors(*graph, all, {});
  }

  std::shared_ptr<RecordedGraph> graph = std::make_shared<RecordedGraph>();
  Tensor a = tensor_of({1});
  Tensor b = tensor_of({0});
};

TEST_F(Replay, RunsItsLaunchesInOrderAsOftenAsAsked) {
  add(increment(a, b));
  add(increment(b, a));
  run(3);
  run();
  EXPECT_EQ(floats_of(a), Floats{9});
  EXPECT_EQ(floats_of(b), Floats{8});
}

TEST_F(Replay, AQueuedBatchOutlivesItsGraphAndItsTensors) {
  add(increment(tensor_of({4}), b));
  const auto batch = autograd::prepare(*graph, 1, true);
  graph->clear();
  submit(simulator().queue(), batch);
  synchronize(simulator().queue());
  EXPECT_EQ(floats_of(b), Floats{5});
}

TEST_F(Replay, BindsAKernelAgainWhenItsGuardFails) {
  const auto guard = std::make_shared<Switch>();
  Command command = increment(a, b);
  command.guard = guard;
  command.origin = std::make_shared<Increment>(tensor_of({10}), b);
  add(command);
  run();
  EXPECT_EQ(floats_of(b), Floats{2});
  guard->is_on = false;
  run();
  EXPECT_EQ(floats_of(b), Floats{11});
}

TEST_F(Replay, RefusesAnOperationWhoseGuardFailsOrWhoseTensorHasMoved) {
  const auto guard = std::make_shared<Switch>();
  const auto foreign = std::make_shared<FakeForeign>(b, true);
  Command command = increment(a, b);
  command.guard = guard;
  command.foreign_tensors = {foreign};
  add(command);
  guard->is_on = false;
  EXPECT_THROW(run(), Error);
  guard->is_on = foreign->has_moved = true;
  EXPECT_THROW(run(), Error);
  EXPECT_EQ(floats_of(b), Floats{0});
}

TEST_F(Replay, PinsAForeignTensorOnceAndTellsItOfAWrite) {
  const auto read = std::make_shared<FakeForeign>(b, false);
  const auto written = std::make_shared<FakeForeign>(b, true);
  for (const auto& foreign : {read, written, read}) {
    Command command = foreign == read ? increment(b, a) : increment(a, b);
    command.foreign_tensors = {foreign};
    add(command);
  }
  auto batch = autograd::prepare(*graph, 1, true);
  EXPECT_EQ(written->writes, 1);
  EXPECT_EQ(written->token.use_count() + read->token.use_count(), 3);
  batch.reset();
  EXPECT_EQ(written->token.use_count(), 1);
}

TEST_F(Replay, ARevisionThatThrowsChangesNothing) {
  add(increment(a, b));
  add(increment(b, b));
  const auto revision = [&](const Command&, std::size_t position) {
    if (position == 1) throw Error(ErrorKind::Launch, "refused");
    return std::optional(increment(tensor_of({7}), b));
  };
  EXPECT_THROW(graph->revise(revision), Error);
  run();
  EXPECT_EQ(floats_of(b), Floats{3});
}

TEST_F(Replay, ARevisionMayClearItsGraph) {
  add(increment(tensor_of({7}), b));
  graph->revise([&](const Command& command, std::size_t) {
    graph->clear();
    return std::optional(command);
  });
  EXPECT_TRUE(graph->commands().empty());
}

TEST_F(Replay, ReplacesAViewWithinATensorAndKeepsTheNewOneAlive) {
  const Tensor whole = tensor_of({1, 2, 3});
  add(increment(whole.slice(0, 2, 1, 1), b));
  replace(whole, tensor_of({4, 5, 6}));
  run();
  EXPECT_EQ(floats_of(b), Floats{7});
}

TEST_F(Replay, RefusesAReplacementThatIsUnusedOrUnlikeOrOverlaps) {
  add(increment(a, b));
  EXPECT_THROW(replace(tensor_of({1}), a), Error);
  EXPECT_THROW(replace(a, tensor_of({1, 2})), Error);
  EXPECT_THROW(replace(a, b), Error);
  run();
  EXPECT_EQ(floats_of(b), Floats{2});
}

TEST_F(Replay, TheHostMayNotGoAheadOfARecordedLaunch) {
  begin_recording(graph);
  record(increment(a, b));
  EXPECT_NO_THROW(calls::await_elements(TestArray(a)));
  EXPECT_THROW(calls::await_elements(TestArray(b)), Error);
  EXPECT_THROW(check_host_access(a.view(), {.written = true}), Error);
  EXPECT_THROW(end_recording(RecordedGraph()), Error);
  EXPECT_EQ(end_recording(*graph)->commands.size(), 1);
  EXPECT_NO_THROW(calls::await_elements(TestArray(b)));
}

TEST_F(Replay, FindsWhatTheHostFilledAndALaunchOverwrites) {
  begin_recording(graph);
  const Tensor filled = calls::copy_to(simulator(), TestArray(a));
  record(increment(a, filled));
  const std::unique_ptr<Recording> ended = end_recording(*graph);
  EXPECT_EQ(ended->find_overwritten().size(), 1);
  ended->commands.front() = std::make_shared<Command>(increment(filled, filled));
  EXPECT_THROW(ended->find_overwritten(), Error);
}

TEST_F(Replay, ALongLaunchRunsWithoutTheEmbeddersLock) {
  static int unlocked = 0;
  static int relocked = 0;
  const Embedder before = embedder;
  embedder.unlock = []() -> void* { return &++unlocked; };
  embedder.relock = [](void* state) { relocked = *static_cast<int*>(state); };
  BoundLaunch launch = increment(a, a).launch;
  for (const Length length : {Length::Brief, Length::Bounded, Length::Long}) {
    launch.choice.length = length;
    run_now(launch.executable, launch.choice, launch.words);
  }
  EXPECT_EQ(relocked, 2);
  embedder.meaning_of_ctrl_c = [] { return CtrlC::Asks; };
  run_now(launch.executable, launch.choice, launch.words);
  embedder = before;
  EXPECT_EQ(floats_of(a), Floats{5});
}

}  // namespace
}  // namespace lanewise::runtime::fixtures::recorded_graph_test
