#include "export/gpu_text.h"

#include <bit>
#include <utility>

#include "compile/gpu.h"
#include "ir/rewriter.h"
#include "passes/common/order_threads.h"
#include "runtime/float_mode.h"
#include "support/lists.h"

namespace lanewise::exporting {
namespace {

using runtime::ArrayProgram;

/// Launches are bound on it only to be read, so it has neither memory nor code.
class PaperDevice final : public runtime::HostDevice {
 public:
  explicit PaperDevice(GpuTarget target) : HostDevice(target.name), target_(std::move(target)) {}

  static schedules::Machine machine_of(const runtime::Device& device) {
    return schedules::Machine::of_gpu(static_cast<const PaperDevice&>(device).target_);
  }

  std::shared_ptr<runtime::DeviceMemory> allocate(std::size_t bytes,
                                                  runtime::Contents /*contents*/) override {
    const std::uintptr_t address = std::exchange(next_address_, next_address_ + bytes);
    return std::make_shared<runtime::DeviceMemory>(std::bit_cast<std::byte*>(address), bytes);
  }

  std::shared_ptr<runtime::Executable> compile(
      std::shared_ptr<const ir::Function> function,
      const ir::Specialization& /*specialization*/) override {
    return std::make_shared<Uncompiled>(std::move(function));
  }

 private:
  class Uncompiled final : public runtime::Executable {
   public:
    using Executable::Executable;
    void run(const runtime::Choice& /*choice*/, runtime::Words /*words*/,
             runtime::StopFlag& /*stop*/) override {
      throw InternalError("a launch that was bound only to be read is run");
    }
  };

  GpuTarget target_;
  /// No array lies here, in the host's memory or in a device's.
  std::uintptr_t next_address_ = std::uintptr_t{1} << 61;
};

GpuTarget typical_gpu(const std::string& language) {
  const std::optional<GpuLanguage> found = find_gpu_language(language);
  ensure(found.has_value(), "source was asked for in a language that does not exist");
  return GpuTarget::typical(*found);
}

std::string launch_text(const ir::Function& function, const ir::Specialization& specialization,
                        runtime::Words words, const GpuTarget& target,
                        const emit::c_family::Listing& listing) {
  const compile::PreparedGpuKernel prepared(function, specialization, target);
  const compile::Claims claims =
      runtime::is_empty_grid(words) ? compile::Claims{} : prepared.prove(words).claims;
  return prepared.lower(claims, listing).source;
}

}  // namespace

std::string gpu_text(const runtime::Command& command, const std::string& language,
                     const emit::c_family::Listing& listing, bool is_frugal) {
  GpuTarget target = typical_gpu(language);
  if (is_frugal) target.has_float64 = target.divides_exactly = false;
  return launch_text(command.launch.executable->function(), command.specialization,
                     command.launch.words, target, listing);
}

std::string portable_gpu_text(const ir::Function& kernel, const std::string& language, int threads,
                              bool implicit_barriers) {
  const ir::Specialization specialization{.threads = {threads, 1, 1}};
  const auto function = passes::order_threads_for_all_launches(
      {std::make_shared<ir::Function>(ir::clone(kernel)), implicit_barriers}, specialization);
  return compile::PreparedGpuKernel(*function, specialization, typical_gpu(language))
      .lower({})
      .source;
}

ArraySource::ArraySource(graph::Graph graph, const ArrayProgram::Operands& operands)
    : graph_(std::move(graph)), symbols_(operands.symbols) {
  for (runtime::Argument argument : operands.arguments) {
    const runtime::View* view = std::exchange(argument.view, nullptr);
    argument_views_.push_back(view != nullptr ? std::optional(*view) : std::nullopt);
    arguments_.push_back(argument);
  }
  for (const runtime::View* view : operands.results) results_.push_back(*view);
}

std::vector<std::string> ArraySource::stages(const std::string& language,
                                             const emit::c_family::Listing& listing) const {
  std::vector<runtime::Argument> arguments = arguments_;
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    if (argument_views_[at]) arguments[at].view = &*argument_views_[at];
  }
  const auto results = mapped(results_, [](const runtime::View& view) { return &view; });

  const runtime::DefaultFloatMode float_mode;
  const GpuTarget target = typical_gpu(language);
  PaperDevice device(target);
  ArrayProgram program(graph_);
  ArrayProgram::Lowering& lowering = program.lower(device, arguments, PaperDevice::machine_of);
  const auto temporaries = ArrayProgram::allocate_temporaries(lowering, symbols_);
  std::vector<std::string> texts;
  for (std::size_t stage = 0; stage < lowering.stages.size(); ++stage) {
    runtime::WordBuffer words;
    const auto& entry =
        ArrayProgram::resolve(lowering, stage, {arguments, results, temporaries, symbols_}, words);
    texts.push_back(launch_text(entry.executable->function(), entry.specialization, words.span(),
                                target, listing));
  }
  return texts;
}

}  // namespace lanewise::exporting
