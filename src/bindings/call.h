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

/// What a kernel's launch was made from, so that it can be bound again. An array operation has
/// only its PyTorch tensors and its dependencies here.
struct Origin {
  /// Or a Tensor that shares the memory of one.
  struct TorchTensor {
    nb::object object;
    runtime::View view;
  };

  nb::object kernel;
  nb::object grid;
  std::vector<nb::object> values;  ///< One for each parameter, and null for a tuned one.

  // What the launch took for granted.
  std::shared_ptr<Reading> reading;
  int configuration = 0;
  std::vector<TorchTensor> torch_tensors;
  std::shared_ptr<std::vector<Dependency>> dependencies;  ///< Of a fused function, or null.
};

/// A launch that is ready to run, any number of times. Python knows it as `_core.BoundLaunch`.
struct Binding {
  runtime::BoundLaunch launch;
  runtime::Device* device;
  ir::Specialization specialization;
  /// Whoever runs the launch passes each to `torch::bump_version`.
  std::vector<nb::object> written_torch_tensors;
  Origin origin;
  /// Whether a graph has added an owner for each tensor, to hold what replaces it.
  bool has_replacements = false;
  /// Whether it was bound outside `lw.no_grad`.
  bool records_gradients = false;
};

/// Both read and compile the kernel if they must. The first has run it when it returns.
void launch_now(nb::handle kernel, nb::handle grid, const CallArguments& arguments);
Binding bind_launch(nb::handle kernel, nb::handle grid, const CallArguments& arguments);

/// Binds the origin's kernel, grid and values as they are now. `home` stands for the current
/// device. A tuned kernel takes `config` if there is one, and otherwise its best.
Binding bind_again(const Origin& origin, runtime::Device& home, const Config* config = nullptr);

/// A binding does not pin them, so that a graph can follow them from one run to the next.
Pins pin_torch_tensors(std::span<const Origin::TorchTensor> tensors);

/// Gives an error the line that is running outside Lanewise, unless it has one.
void locate_at_caller(Error& error);

/// Throws a launch error at that line.
[[noreturn]] void refuse_at_caller(const std::string& cause, const std::string& mend = {},
                                   const std::string& kernel = {});

}  // namespace lanewise::bindings
