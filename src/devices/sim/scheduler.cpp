#include "devices/sim/scheduler.h"

#include <algorithm>

#include "devices/sim/collectives.h"
#include "devices/sim/interpreter.h"
#include "ir/failure.h"

namespace lanewise::devices::sim {
namespace {

void start(Program& program, Thread& thread) {
  program.launch.poll();
  thread.frame = program.launch.take_frame();
  thread.iterations_left = kIterationsPerTurn;
  thread.may_be_spinning = false;
  Word* const registers = thread.registers();
  int rest = thread.index;
  for (Register axis = 0; axis < 3; ++axis) {
    const int extent = program.launch.code.threads.at(axis);
    registers[kProgramIdRegister + axis] = program.id.at(axis);
    registers[kLocalIdRegister + axis] = rest % extent;
    rest /= extent;
  }
  registers[kLaneRegister] = thread.index % kSimdGroupSize;
  registers[kSimdGroupRegister] = thread.index / kSimdGroupSize;
}

void record_place(const Bytecode& code, Thread& thread) {
  thread.place.assign(1, thread.next);
  for (int loop = code.instructions[thread.next].loop; loop >= 0; loop = code.loops[loop].parent) {
    thread.place.push_back(thread.registers()[code.loops[loop].iteration]);
    thread.place.push_back(code.loops[loop].begin);
  }
  std::ranges::reverse(thread.place);
}

Stop run_turn(Program& program, Thread& thread) {
  if (thread.frame == nullptr) start(program, thread);
  const Stop stop = interpret(program, thread);
  if (program.launch.code.has_meetings) record_place(program.launch.code, thread);
  if (stop == Stop::Meeting) thread.status = Status::Waiting;
  if (stop == Stop::Exit) {
    thread.status = Status::Exited;
    --program.running_count;
    program.launch.spare_frames.push_back(std::move(thread.frame));
  }
  return stop;
}

/// The threads at the earliest place among `threads`, if they all wait there for a meeting of the
/// kind asked for. Otherwise none.
std::vector<int> gather(const Program& program, std::span<const Thread> threads,
                        bool program_wide) {
  std::vector<int> gathered;
  if (!program.launch.code.has_meetings) return gathered;
  gathered.reserve(threads.size());
  const Thread* earliest = nullptr;
  bool all_wait = false;
  for (const Thread& thread : threads) {
    if (thread.status == Status::Exited) continue;
    if (earliest == nullptr || thread.place != earliest->place) {
      if (earliest != nullptr && earliest->place < thread.place) continue;
      earliest = &thread;
      all_wait = true;
      gathered.clear();
    }
    all_wait &= thread.status == Status::Waiting;
    gathered.push_back(thread.index);
  }
  const bool is_due = all_wait && (program.launch.code.instructions[earliest->next].code ==
                                   Code::MeetProgram) == program_wide;
  if (!is_due) gathered.clear();
  return gathered;
}

void meet(Program& program, std::span<const int> threads) {
  run_together(program, threads);
  for (const int index : threads) {
    Thread& thread = program.threads[index];
    thread.status = Status::Ready;
    ++thread.next;
  }
}

void require_everyone(const Program& program, std::span<const int> arrived) {
  const Thread& first = program.threads[arrived.front()];
  // A thread that exited at a later place went past the barrier on its way there.
  const auto expected = std::ranges::count_if(program.threads, [&](const Thread& thread) {
    return thread.status != Status::Exited || first.place < thread.place;
  });
  if (expected == std::ssize(arrived)) return;
  const Instruction& barrier = program.launch.code.instructions[first.next];
  program.fail({.kind = ir::SiteKind::PartialBarrier,
                .location = barrier.op->location,
                .text = ir::describe_parting(*barrier.region)},
               first.index, {std::ssize(arrived), expected});
}

/// Says whether a lane may be spinning.
bool run_group(Program& program, std::span<Thread> lanes) {
  bool spins = false;
  for (bool turn_ended = false; !turn_ended;) {
    for (Thread& thread : lanes) {
      if (thread.status != Status::Ready) continue;
      spins |= run_turn(program, thread) == Stop::Spin;
      turn_ended |= thread.status == Status::Ready;
    }
    const std::vector<int> gathered = gather(program, lanes, false);
    if (gathered.empty()) break;
    meet(program, gathered);
  }
  return spins;
}

}  // namespace

bool run_round(Program& program) {
  bool spins = false;
  for (std::span<Thread> rest = program.threads; !rest.empty();) {
    const std::size_t count = std::min<std::size_t>(rest.size(), kSimdGroupSize);
    spins |= run_group(program, rest.first(count));
    rest = rest.subspan(count);
  }
  const std::vector<int> gathered = gather(program, program.threads, true);
  if (!gathered.empty()) {
    require_everyone(program, gathered);
    meet(program, gathered);
  }
  return spins;
}

}  // namespace lanewise::devices::sim
