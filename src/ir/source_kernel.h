#pragma once

#include <memory>

#include "ir/function.h"

namespace lanewise::ir {

/// A kernel as a front end made it, before any launch has given it atomics or barriers.
struct SourceKernel {
  std::shared_ptr<const Function> function;
  bool implicit_barriers = false;
};

}  // namespace lanewise::ir
