#pragma once

#include <cstdint>

#include "rt/float_mode.h"
#include "support/scopes.h"

namespace lanewise::runtime {

/// Gives the thread the default floating-point mode while it lives.
class DefaultFloatMode : Immovable {
 public:
  DefaultFloatMode() : saved_(rt_use_default_float_mode()) {}
  ~DefaultFloatMode() { rt_restore_float_mode(saved_); }

 private:
  std::uint64_t saved_;
};

}  // namespace lanewise::runtime
