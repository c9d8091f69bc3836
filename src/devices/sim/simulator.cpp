#include "devices/sim/simulator.h"

#include <algorithm>
#include <list>

#include "devices/sim/scheduler.h"
#include "ir/rewriter.h"
#include "runtime/grid_rules.h"

namespace lanewise::devices::sim {
namespace {

// Programs run one after another. Only while all that have started keep spinning does another join
// them, since they may be waiting for it.
constexpr int kSpinsBeforeAnotherProgram = 16;
constexpr std::size_t kMaxResidentThreads = 1 << 16;
constexpr std::size_t kMaxResidentBytes = 1 << 28;
// How long a read of unwritten memory is held back in case it turns out to be a race.
constexpr std::uint64_t kThreadTurnsToFindRace = 1 << 12;

ir::Function specialize(const ir::Function& kernel, const ir::Specialization& specialization) {
  ir::Function function = ir::clone(kernel);
  ir::apply_layouts(function, specialization);
  return function;
}

bool has_room(const Launch& launch, const std::list<Program>& resident) {
  const Program& sample = resident.front();
  const std::size_t shared_bytes = sample.shared.written.size() * 4 * sizeof(Stamp);
  return resident.size() * sample.threads.size() < kMaxResidentThreads &&
         resident.size() * shared_bytes + launch.frame_bytes_made() < kMaxResidentBytes;
}

void run_grid(Launch& launch) {
  if (std::ranges::min(launch.grid) <= 0) return;
  const std::uint64_t program_count = runtime::saturated_product(1, launch.grid);
  std::uint64_t started = 0;
  std::list<Program> resident;
  resident.emplace_back(launch).restart(started++);
  int spins = 0;
  std::uint64_t turns_since_unwritten = 0;
  while (!resident.empty()) {
    bool any_spins = false;
    for (auto program = resident.begin(); program != resident.end();) {
      any_spins |= run_round(*program);
      if (launch.unwritten) turns_since_unwritten += program->threads.size();
      if (turns_since_unwritten > kThreadTurnsToFindRace) return;
      if (program->running_count > 0) {
        ++program;
        continue;
      }
      spins = 0;
      if (started < program_count && resident.size() == 1) {
        (program++)->restart(started++);
      } else {
        program = resident.erase(program);
      }
    }
    if (any_spins && ++spins >= kSpinsBeforeAnotherProgram) {
      spins = 0;
      if (started < program_count && has_room(launch, resident)) {
        resident.emplace_back(launch).restart(started++);
      }
    }
  }
}

}  // namespace

Simulator::Simulator(const ir::Function& kernel, const ir::Specialization& specialization)
    : function_(specialize(kernel, specialization)),
      words_(function_),
      bytecode_(translate(function_, words_, specialization.threads)) {}

Counts Simulator::run(std::span<const std::int64_t> arguments, const Host& host) const {
  Launch launch(function_, bytecode_, words_, arguments, host);
  std::optional<Error> failure;
  try {
    run_grid(launch);
  } catch (const Error& error) {
    failure = error;
  }
  // Whatever went wrong after a read of unwritten memory may have come of that.
  const bool interrupted = failure && failure->kind == ErrorKind::Interrupted;
  if (launch.unwritten && !interrupted) failure = launch.unwritten->error;
  if (!failure) return launch.counts;
  failure->kernel = function_.name;
  throw Error(*failure);
}

}  // namespace lanewise::devices::sim
