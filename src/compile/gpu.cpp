#include "compile/gpu.h"

#include <algorithm>

#include "analysis/launch_facts.h"
#include "compile/gpu_math.h"
#include "emit/c_family/kernel.h"
#include "ir/rewriter.h"
#include "passes/common/apply_facts.h"
#include "passes/common/remove_dead_code.h"
#include "passes/gpu/guard_accesses.h"
#include "passes/gpu/pipeline.h"

namespace lanewise::compile {
namespace {

/// Only a CPU gains from knowing that no thread is past the grid, and only in a launch this large.
constexpr double kProgramsWorthAClaim = 1 << 16;

ir::Function prepare(const ir::Function& kernel, passes::gpu::GpuContext& context) {
  ir::Function function = ir::clone(kernel);
  passes::run_passes(passes::gpu::gpu_passes(), function, context);
  // A clone numbers its values as every later clone will, which the facts rely on.
  return ir::clone(function);
}

template <typename Work>
auto in_kernel(const std::string& name, const Work& work) {
  try {
    return work();
  } catch (Error& error) {
    error.kernel = name;
    throw;
  }
}

}  // namespace

struct PreparedGpuKernel::State {
  State(const ir::Function& kernel, const ir::Specialization& specialization, GpuTarget target)
      : context{{specialization}, std::move(target)}, function(prepare(kernel, context)) {
    for (std::size_t at = 0; at < kernel.parameters.size(); ++at) {
      const ir::Type held = function.parameters[at].value->type;
      if (held != ir::kFloat32 || held == kernel.parameters[at].value->type) continue;
      storage.demoted_words.insert(words.value(at));
    }
  }

  passes::gpu::GpuContext context;
  ir::Function function;
  ir::ArgumentWords words{function};
  emit::c_family::Storage storage{
      function,
      {context.shape.packed, context.shape.threads, context.shape.grid_axes},
      context.gpu};
  analysis::LaunchClaims claims{function, context.shape.threads};
};

PreparedGpuKernel::PreparedGpuKernel(const ir::Function& kernel,
                                     const ir::Specialization& specialization, GpuTarget target)
    : state_(in_kernel(kernel.name, [&] {
        return std::make_unique<State>(kernel, specialization, std::move(target));
      })) {}

PreparedGpuKernel::~PreparedGpuKernel() = default;

const ir::Function& PreparedGpuKernel::function() const {
  return state_->function;
}
const ir::ArgumentWords& PreparedGpuKernel::words() const {
  return state_->words;
}
const GpuTarget& PreparedGpuKernel::target() const {
  return state_->context.gpu;
}

// The first word of the claims says whether every block is full.
Proof PreparedGpuKernel::prove(std::span<const std::int64_t> launch) const {
  const std::array grid{launch[0], launch[1], launch[2]};
  const emit::c_family::Geometry& geometry = state_->storage.geometry;
  const double programs =
      static_cast<double>(grid[0]) * static_cast<double>(grid[1]) * static_cast<double>(grid[2]);
  const bool is_full = geometry.packed && target().is_cpu && programs >= kProgramsWorthAClaim &&
                       emit::c_family::Dispatches(geometry, target(), grid).fills_every_block();
  auto [claims, work] = state_->claims.prove(launch);
  claims.insert(claims.begin(), is_full ? 1 : 0);
  return {std::move(claims), work.operations, work.flops, work.bytes};
}

emit::c_family::Variant PreparedGpuKernel::lower(const Claims& claims) const {
  return lower(claims, {});
}

emit::c_family::Variant PreparedGpuKernel::lower(const Claims& claims,
                                                 const emit::c_family::Listing& listing) const {
  const analysis::LaunchFacts facts =
      state_->claims.assume(std::span(claims).subspan(claims.empty() ? 0 : 1));
  ir::Function function = ir::clone(state_->function);
  passes::apply_facts(function, facts.plain());
  passes::gpu::insert_polls(function, facts);
  passes::gpu::guard_accesses(function, facts, state_->storage.threads_meet);
  passes::remove_dead_code(function);

  const emit::c_family::Assumptions assumptions{
      .facts = facts,
      .fills_every_block = !claims.empty() && claims[0] != 0,
      .has_claims = std::ranges::any_of(claims, [](std::uint64_t word) { return word != 0; })};
  emit::c_family::Variant variant = in_kernel(function.name, [&] {
    return emit::c_family::write_kernel(function, expand_math_calls(function, target()), target(),
                                        state_->storage, assumptions, listing);
  });
  variant.sites = state_->context.sites;
  return variant;
}

}  // namespace lanewise::compile
