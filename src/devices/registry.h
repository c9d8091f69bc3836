// The devices, by name.
#pragma once

#include <string_view>

#include "devices/cpu/device.h"

namespace lanewise::devices {

/// Throws a Device error for a name that is unknown, or whose device cannot be opened.
runtime::Device& open(std::string_view name);

cpu::Device& cpu_device();

}  // namespace lanewise::devices
