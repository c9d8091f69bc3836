// The native base of a kernel: its parameters and its configs.
#pragma once

#include "bindings/parameters.h"
#include "calls/kernel.h"
#include "interpreter/orphans.h"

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
  void for_each_entry(const WatchedCache::Visit& visit);

  std::vector<Parameter> signature;  ///< No caller has the default of a tuned one.
  std::vector<Config> configs;       ///< Empty unless it is tuned.
  WatchedCache watched{std::bind_front(&Kernel::for_each_entry, this)};
};

}  // namespace lanewise::bindings
