// One `kernel[grid](arguments)`, from Python objects to an executable and its words.
#pragma once

#include "bindings/kernel.h"
#include "runtime/command.h"

namespace lanewise::bindings {

/// The origin of every command that has one.
struct KernelCall : runtime::Origin {
  /// A tuned kernel takes its best config.
  runtime::Command bind(runtime::Device& home) const override { return bind(home, nullptr); }
  runtime::Command bind(runtime::Device& home, const Config* config) const;
  const Kernel& native() const { return *nb::inst_ptr<Kernel>(kernel); }

  nb::object kernel;
  nb::object grid;
  std::vector<nb::object> values;  ///< One for each parameter, and null for a tuned one.
};

/// A launch that needs a config.
struct TuningRequest {
  KernelCall call;
  runtime::Device* device;
  nb::list types;  ///< What the reader would be told, and None for a tuned parameter.
  nb::list key;
};

/// Both read and compile the kernel if they must. The first has run it when it returns.
void launch_now(nb::handle kernel, nb::handle grid, const CallArguments& arguments);
runtime::Command bind_launch(nb::handle kernel, nb::handle grid, const CallArguments& arguments);

}  // namespace lanewise::bindings
