// What a running launch, program and thread each hold.
#pragma once

#include <optional>
#include <set>
#include <unordered_map>

#include "devices/sim/buffers.h"
#include "devices/sim/host.h"
#include "ir/signature.h"
#include "ir/site.h"

namespace lanewise::devices::sim {

/// A thread holds one only while it runs, so threads that never wait all share the same.
struct Frame {
  std::vector<Word> registers;
  Arrays local;
  /// How often the thread has renewed each shared array, by its number.
  std::unordered_map<std::size_t, std::size_t> renewals;
};

/// For each address, what the atomics on it have released.
using Releases = std::unordered_map<const std::byte*, Clock>;

/// A read of memory never written. It is held back for a while, since a thread that has not had its
/// turn may yet write there, and then the fault is a race.
struct UnwrittenRead {
  Error error;
  const Shadow* shadow = nullptr;
};

struct Launch {
  Launch(const ir::Function& function, const Bytecode& code, const ir::ArgumentWords& words,
         std::span<const std::int64_t> arguments, const Host& host);

  std::unique_ptr<Frame> take_frame();
  std::size_t frame_bytes_made() const;
  /// The x, y and z of the `serial`-th program.
  std::array<std::int64_t, 3> program_at(std::uint64_t serial) const;
  /// "thread 5 of program 2".
  std::string describe_thread(std::uint64_t serial, int thread) const;
  void poll() const {
    if (host.stop != nullptr && host.stop->load(std::memory_order_relaxed) != 0) {
      throw Error(ErrorKind::Interrupted, "the launch was interrupted");
    }
  }

  const ir::Function& function;
  const Bytecode& code;
  const Host& host;
  std::array<std::int64_t, 3> grid;
  Buffers buffers;
  Frame fresh_frame;
  std::size_t frames_made = 0;
  std::vector<std::unique_ptr<Frame>> spare_frames;
  Releases releases;
  Counts counts;
  std::set<std::pair<int, int>> warned_lines;  ///< Files and lines.
  std::optional<UnwrittenRead> unwritten;
};

enum class Status : std::uint8_t { Ready, Waiting, Exited };

struct Thread {
  int index = 0;  ///< In its program.
  Status status = Status::Ready;
  std::uint32_t next = 0;   ///< The instruction to run, or the one that it waits or exited at.
  int iterations_left = 0;  ///< Of any loop, until others get a turn.
  bool may_be_spinning = false;
  std::unique_ptr<Frame> frame;
  /// Where it last stopped: the start and iteration of each loop around it, and then `next`.
  /// Compared in dictionary order, the lesser is the earlier in lock step.
  std::vector<Word> place;

  Word* registers() const { return frame->registers.data(); }
};

struct Program {
  explicit Program(Launch& launch);

  /// Becomes the launch's `new_serial`-th program, with no thread started.
  void restart(std::uint64_t new_serial);
  /// Throws the site's error, with the thread's position after `details`.
  [[noreturn]] void fail(const ir::Site& site, int thread,
                         std::vector<std::int64_t> details = {}) const;

  Launch& launch;
  std::uint64_t serial = 0;
  std::array<std::int64_t, 3> id{};
  std::vector<Thread> threads;
  int running_count = 0;
  Ordering ordering;
  Arrays shared;
  std::vector<Shadow> shared_shadows;
  Releases releases;  ///< In shared memory.
};

}  // namespace lanewise::devices::sim
