// The native base of a kernel: its parameters, and the IR that has been read for it so far.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "bindings/dependency.h"
#include "bindings/parameters.h"
#include "runtime/launch.h"
#include "runtime/tuning.h"

namespace lanewise::bindings {

struct KernelParameter : Parameter {
  /// The numbers are shared with Python.
  enum class Kind : std::uint8_t { Bool, Int, Float, Tensor, Constant, Any };

  explicit KernelParameter(nb::handle fields);

  Kind kind;
  std::optional<ir::Scalar> dtype;
  bool reinterprets;      ///< Whether `dtype` says how to read a tensor of any other type.
  bool is_optional;       ///< Whether it takes None, which is then a constant.
  bool is_tuned = false;  ///< If so, a config gives its value, and no caller has its default.
  /// A constant int from the first to the second is passed at run time, and so compiles nothing.
  std::int64_t least_at_run_time = 0;
  std::int64_t greatest_at_run_time = -1;
};

/// All that the reader is told of one argument.
struct ArgumentType {
  /// As the reader's `Argument`.
  nb::object describe() const;

  KernelParameter::Kind kind = KernelParameter::Kind::Any;
  ir::Scalar dtype = ir::Scalar::Bool;
  int rank = 0;
  nb::object constant;
  nb::object key;  ///< The constant's `constant_key`.
};

/// The kernel's IR for one list of argument types.
struct TypedKernel : Dependencies, runtime::Cached {
  using Dependencies::Dependencies;
  std::vector<ArgumentType> types;
  std::shared_ptr<runtime::LaunchTable> launches;
};

/// The native form of a `lanewise.Config`.
struct Config {
  std::vector<std::pair<std::size_t, nb::object>> values;  ///< For every tuned parameter.
  int warps = 0;                                           ///< Zero if it names none.
};

/// Its guard is a `Dependencies`.
struct KernelWinner : runtime::Winner {
  std::vector<nb::object> constants;
};

struct Kernel {
  Kernel(std::string name, const nb::sequence& described);

  /// Calls `self._read` unless it has IR for these types whose dependencies still hold. Null if
  /// that has changed which ints are passed at run time instead, so that the types are out of date.
  std::shared_ptr<TypedKernel> typed_for(nb::handle self, std::span<const ArgumentType> types);
  void forget();

  /// Makes this a tuned kernel, before its first launch. A config is a dict from parameters'
  /// positions to values, with a number of warps.
  void tune(const std::vector<std::pair<nb::dict, int>>& given, std::vector<std::size_t> key);

  void traverse(Visitor& visit) const;
  void clear();

  std::string name;
  std::vector<KernelParameter> parameters;
  runtime::LaunchRules rules;
  /// Whether it runs on the device that `self._open_device()` names, and that once it is known.
  bool asks_for_device = false;
  runtime::Device* own_device = nullptr;

  std::vector<Config> configs;          ///< Empty unless it is tuned.
  std::vector<std::size_t> tuning_key;  ///< The parameters whose values, or shapes, choose one.
  runtime::Tuner tuner;

 private:
  runtime::BoundedCache<TypedKernel, 1024> typed_;
  std::shared_ptr<TypedKernel> latest_;  ///< One of `typed_`, or null.
};

}  // namespace lanewise::bindings
