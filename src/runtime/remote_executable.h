// A kernel on a device with memory of its own.
#pragma once

#include "runtime/queue.h"

namespace lanewise::runtime {

/// Its device keeps the time, and takes several launches before the host waits for them.
class RemoteExecutable : public Executable {
 public:
  using Executable::Executable;

  void run(const Choice& choice, Words words, StopFlag& stop) final {
    run_timed(choice, words, stop);
  }

  /// Both give the seconds that the device took, without transfers.
  virtual double run_timed(const Choice& choice, Words words, StopFlag& stop) = 0;
  /// Every launch of the batch is on this executable's device. It counts them.
  virtual double run_batch(const Batch& batch, StopFlag& stop) = 0;

  /// Whether the launch reads or writes an array in the host's memory.
  virtual bool uses_host_memory(Words words) const = 0;
};

}  // namespace lanewise::runtime
