#include "devices/emulated/device.h"

#include <map>
#include <mutex>
#include <utility>

#include "devices/emulated/guest.h"
#include "devices/emulated/mirror.h"
#include "runtime/cpu_executable.h"
#include "runtime/dispatch.h"
#include "runtime/threads.h"

namespace lanewise::devices::emulated {
namespace {

compile::CodeLoader code_loader = nullptr;

/// A forked child abandons these, and starts its own.
struct Runners {
  /// Launches take turns, since each works on a copy and would miss another's atomics. One that
  /// is made from within a `print` goes ahead, on a runner of its own.
  std::recursive_mutex turn;
  std::multimap<const Device*, std::unique_ptr<Runner>> idle;
};

/// It has the CPU's variants, and differs in where they run.
class Executable final : public runtime::CpuExecutable {
 public:
  Executable(Device& device, std::shared_ptr<const ir::Function> function,
             const ir::Specialization& specialization,
             std::shared_ptr<compile::CpuVariants> variants)
      : CpuExecutable(std::move(function), specialization, std::move(variants)), device_(device) {}

  runtime::Choice choose(runtime::Words words) override {
    if (runtime::is_empty_grid(words)) return {.length = runtime::Length::Brief};
    const auto [variant, operations, flops, bytes] = variants_->choose(words);
    device_.guest();
    return {runtime::Length::Long, variant, operations, flops, bytes};
  }

  void run(const runtime::Choice& choice, runtime::Words words, runtime::StopFlag& stop) override;

 private:
  Device& device_;
};

void Executable::run(const runtime::Choice& choice, runtime::Words words, runtime::StopFlag& stop) {
  const compile::MachineCode& code = static_cast<compile::LoadedCpuVariant*>(choice.variant)->code;
  const compile::PreparedCpuKernel& prepared = variants_->prepared();
  // Only the words and the function are read.
  const runtime::BoundLaunch launch{.executable = {std::shared_ptr<void>(), this},
                                    .words = {words.begin(), words.end()}};
  Runners& runners = runtime::PerProcess<Runners>::get();
  std::unique_lock turn(runners.turn, std::defer_lock);
  while (!turn.try_lock()) {
    if (stop != 0) throw runtime::interruption();
    std::this_thread::sleep_for(runtime::kSpinTime);
  }
  auto idle = runners.idle.extract(&device_);
  // Whatever is thrown while the runner is at work ends it.
  std::unique_ptr<Runner> runner =
      idle ? std::move(idle.mapped())
           : std::make_unique<Runner>(device_.processor(), device_.guest());

  std::vector<std::int64_t> guest_words = launch.words;
  const Mirror mirror(*runner, runtime::operands_of(launch, specialization_), guest_words,
                      device_.statistics());
  RtTask task{};
  std::ranges::copy(prepared.whole_box(words), task.end);
  const RtStatus status = runner->run(
      code.image, guest_words, code.plan.scratch_bytes, task,
      [&](const RtTask& reported) { runtime::print_line(prepared.format_print(reported)); }, stop);
  mirror.copy_back();
  runner->release();
  runners.idle.emplace(&device_, std::move(runner));

  if (status == kRtFailed) throw prepared.describe_failure(task);
  if (status == kRtInterrupted) throw runtime::interruption();
}

}  // namespace

const std::string& Device::guest() {
  std::unique_lock lock(mutex_);
  if (guest_) return *guest_;
  lock.unlock();
  const Target& target = processor_.target;
  const compile::MachineCode code =
      code_loader("guest", target, [&] { return compile::Variant{.llvm = guest_program(target)}; });
  lock.lock();
  if (!guest_) guest_ = code.image;
  return *guest_;
}

std::shared_ptr<runtime::Executable> Device::compile(std::shared_ptr<const ir::Function> function,
                                                     const ir::Specialization& specialization) {
  ensure(code_loader != nullptr, "the emulated devices have no code loader");
  const Target& target = processor_.target;
  auto variants =
      std::make_shared<compile::CpuVariants>(compile::code_key(*function, specialization, target),
                                             *function, specialization, target, code_loader);
  return std::make_shared<Executable>(*this, std::move(function), specialization,
                                      std::move(variants));
}

Device* open(std::string_view name) {
  const std::optional<Processor> processor = find_processor(name);
  if (!processor) return nullptr;
  static std::mutex mutex;
  auto& devices = runtime::immortal<std::map<std::string, Device>>();
  const std::lock_guard lock(mutex);
  if (!devices.contains(processor->name)) find_emulator(*processor);
  return &devices.try_emplace(processor->name, *processor).first->second;
}

void set_loader(compile::CodeLoader loader) {
  code_loader = loader;
}

}  // namespace lanewise::devices::emulated
