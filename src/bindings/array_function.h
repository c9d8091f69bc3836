// The native base of every function on arrays, be it `+` or a user's `@lw.fuse`: its parameters,
// and the traces that have been made of it so far.
#pragma once

#include <memory>
#include <vector>

#include "autograd/backward_pass.h"
#include "bindings/call_signature.h"
#include "bindings/dependency.h"
#include "bindings/parameters.h"
#include "runtime/bounded_cache.h"

namespace lanewise::bindings {

struct ArrayParameter : Parameter {
  /// The numbers are shared with Python.
  enum class Kind : std::uint8_t {
    Value,    ///< A constant, an array, or a container of both.
    Int,      ///< A run-time scalar, or None.
    Float,    ///< The same.
    Operand,  ///< An array or a run-time scalar.
  };

  explicit ArrayParameter(nb::handle fields)
      : Parameter(fields), kind(static_cast<Kind>(nb::cast<int>(fields[1]))) {}

  Kind kind;
};

/// What a function did for one signature. The native form of the tracer's `Outcome`.
struct Trace : runtime::Cached {
  /// One array among what the function returns.
  struct Output {
    /// `Value` is what a parameter was given, such as a container.
    enum class Kind : std::uint8_t { Result, Input, Value, Size };
    explicit Output(nb::handle pair);
    Kind kind;
    std::size_t position = 0;
    graph::Size size;
  };

  Trace(const SignatureKey& signature, nb::handle outcome,
        std::shared_ptr<autograd::CompiledGraph> code);
  void traverse(Visitor& visit) const;

  SignatureKey key;
  std::shared_ptr<autograd::CompiledGraph> compiled;
  /// Its arguments are the signature's inputs, and then the captured arrays and numbers.
  runtime::ArrayProgram& program = compiled->program;
  std::vector<nb::object> captured;
  Dependencies dependencies;
  std::vector<Output> outputs;
  /// Makes the returned value from a tuple of the outputs. If None, there is one output or none.
  nb::object assemble;
  /// None, or says from a tuple of `conditioned` whether the trace serves a call.
  nb::object precondition;
  std::vector<Output> conditioned;
  /// What the next trace for this key is told of the sizes seen so far.
  nb::object history;
  /// None, or why the trace serves only the call that made it.
  nb::object obstacle;
};

struct ArrayFunction {
  ArrayFunction(std::string name, const nb::sequence& described, int policy, bool is_built_in);

  /// Drops the traces of arguments, such as models, that only those traces still hold.
  void drop_orphans();
  void traverse(Visitor& visit) const;
  void clear();

  std::string name;
  std::vector<ArrayParameter> parameters;
  SizePolicy policy;
  /// If so, a trace serves callers on many lines, so the lines that it holds mean nothing.
  bool is_built_in;
  runtime::BoundedCache<Trace, 1024> traces;
  autograd::RecentGraphs graphs;
};

}  // namespace lanewise::bindings
