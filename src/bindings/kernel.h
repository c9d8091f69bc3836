// The native base of a kernel, and one `kernel[grid](arguments)`.
#pragma once

#include "bindings/parameters.h"
#include "calls/kernel.h"

namespace lanewise::bindings {

/// The native form of a `lanewise.Config`.
struct Config {
  auto fields() { return std::tie(values, warps); }

  std::vector<std::pair<std::size_t, nb::object>> values;  ///< For every tuned parameter.
  int warps = 0;                                           ///< Zero if it names none.
};

/// Its guards are all `Dependencies`.
struct Kernel : calls::Kernel {
  Kernel(const std::string& title, const nb::sequence& described);
  /// Makes this a tuned kernel, before its first launch.
  void tune(std::vector<Config> given, std::vector<std::size_t> key);
  void traverse(Visitor& visit) const;
  void clear();

  std::vector<Parameter> signature;  ///< No caller has the default of a tuned one.
  std::vector<Config> configs;       ///< Empty unless it is tuned.
};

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
