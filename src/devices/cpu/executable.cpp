#include "devices/cpu/executable.h"

#include <atomic>
#include <exception>

#include "devices/cpu/accumulation.h"
#include "devices/cpu/scratch.h"
#include "rt/launch.h"
#include "runtime/dispatch.h"
#include "runtime/thread_count.h"

namespace lanewise::devices::cpu {
namespace {

/// On one thread.
constexpr double kMostBoundedSeconds = 20e-3;
/// Even at a cache miss each, this many are over in a fraction of a second.
constexpr double kMostBoundedOperations = 5e6;

/// One launch, as any number of threads run it. Nothing may be thrown through C or compiled code,
/// so an exception stops the launch, and waits until that has returned.
struct Run {
  static RtStatus run_box(void* host, int seat, RtTask* task) {
    Run& self = *static_cast<Run*>(host);
    task->stop = self.stop;
    task->report = report;
    task->context = host;
    try {
      const Scratch scratch(self.code.plan.scratch_bytes);
      const std::int64_t* words = self.sums ? self.sums->prepare(seat, *task) : self.words;
      return self.code.entry(words, task, scratch.address());
    } catch (const std::exception&) {
      self.keep_exception();
      return kRtInterrupted;
    }
  }

  static void report(RtTask* task) {
    Run& self = *static_cast<Run*>(task->context);
    if (self.has_exception) return;
    try {
      runtime::print_line(self.prepared.format_print(*task));
    } catch (const std::exception&) {
      self.keep_exception();
    }
  }

  void keep_exception() {
    if (!has_exception.exchange(true)) exception = std::current_exception();
    RT_STORE(*stop, 1);
  }

  const compile::PreparedCpuKernel& prepared;
  const compile::MachineCode& code;
  const std::int64_t* words;
  std::int32_t* stop;
  std::atomic<bool> has_exception = false;
  std::exception_ptr exception;
  std::optional<Accumulation> sums;
};

}  // namespace

runtime::Choice Executable::choose(runtime::Words words) {
  using enum runtime::Length;
  if (runtime::is_empty_grid(words)) return {.length = Brief};
  const auto [variant, operations, flops, bytes] = variants_->choose(words);
  const RtTraits& traits = variants_->traits();
  const double seconds = rt_expected_seconds(operations, &variant->rate);
  const bool is_long = traits.unbounded || traits.prints || operations > kMostBoundedOperations ||
                       seconds > kMostBoundedSeconds;
  const runtime::Length length = is_long ? Long : rt_is_brief(seconds) ? Brief : Bounded;
  return {length, variant, operations, flops, bytes};
}

void Executable::run(const runtime::Choice& choice, runtime::Words words, runtime::StopFlag& stop) {
  auto& variant = *static_cast<compile::LoadedCpuVariant*>(choice.variant);
  const compile::Plan& plan = variant.code.plan;
  Run run{variants_->prepared(), variant.code, words.data(),
          reinterpret_cast<std::int32_t*>(&stop)};
  const std::array box = run.prepared.whole_box(words);
  RtLaunch launch{.grid = {box.data(), axis_order_.data(), plan.granule, plan.width,
                           variants_->prepared().runs_by_columns()},
                  .traits = variants_->traits(),
                  .stop = run.stop,
                  .run_box = Run::run_box,
                  .host = &run};
  const bool is_alone =
      launch.traits.prints || rt_is_brief(rt_expected_seconds(choice.operations, &variant.rate));
  int threads = is_alone ? 1 : runtime::thread_count();
  if (!run.prepared.updates().accumulators.empty()) {
    run.sums.emplace(run.prepared, words, launch.traits, choice.operations, threads);
    threads = run.sums->threads();
  }
  RtTask failure;
  RtStatus status = kRtFinished;
  if (run.sums && run.sums->has_owners()) {
    const std::array<std::int64_t, 3> owners{threads, 1, 1};
    constexpr std::array kAxes{2, 1, 0};
    launch.grid = {owners.data(), kAxes.data(), 1, 1};
    std::int64_t busy = 0;
    status = rt_run_chunks(&launch, {threads, threads}, &busy, &failure);
  } else {
    status = rt_launch(&launch, threads, choice.operations, &variant.rate, &failure);
  }
  if (run.sums) run.sums->finish();
  if (run.exception) std::rethrow_exception(run.exception);
  if (status == kRtInterrupted) throw runtime::interruption();
  if (status == kRtFinished) return;
  // The shared code may have been made for an equal kernel elsewhere. Only this definition's own
  // sites have its lines, and failures are rare enough to work them out each time.
  throw compile::PreparedCpuKernel(*function_, specialization_, target()).describe_failure(failure);
}

}  // namespace lanewise::devices::cpu
