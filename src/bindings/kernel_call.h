// One `kernel[grid](arguments)`, from Python's objects to the core.
#pragma once

#include "bindings/kernel.h"

namespace lanewise::bindings {

struct Origin : calls::KernelOrigin {
  /// A tuned kernel takes its best config.
  runtime::Command bind(runtime::Device& home) const override { return bind(home, nullptr); }
  runtime::Command bind(runtime::Device& home, const Config* config) const;

  nb::object self;
  nb::object grid;
  std::vector<nb::object> values;  ///< One for each parameter, and null for a tuned one.
};

/// Both read and compile the kernel if they must. The first has run it when it returns.
void launch_now(nb::handle kernel, nb::handle grid, const CallArguments& arguments);
runtime::Command bind_launch(nb::handle kernel, nb::handle grid, const CallArguments& arguments);

}  // namespace lanewise::bindings
