// A kernel that has been compiled for a device, and one launch of it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/function.h"
#include "ir/source_kernel.h"
#include "support/scopes.h"

namespace lanewise::runtime {

/// A launch's arguments, laid out by `ir::ArgumentWords` for the function after `apply_layouts`.
using Words = std::span<const std::int64_t>;

inline bool is_empty_grid(Words words) {
  return words[0] == 0 || words[1] == 0 || words[2] == 0;
}

/// Once it is not zero, a running launch ends soon. It belongs to one launch at a time, and the
/// device may raise it too, to end its other threads after a failure.
using StopFlag = std::atomic<std::int32_t>;

enum class Length : std::uint8_t {
  Brief,    ///< Microseconds, and it prints nothing: not worth letting other threads go on for.
  Bounded,  ///< Over before anyone could miss Ctrl-C.
  Long,     ///< Perhaps endless.
};

/// How a device will run a launch. It holds for every launch of the executable with the same grid,
/// sizes, strides and integers.
struct Choice {
  Length length = Length::Long;
  /// The device's own. It lives as long as the executable.
  void* variant = nullptr;
  /// Rough totals for the launch, or zero where the device makes no estimate.
  double operations = 0;
  double flops = 0;
  double bytes = 0;
};

/// One function under one specialisation. Any thread may call any member at any time.
class Executable : Immovable {
 public:
  explicit Executable(std::shared_ptr<const ir::Function> function)
      : function_(std::move(function)) {}
  virtual ~Executable() = default;

  /// The function as it was handed to `Device::compile`.
  const ir::Function& function() const { return *function_; }

  /// Compiles whatever this launch still needs, so that `run` never has to.
  virtual Choice choose(Words /*words*/) { return {}; }

  /// Runs a grid that is not empty, and returns when it has finished. Throws the kernel's `Error`,
  /// or one of kind `Interrupted` once `stop` has been raised. Prints through `print_line`.
  virtual void run(const Choice& choice, Words words, StopFlag& stop) = 0;

  /// Where its launches are counted, if anywhere. It is set before the first.
  std::atomic<std::int64_t>* launch_count = nullptr;
  /// What `function()` was made from, for a kernel that must also serve other launches.
  ir::SourceKernel source;

 protected:
  std::shared_ptr<const ir::Function> function_;
};

/// A launch that is complete in itself: it can wait in a queue, or be replayed without Python.
struct BoundLaunch {
  std::shared_ptr<Executable> executable;
  Choice choice;
  std::vector<std::int64_t> words;
  /// Whatever keeps the tensors' memory alive.
  std::vector<std::shared_ptr<const void>> owners;
};

/// Hands one line of a kernel's `print`, without its newline, to the host program.
void print_line(std::string_view line);
/// Tells the host program of a likely mistake. Like `print_line`, it may throw, and must not be
/// called in a `Brief` launch.
void warn(const SourceSpan& span, std::string_view message);

using Printer = void (*)(std::string_view line);
using Warner = void (*)(const SourceSpan& span, std::string_view message);
/// Until they are set, lines go to standard output and warnings to standard error.
void set_listeners(Printer printer, Warner warner);

}  // namespace lanewise::runtime
