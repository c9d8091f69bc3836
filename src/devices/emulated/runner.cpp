#include "devices/emulated/runner.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstring>
#include <new>

#include "emit/llvm/abi.h"
#include "runtime/dispatch.h"
#include "runtime/threads.h"
#include "support/multiples.h"

namespace lanewise::devices::emulated {
namespace {

using namespace std::chrono_literals;

constexpr auto kStopLatency = 10ms;
/// For a start or a system call, and for a kernel that has been asked to stop.
constexpr auto kBriefReplyTime = 30s;
constexpr auto kStoppingTime = 1s;

/// A multiple of every host's page.
constexpr std::int64_t kPageBytes = 64 << 10;
constexpr std::size_t kMostBytesKept = std::size_t{16} << 20;

// The guest's numbers, which need not be the host's.
constexpr std::int64_t kReadWrite = 3;
constexpr std::int64_t kReadWriteRun = 7;
constexpr std::int64_t kSharedFixed = 0x11;
constexpr std::int64_t kPrivateAnonymous = 0x22;
constexpr std::int64_t kCoreFileLimit = 4;

/// The file is its own image, and is linked for the address of its first segment.
std::int64_t entry_offset(const std::string& elf) {
  const auto field = [&](std::size_t offset) {
    std::uint64_t value = 0;
    ensure(offset + sizeof value <= elf.size(), "a linked kernel is cut short");
    std::memcpy(&value, elf.data() + offset, sizeof value);
    return value;
  };
  constexpr std::size_t kEntry = 24;
  constexpr std::size_t kSegments = 32;
  constexpr std::size_t kSegmentAddress = 16;
  return static_cast<std::int64_t>(field(kEntry) - field(field(kSegments) + kSegmentAddress));
}

#ifdef __linux__
/// Without this, running out of memory would be a SIGBUS at the first touch.
bool reserve(int file, std::int64_t offset, std::int64_t bytes) {
  if (bytes / sysconf(_SC_PAGESIZE) > sysconf(_SC_PHYS_PAGES)) return false;
  int code = EINTR;
  while (code == EINTR) code = posix_fallocate(file, offset, bytes);
  return code == 0;
}
void discard(int file, std::int64_t offset, std::int64_t bytes) {
  fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
}
#else
bool reserve(int /*file*/, std::int64_t /*offset*/, std::int64_t /*bytes*/) {
  return false;
}
void discard(int /*file*/, std::int64_t /*offset*/, std::int64_t /*bytes*/) {}
#endif

/// What a call reads and writes besides its tensors. Its words follow.
struct Frame {
  RtTask task;
  runtime::StopFlag stop = 0;
};

}  // namespace

Runner::Runner(const Processor& processor, const std::string& program)
    : process_(processor, program), report_address_(await_brief_reply().value) {
  // After a fault, QEMU would leave a core file in the user's folder.
  const Shared limits = borrow(2 * sizeof(std::int64_t));
  system_call(SystemCall::SetLimit, {kCoreFileLimit, limits.guest});
  release();
}

Runner::~Runner() {
  for (const Block& block : blocks_) {
    if (block.memory.bytes != 0) munmap(block.memory.host, block.memory.bytes);
  }
}

Reply Runner::await_brief_reply() {
  const auto deadline = runtime::Clock::now() + kBriefReplyTime;
  // Looking once more allows for a time in which the whole process was suspended.
  for (bool is_late = false; !is_late;) {
    is_late = runtime::Clock::now() > deadline;
    if (const std::optional<Reply> reply = process_.receive(1s)) return *reply;
  }
  throw Error(ErrorKind::Device, "the emulator does not answer", {},
              "The next launch starts another.");
}

std::int64_t Runner::system_call(SystemCall number, const std::array<std::int64_t, 6>& arguments) {
  process_.send({.system_call = number, .arguments = arguments});
  return await_brief_reply().value;
}

std::int64_t Runner::map_in_guest(const std::array<std::int64_t, 6>& arguments) {
  const std::int64_t address = system_call(SystemCall::Map, arguments);
  if (address < 0) throw std::bad_alloc();
  return address;
}

Runner::Block Runner::map(std::size_t bytes) {
  const auto length = static_cast<std::int64_t>(bytes);
  const std::int64_t offset = std::exchange(file_bytes_, file_bytes_ + length);
  if (!reserve(process_.memory(), offset, length)) throw std::bad_alloc();
  const std::int64_t guarded = map_in_guest({0, length + 2 * kPageBytes, 0, kPrivateAnonymous, -1});
  const std::int64_t guest = map_in_guest(
      {guarded + kPageBytes, length, kReadWrite, kSharedFixed, kMemoryDescriptor, offset});
  void* host = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, process_.memory(), offset);
  if (host == MAP_FAILED) throw std::bad_alloc();
  return {{static_cast<std::byte*>(host), guest, bytes}, offset};
}

void Runner::unmap(Block& block) {
  const auto [memory, offset] = std::exchange(block, {});
  if (memory.bytes == 0) return;
  const auto length = static_cast<std::int64_t>(memory.bytes);
  munmap(memory.host, memory.bytes);
  discard(process_.memory(), offset, length);
  system_call(SystemCall::Unmap, {memory.guest - kPageBytes, length + 2 * kPageBytes});
}

Shared Runner::borrow(std::size_t bytes) {
  if (borrowed_ == blocks_.size()) blocks_.emplace_back();
  Block& block = blocks_[borrowed_++];
  if (block.memory.bytes <= bytes) {
    unmap(block);
    block = map(round_up(bytes + 1, kPageBytes));
  }
  const auto unused = static_cast<std::int64_t>(block.memory.bytes - bytes);
  return {block.memory.host + unused, block.memory.guest + unused, bytes};
}

void Runner::release() {
  borrowed_ = 0;
  for (Block& block : blocks_) {
    if (block.memory.bytes > kMostBytesKept) unmap(block);
  }
}

std::int64_t Runner::load(const Image& image) {
  if (const auto known = loaded_.find(image); known != loaded_.end()) {
    return known->second.address + entry_offset(*image);
  }
  std::erase_if(loaded_, [this](const auto& entry) {
    const auto& [owner, code] = entry;
    if (!owner.expired()) return false;
    system_call(SystemCall::Unmap, {code.address, static_cast<std::int64_t>(code.bytes)});
    return true;
  });
  // The guest reads the code into pages of its own, since QEMU notices only the guest's writes.
  const auto length = static_cast<std::int64_t>(image->size());
  const Shared staged = borrow(image->size());
  std::memcpy(staged.host, image->data(), image->size());
  const Block& block = blocks_[borrowed_ - 1];
  const std::int64_t offset = block.offset + (staged.guest - block.memory.guest);
  const std::int64_t address = map_in_guest({0, length, kReadWriteRun, kPrivateAnonymous, -1});
  ensure(system_call(SystemCall::ReadAt, {kMemoryDescriptor, address, length, offset}) == length,
         "the emulator did not load a kernel");
  loaded_[image] = {address, image->size()};
  return address + entry_offset(*image);
}

RtStatus Runner::run(const Image& image, runtime::Words words, std::size_t scratch_bytes,
                     RtTask& task, const Reporter& report, runtime::StopFlag& stop) {
  const Shared scratch = borrow(round_up(scratch_bytes, emit::llvm::kScratchAlignment));
  const Shared call = borrow(sizeof(Frame) + words.size_bytes());
  const std::int64_t entry = load(image);
  Frame& frame = *new (call.host) Frame{task};
  std::memcpy(call.host + sizeof(Frame), words.data(), words.size_bytes());
  frame.task.stop = std::bit_cast<const std::int32_t*>(call.guest + offsetof(Frame, stop));
  frame.task.report = std::bit_cast<void (*)(RtTask*)>(report_address_);
  const std::int64_t guest_words = call.guest + std::int64_t{sizeof(Frame)};
  process_.send({.function = entry, .arguments = {guest_words, call.guest, scratch.guest}});

  for (runtime::Clock::time_point deadline;;) {
    const std::optional<Reply> reply = process_.receive(kStopLatency);
    if (reply && reply->kind == Reply::Kind::Result) {
      task = frame.task;
      return static_cast<RtStatus>(reply->value);
    }
    if (reply) {
      report(frame.task);
      process_.send({});
    }
    if (stop == 0) continue;
    if (frame.stop.exchange(1) == 0) deadline = runtime::Clock::now() + kStoppingTime;
    if (runtime::Clock::now() > deadline) throw runtime::interruption();
  }
}

}  // namespace lanewise::devices::emulated
