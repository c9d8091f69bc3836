#include "devices/gpu/device.h"

#include <utility>

#include "compile/variants.h"
#include "devices/gpu/fork.h"
#include "devices/gpu/host.h"
#include "devices/gpu/run.h"

namespace lanewise::devices::gpu {
namespace {

constexpr double kMostBoundedOperations = 1e8;

class Executable final : public runtime::RemoteExecutable {
 public:
  Executable(Context& context, std::shared_ptr<const ir::Function> function,
             const ir::Specialization& specialization)
      : RemoteExecutable(std::move(function)),
        context_(context),
        definition_(*function_, specialization, context.properties().target) {}

  runtime::Choice choose(runtime::Words words) override {
    using enum runtime::Length;
    if (runtime::is_empty_grid(words)) return {.length = Brief};
    refuse_if_forked();
    const auto [loaded, operations, flops, bytes] =
        variants_.choose(definition_.prepared, words,
                         [this](const compile::Claims& claims) { return load(claims); });
    const bool is_long =
        definition_.is_unbounded || loaded->variant.prints || operations > kMostBoundedOperations;
    return {is_long ? Long : Bounded, loaded, operations, flops, bytes};
  }

  double run_timed(const runtime::Choice& choice, runtime::Words words,
                   runtime::StopFlag& stop) override {
    Run run(context_, stop);
    run.add(definition_, choice, words);
    return run.finish();
  }

  double run_batch(const runtime::Batch& batch, runtime::StopFlag& stop) override {
    Run run(context_, stop);
    for (std::int64_t repeat = 0; repeat < batch.repeats; ++repeat) {
      for (const runtime::BoundLaunch& launch : batch.launches) {
        const auto* ours = dynamic_cast<const Executable*>(launch.executable.get());
        ensure(ours != nullptr && &ours->context_ == &context_, "a batch mixes devices");
        if (runtime::is_empty_grid(launch.words)) continue;
        if (ours->launch_count != nullptr) ++*ours->launch_count;
        run.add(ours->definition_, launch.choice, launch.words);
      }
    }
    return run.finish();
  }

  bool uses_host_memory(runtime::Words words) const override {
    return !definition_.host_operands(words).empty();
  }

 private:
  LoadedVariant load(const compile::Claims& claims) {
    LoadedVariant made;
    host.work_aside([&] { made.variant = definition_.prepared.lower(claims); });
    made.kernel = context_.kernels().get(made.variant);
    fit_blocks(made.variant, *made.kernel, context_.properties().target);
    return made;
  }

  Context& context_;
  Definition definition_;
  compile::VariantSet<LoadedVariant> variants_{definition_.prepared.function()};
};

}  // namespace

std::shared_ptr<runtime::Executable> Device::compile(std::shared_ptr<const ir::Function> function,
                                                     const ir::Specialization& specialization) {
  return std::make_shared<Executable>(*this, std::move(function), specialization);
}

}  // namespace lanewise::devices::gpu
