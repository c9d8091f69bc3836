#include "devices/gpu/signals.h"

namespace lanewise::devices::gpu {

KeptSignals::KeptSignals() {
  for (int number = 1; number < kStandardSignals; ++number) {
    sigaction(number, nullptr, &before_.at(number));
  }
}

KeptSignals::~KeptSignals() {
  for (int number = 1; number < kStandardSignals; ++number) {
    struct sigaction now{};
    sigaction(number, nullptr, &now);
    // Another thread may have set a handler meanwhile. LLVM's are for one use, but for SIGUSR1's.
    const bool is_of_llvm = (now.sa_flags & SA_RESETHAND) != 0 || number == SIGUSR1;
    if (is_of_llvm && now.sa_handler != before_.at(number).sa_handler) {
      sigaction(number, &before_.at(number), nullptr);
    }
  }
}

}  // namespace lanewise::devices::gpu
