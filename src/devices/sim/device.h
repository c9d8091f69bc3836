// The `sim` device.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "devices/sim/simulator.h"
#include "runtime/device.h"

namespace lanewise::devices::sim {

std::unique_ptr<runtime::Device> make_device();

/// By name, the sums over every launch that the device has finished in this process.
std::vector<std::pair<std::string_view, std::uint64_t>> total_counts();

}  // namespace lanewise::devices::sim
