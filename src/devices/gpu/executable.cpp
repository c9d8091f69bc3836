#include "devices/gpu/executable.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "compile/habits.h"
#include "devices/gpu/fork.h"
#include "devices/gpu/host.h"
#include "devices/gpu/run.h"

namespace lanewise::gpu {
namespace {

/// The next variant claims nothing, and so serves every launch.
constexpr std::size_t kMostVariantsWithClaims = 6;
/// Operations in a launch that would gain from more claims than any variant has.
constexpr double kWorthCompiling = 1e6;
constexpr double kMostBoundedOperations = 1e8;
/// Keeps arithmetic on the estimate finite.
constexpr double kMostOperations = 1e30;

int count_claims(const Claims& claims) {
  int count = 0;
  for (const std::uint64_t word : claims) count += std::popcount(word);
  return count;
}

bool is_within(const Claims& claimed, const Claims& proved) {
  return std::ranges::equal(claimed, proved, [](auto a, auto b) { return (a & ~b) == 0; });
}

}  // namespace

Executable::Executable(Device& device, std::shared_ptr<const ir::Function> function,
                       const ir::Specialization& specialization)
    : device_(device),
      function_(std::move(function)),
      prepared_(*function_, specialization, device.properties().target),
      uses_(ir::parameter_uses(*function_)),
      is_unbounded_(cpu::habits_of(*function_).unbounded) {}

runtime::Choice Executable::choose(runtime::Words words) {
  // What an empty grid proves says nothing of the launches that would inherit its variant.
  if (runtime::is_empty_grid(words)) return {.length = runtime::Length::Brief};
  refuse_if_forked();
  const Proof proof = prepared_.prove(words);
  LoadedVariant& loaded = variant_for(proof);
  const bool is_long =
      is_unbounded_ || loaded.variant.prints || proof.operations > kMostBoundedOperations;
  return {.length = is_long ? runtime::Length::Long : runtime::Length::Bounded,
          .variant = &loaded,
          .operations = std::min(proof.operations, kMostOperations),
          .flops = proof.flops,
          .bytes = proof.bytes};
}

LoadedVariant& Executable::variant_for(const Proof& proof) {
  LoadedVariant made{proof.claims};
  if (LoadedVariant* known = find_variant(made.claims, proof.operations >= kWorthCompiling)) {
    return *known;
  }
  host.work_aside([&] { made.variant = prepared_.lower(made.claims); });
  made.kernel = device_.kernels().get(made.variant);
  fit_blocks(made.variant, *made.kernel, device_.properties().target);

  const std::scoped_lock lock(mutex_);
  // Another thread may have loaded it meanwhile.
  const auto same = std::ranges::find(loaded_, made.claims, &LoadedVariant::claims);
  return same != loaded_.end() ? *same : loaded_.emplace_back(std::move(made));
}

LoadedVariant* Executable::find_variant(Claims& claims, bool is_worth_compiling) {
  const std::scoped_lock lock(mutex_);
  LoadedVariant* best = nullptr;
  for (LoadedVariant& loaded : loaded_) {
    if (!is_within(loaded.claims, claims)) continue;
    if (best == nullptr || count_claims(loaded.claims) > count_claims(best->claims)) best = &loaded;
  }
  const bool has_room = loaded_.size() < kMostVariantsWithClaims;
  if (best != nullptr) {
    // Otherwise a first launch that proved little would slow every later one.
    return has_room && is_worth_compiling && best->claims != claims ? nullptr : best;
  }
  if (!has_room) {
    std::ranges::fill(claims, 0);
  } else if (!loaded_.empty()) {
    std::ranges::transform(claims, loaded_.back().claims, claims.begin(), std::bit_and());
  }
  return nullptr;
}

double Executable::run_timed(const runtime::Choice& choice, runtime::Words words,
                             runtime::StopFlag& stop) {
  Run run(device_, stop);
  run.add(*this, choice, words);
  return run.finish();
}

double Executable::run_batch(const runtime::Batch& batch, runtime::StopFlag& stop) {
  Run run(device_, stop);
  for (std::int64_t repeat = 0; repeat < batch.repeats; ++repeat) {
    for (const runtime::BoundLaunch& launch : batch.launches) {
      const auto* executable = dynamic_cast<const Executable*>(launch.executable.get());
      ensure(executable != nullptr && &executable->device_ == &device_, "a batch mixes devices");
      if (runtime::is_empty_grid(launch.words)) continue;
      if (executable->launch_count != nullptr) ++*executable->launch_count;
      run.add(*executable, launch.choice, launch.words);
    }
  }
  return run.finish();
}

bool Executable::is_in_host_memory(std::size_t parameter, runtime::Words words) const {
  if (!uses_[parameter].read && !uses_[parameter].written) return false;
  const ir::ArgumentWords& positions = prepared_.words();
  return words[positions.size(parameter)] != 0 &&
         !runtime::is_remote(std::bit_cast<std::byte*>(words[positions.value(parameter)]));
}

bool Executable::uses_host_memory(runtime::Words words) const {
  return !host_operands(words).empty();
}

std::vector<runtime::Operand> Executable::host_operands(runtime::Words words) const {
  std::vector<runtime::Operand> operands;
  const ir::ArgumentWords& positions = prepared_.words();
  for (std::size_t index = 0; index < uses_.size(); ++index) {
    if (!is_in_host_memory(index, words)) continue;
    const ir::Parameter& parameter = prepared_.function().parameters[index];
    operands.push_back({runtime::view_of(parameter, index, positions, words), uses_[index],
                        static_cast<std::size_t>(positions.value(index))});
  }
  return operands;
}

}  // namespace lanewise::gpu
