// A kernel's parameters, and the types of what is passed for them.
#pragma once

#include <cstdint>
#include <optional>

#include "bindings/python.h"
#include "ir/type.h"

namespace lanewise::bindings {

/// The native form of a `lanewise._reader.Parameter`.
struct KernelParameter {
  enum class Kind : std::uint8_t { Bool, Int, Float, Tensor, Constant, Any };

  explicit KernelParameter(nb::handle parameter);

  nb::object name;
  Kind kind;
  std::optional<ir::Scalar> dtype;
  nb::object default_value;  ///< Null if there is none.
  bool keyword_only;
  bool reinterprets;      ///< Whether `dtype` says how to read a tensor of any other type.
  bool is_optional;       ///< Whether it takes None, which is then a constant.
  bool is_tuned = false;  ///< Whether its value comes from a config.
  /// A constant int from the first to the second is passed at run time, and so compiles nothing.
  std::int64_t least_at_run_time = 0;
  std::int64_t greatest_at_run_time = -1;
};

/// All that the reader is told of one argument.
struct ArgumentType {
  KernelParameter::Kind kind = KernelParameter::Kind::Any;
  ir::Scalar dtype = ir::Scalar::Bool;
  int rank = 0;
  nb::object constant;
  nb::object key;  ///< The constant's `constant_key`.
};

}  // namespace lanewise::bindings
