// What fusion is told of the device for which it plans.
#pragma once

#include "runtime/array_program.h"

namespace lanewise::devices {

schedules::Machine machine_of(const runtime::Device& device);

}  // namespace lanewise::devices
