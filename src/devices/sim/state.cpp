#include "devices/sim/state.h"

#include <algorithm>
#include <new>

#include "ir/failure.h"
#include "support/text.h"

namespace lanewise::devices::sim {
namespace {

// A register is twice as wide as most elements are on the CPU.
constexpr std::size_t kMaxFrameBytes = 2 * kMaxScratchBytes;

}  // namespace

Launch::Launch(const ir::Function& function, const Bytecode& code, const ir::ArgumentWords& words,
               std::span<const std::int64_t> arguments, const Host& host)
    : function(function),
      code(code),
      host(host),
      grid{arguments[0], arguments[1], arguments[2]},
      buffers(function, code, words, arguments, host.written),
      fresh_frame{code.registers, buffers.make_arrays(Space::Local)} {
  for (const Bytecode::Input& input : code.inputs) {
    fresh_frame.registers[input.destination] = static_cast<Word>(arguments[input.word]);
  }
}

std::unique_ptr<Frame> Launch::take_frame() {
  if (spare_frames.empty()) {
    ++frames_made;
    if (frame_bytes_made() > kMaxFrameBytes) throw std::bad_alloc();
    return std::make_unique<Frame>(fresh_frame);
  }
  std::unique_ptr<Frame> frame = std::move(spare_frames.back());
  spare_frames.pop_back();
  std::ranges::fill(frame->local.written, 0);
  frame->renewals.clear();
  return frame;
}

std::size_t Launch::frame_bytes_made() const {
  return frames_made * (fresh_frame.registers.size() * sizeof(Word) +
                        fresh_frame.local.bytes.size() + fresh_frame.local.written.size());
}

std::array<std::int64_t, 3> Launch::program_at(std::uint64_t serial) const {
  const auto index = static_cast<std::int64_t>(serial);
  return {index % grid[0], index / grid[0] % grid[1], index / grid[0] / grid[1]};
}

std::string Launch::describe_thread(std::uint64_t serial, int thread) const {
  return concat("thread ", thread, " of ", ir::describe_program(program_at(serial)));
}

Program::Program(Launch& launch)
    : launch(launch),
      threads(launch.code.thread_count()),
      ordering(launch.code.thread_count()),
      shared(launch.buffers.make_arrays(Space::Shared)),
      shared_shadows(launch.buffers.make_shared_shadows()) {}

void Program::restart(std::uint64_t new_serial) {
  serial = new_serial;
  id = launch.program_at(serial);
  running_count = 0;
  for (Thread& thread : threads) {
    thread.index = running_count++;
    thread.status = Status::Ready;
    thread.next = 0;
    thread.place.clear();
  }
  ordering.restart(serial);
  std::ranges::fill(shared.written, 0);
  if (!releases.empty()) releases.clear();
}

void Program::fail(const ir::Site& site, int thread, std::vector<std::int64_t> details) const {
  details.insert(details.end(), {id[0], id[1], id[2], thread});
  throw ir::describe_failure(launch.function, site, details);
}

}  // namespace lanewise::devices::sim
