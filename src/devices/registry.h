// The devices, by name.
#pragma once

#include <optional>
#include <string_view>
#include <tuple>

#include "devices/cpu/device.h"

namespace lanewise::devices {

/// Throws a Device error for a name that is unknown, or whose device cannot be opened.
runtime::Device& open(std::string_view name);

cpu::Device& cpu_device();

/// The fields of `lanewise.Device.gpu`. Null unless a GPU's driver runs the device.
using GpuDescription =
    std::tuple<std::string, std::string, bool, std::int64_t, std::int64_t, int, std::int64_t, bool>;
std::optional<GpuDescription> describe_gpu(std::string_view name);

/// The thread's choice, or else the environment's. Throws a Device error if that is bad.
runtime::Device& current();
/// Makes this thread's choice, or drops it. Gives the one before.
std::optional<std::string> choose(const std::optional<std::string>& name);
/// For when `LANEWISE_DEVICE` or `LANEWISE_CPU` may have changed.
void follow_environment();

/// That of the CPU, and those of the open GPUs.
void for_each_queue(void (*visit)(runtime::Queue& queue));
void empty_cache(std::string_view name);
/// Makes every device load or compile its code again.
void forget_code();

}  // namespace lanewise::devices
