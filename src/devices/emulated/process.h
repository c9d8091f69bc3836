// A running emulator, and the two ways to reach it: a socket, and a file in memory.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "devices/emulated/guest.h"
#include "devices/emulated/processor.h"
#include "support/error.h"
#include "support/scopes.h"

namespace lanewise::devices::emulated {

/// An open file, which is closed with this object.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes the result of the call that opened it, and throws a Device error if that failed.
  explicit Descriptor(int number);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int number() const { return number_; }

 private:
  int number_ = -1;
};

/// Every member throws a Device error that says how the emulator ended, if it has.
class Process : Immovable {
 public:
  /// `program` is the guest's ELF file.
  Process(const Processor& processor, const std::string& program);
  ~Process();

  /// The file that the guest knows as `kMemoryDescriptor`.
  int memory() const { return memory_.number(); }

  void send(const Request& request);
  /// Nothing if no reply came in time, or a signal came first.
  std::optional<Reply> receive(std::chrono::milliseconds patience);

 private:
  /// Ends the emulator unless it has ended, and gives its status as `waitpid` does.
  int reap();
  Error describe_end();

  std::string device_;
  pid_t id_ = 0;
  Descriptor socket_;
  Descriptor memory_;
  Descriptor messages_;  ///< What the emulator has written to its standard error.
  Descriptor lifeline_;  ///< Closing it ends the emulator, so a busy one cannot outlive us.
};

}  // namespace lanewise::devices::emulated
