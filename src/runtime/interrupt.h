// Lets Ctrl-C reach a launch that is running on the thread which would otherwise notice it.
#pragma once

#include "runtime/executable.h"
#include "support/scopes.h"

namespace lanewise::runtime {

/// While one lives, SIGINT raises its flag and then goes on to the handler that was there before.
/// Only one thread may make them. If the process ignores SIGINT or dies of it, it still does.
class InterruptScope : Immovable {
 public:
  InterruptScope();
  ~InterruptScope();

  static StopFlag& stop();
  /// The code that a signal runs, besides a scope's own. Null if there is none.
  static const void* handler_of(int number);

 private:
  bool installed_ = false;
};

}  // namespace lanewise::runtime
