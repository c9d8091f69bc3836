// The processors that QEMU stands in for.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/target.h"

namespace lanewise::devices::emulated {

struct Processor {
  std::string name;  ///< The device's.
  Target target;
  std::string model;  ///< QEMU's `-cpu`.
};

/// Nothing if the name is another kind of device's. Throws a Device error for a bad vector length.
std::optional<Processor> find_processor(std::string_view name);

/// The emulator's path. Throws a Device error if it or the cross linker is not installed.
std::string find_emulator(const Processor& processor);

}  // namespace lanewise::devices::emulated
