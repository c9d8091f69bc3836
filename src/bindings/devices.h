// Which device is current, as the thread and the environment say.
#pragma once

#include "runtime/device.h"

namespace lanewise::bindings {

/// Acts on any change to `LANEWISE_DEVICE` and `LANEWISE_CPU`. It takes two dict look-ups.
void follow_environment();

/// The thread's choice, or else the environment's. Throws a Device error if that is bad.
runtime::Device& current_device();

}  // namespace lanewise::bindings
