// The native base of a kernel: its parameters, and the IR that has been read for it so far.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "bindings/dependency.h"
#include "bindings/kernel_parameter.h"
#include "bindings/scalars.h"
#include "bindings/tuning.h"
#include "runtime/launch.h"

namespace lanewise::bindings {

/// As a `lanewise._reader.Argument`.
nb::object describe_to_reader(const ArgumentType& type);

/// The kernel's IR for one list of argument types.
struct Reading {
  std::vector<ArgumentType> types;
  std::vector<Dependency> dependencies;
  std::shared_ptr<runtime::LaunchTable> launches;
  std::uint64_t last_used = 0;
};

class Kernel {
 public:
  Kernel(const nb::str& name, const nb::sequence& parameters);

  const std::string& name() const { return name_; }
  std::span<const KernelParameter> parameters() const { return parameters_; }

  /// Calls `self._read` unless there is a reading for these types whose dependencies still hold.
  /// Null if that has called `pass_at_run_time` instead, so that the types are out of date.
  std::shared_ptr<Reading> reading_for(nb::handle self, std::span<const ArgumentType> types);
  void forget();
  /// From now on, an int for that constexpr is passed at run time if it lies within these.
  void pass_at_run_time(std::size_t parameter, std::int64_t least, std::int64_t greatest);

  /// The device that `self._open_device()` names, if the kernel asks for one. Otherwise null.
  runtime::Device* own_device(nb::handle self);

  runtime::LaunchRules rules;
  bool asks_for_device = false;

  int traverse(visitproc visit, void* arg) const;
  void clear();

  /// Makes this a tuned kernel, before its first launch. See `Tuning` for the arguments.
  void tune(const nb::sequence& configs, const nb::sequence& key);
  std::unique_ptr<Tuning> tuning;  ///< Null unless it is tuned.

 private:
  using Readings = std::unordered_multimap<std::size_t, std::shared_ptr<Reading>>;

  Readings::iterator find(std::span<const ArgumentType> types);
  void remember(const std::shared_ptr<Reading>& reading);

  std::string name_;
  std::vector<KernelParameter> parameters_;
  Readings readings_;
  std::shared_ptr<Reading> latest_;  ///< One of `readings_`, or null.
  std::uint64_t uses_ = 0;
  runtime::Device* own_device_ = nullptr;
};

}  // namespace lanewise::bindings
