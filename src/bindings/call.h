// One `kernel[grid](arguments)`, from Python objects to an executable and its words.
#pragma once

#include "bindings/arrays.h"
#include "bindings/kernel.h"

namespace lanewise::bindings {

/// Arguments as CPython's vectorcall passes them: the values of `keywords` follow the positional.
struct CallArguments {
  PyObject* const* values;
  std::size_t positional;
  PyObject* keywords;  ///< A tuple of names, or null.
};

/// A launch that is ready to run, any number of times. Python knows it as `_core.BoundLaunch`.
struct Binding {
  runtime::BoundLaunch launch;
  runtime::Device* device;
  ir::Specialization specialization;
  /// Whoever runs the launch passes each to `bump_torch_version`.
  std::vector<nb::object> written_torch_tensors;
};

/// Both read and compile the kernel if they must. The first has run it when it returns.
void launch_now(nb::handle kernel, nb::handle grid, const CallArguments& arguments);
Binding bind_launch(nb::handle kernel, nb::handle grid, const CallArguments& arguments);

}  // namespace lanewise::bindings
