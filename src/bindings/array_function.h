// The native base of every function on arrays: its parameters, and what its traces hold of Python.
#pragma once

#include "bindings/parameters.h"
#include "calls/array_call.h"
#include "interpreter/orphans.h"

namespace lanewise::bindings {

/// The native form of the tracer's `Outcome`.
struct Trace : calls::Trace {
  /// One array or number among what the function returns.
  struct Output {
    /// `Value` is what a parameter was given, such as a container.
    enum class Kind : std::uint8_t { Result, Input, Value, Size };
    auto fields() { return std::tie(kind, source); }

    Kind kind = Kind::Result;
    std::variant<std::size_t, graph::Size> source;  ///< A position, but for a size.
  };

  Trace(std::span<const nb::object> objects, nb::handle outcome);
  void traverse(Visitor& visit) const;

  std::vector<Reference> objects;  ///< Those of the signature.
  std::vector<nb::object> captured;
  Dependencies dependencies;
  std::vector<Output> outputs;
  /// Makes the returned value from a tuple of the outputs. If None, there is one output or none.
  nb::object assemble;
  /// None, or says from a tuple of `conditioned` whether the trace serves a call.
  nb::object precondition;
  std::vector<Output> conditioned;
  /// What the next trace for this signature is told of the sizes seen so far.
  nb::object history;
  /// None, or why the trace serves only the call that made it.
  nb::object obstacle;
  /// None, or a function of the inputs. See `ArrayCall::find_link`.
  nb::object find_link;
  /// None, or says whether NumPy would still raise for the floating-point errors that it looks for.
  nb::object suits_numpy;
  /// None, or what to call with the inputs before a launch, if it looks for any. That gives what to
  /// call with the last result afterwards.
  nb::object watch_errors;
};

struct ArrayFunction : calls::ArrayFunction {
  /// Of a parameter. The numbers are shared with Python.
  enum class Kind : std::uint8_t {
    Value,    ///< A constant, an array, or a container of both.
    Int,      ///< A run-time scalar, or None.
    Float,    ///< The same.
    Operand,  ///< An array or a run-time scalar.
  };

  ArrayFunction(const std::string& name, const nb::sequence& described, calls::SizePolicy policy,
                bool is_built_in);

  void traverse(Visitor& visit) const;
  void clear();

  std::vector<Parameter> parameters;
  std::vector<Kind> kinds;
  std::optional<WatchedCache> watched;  ///< Null for a built-in one.
};

}  // namespace lanewise::bindings
