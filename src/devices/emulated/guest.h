// The program that runs inside the emulator. It does only what it is told: each request is a call
// of one function or of the kernel of the operating system, and is answered with the result.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "support/target.h"

namespace lanewise::devices::emulated {

/// The guest's ends of the socket, and of the file that both sides map.
inline constexpr int kSocketDescriptor = 3;
inline constexpr int kMemoryDescriptor = 4;

/// Linux numbers these alike on RISC-V and AArch64.
enum class SystemCall : std::int64_t {
  Read = 63,
  Write = 64,
  ReadAt = 67,
  Exit = 94,
  SetLimit = 164,
  Unmap = 215,
  Map = 222,
};

struct Request {
  std::int64_t function = 0;  ///< An address, or zero for the system call.
  SystemCall system_call = SystemCall::Exit;
  std::array<std::int64_t, 6> arguments{};
};

/// The first reply comes unasked, and holds the address to use as a task's `report`.
struct Reply {
  /// After a `Report`, the guest waits for a request, which it ignores, and goes on with its call.
  enum class Kind : std::int64_t { Result, Report };
  Kind kind = Kind::Result;
  std::int64_t value = 0;
};

/// LLVM text that needs no C library. It starts at `emit::llvm::kEntryName`.
std::string guest_program(const Target& target);

}  // namespace lanewise::devices::emulated
