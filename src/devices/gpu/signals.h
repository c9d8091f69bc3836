// Drivers carry LLVM, which takes over Ctrl-C and other signals when it starts or first compiles.
#pragma once

#include <array>
#include <csignal>

#include "support/scopes.h"

namespace lanewise::devices::gpu {

/// Gives the process its own handlers back when it dies.
class KeptSignals : Immovable {
 public:
  KeptSignals();
  ~KeptSignals();

 private:
  static constexpr int kStandardSignals = 32;

  std::array<struct sigaction, kStandardSignals> before_{};
};

}  // namespace lanewise::devices::gpu
