// The native base of every function on arrays, be it `+` or a user's `@lw.fuse`: its parameters,
// and the traces that have been made of it so far.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "bindings/call_signature.h"
#include "bindings/dependency.h"
#include "runtime/array_program.h"

namespace lanewise::bindings {

namespace tape {
class Derivatives;
}

/// The native form of a `lanewise._arrays.function.Parameter`, whose numbers these share.
struct ArrayParameter {
  enum class Kind : std::uint8_t {
    Value,    ///< A constant, an array, or a container of both.
    Int,      ///< A run-time scalar, or None.
    Float,    ///< The same.
    Operand,  ///< An array or a run-time scalar.
  };
  enum class Passing : std::uint8_t { Position, Either, OtherPositions, Keyword, OtherKeywords };

  explicit ArrayParameter(nb::handle parameter);

  nb::object name;
  Kind kind;
  Passing passing;
  nb::object default_value;  ///< Null if there is none.
};

/// All that has been compiled from one graph. Traces whose graphs are equal share it.
struct CompiledGraph {
  runtime::ArrayProgram program;
  std::shared_ptr<tape::Derivatives> derivatives;
};

/// What a function did for one signature. The native form of a `lanewise._arrays.tracing.Outcome`.
struct Trace {
  /// One array among what the function returns.
  struct Output {
    /// `Value` is what a parameter was given, such as a container.
    enum class Kind : std::uint8_t { Result, Input, Value };
    Kind kind;
    std::size_t position = 0;
  };

  Trace(const SignatureKey& signature, nb::handle outcome, std::shared_ptr<CompiledGraph> code);
  int traverse(visitproc visit, void* arg) const;

  SignatureKey key;
  std::shared_ptr<CompiledGraph> compiled;
  /// Its arguments are the signature's inputs, and then the captured arrays and numbers.
  runtime::ArrayProgram& program = compiled->program;
  std::shared_ptr<tape::Derivatives>& derivatives = compiled->derivatives;
  std::vector<nb::object> captured;
  std::vector<Dependency> dependencies;
  std::vector<Output> outputs;
  /// Makes the returned value from a tuple of the outputs. If None, there is one output or none.
  nb::object assemble;
  /// What the next trace for this key is told of the sizes seen so far.
  nb::object history;
  /// None, or why the trace serves only the call that made it.
  nb::object obstacle;
  std::uint64_t last_used = 0;
};

class ArrayFunction {
 public:
  ArrayFunction(const nb::str& name, const nb::sequence& parameters, int policy, bool is_built_in);

  const std::string& name() const { return name_; }
  const std::vector<ArrayParameter>& parameters() const { return parameters_; }
  SizePolicy policy() const { return policy_; }
  /// If so, a trace serves callers on many lines, so the lines that it holds mean nothing.
  bool is_built_in() const { return is_built_in_; }

  /// The traces whose keys have this hash, oldest first, and then null. Python code and so other
  /// threads may run between two calls, which is why there is no iterator.
  std::shared_ptr<Trace> candidate(std::size_t hash, std::size_t position) const;
  void touch(Trace& trace) { trace.last_used = ++uses_; }
  void remember(const std::shared_ptr<Trace>& trace);
  void drop(const std::shared_ptr<Trace>& trace);

  /// What an equal graph has compiled to, if the function has made one lately.
  std::shared_ptr<CompiledGraph> compile(array::Graph graph);

  int traverse(visitproc visit, void* arg) const;
  void clear();

 private:
  /// Drops the traces of arguments, such as models, that only those traces still hold.
  void drop_orphans();

  using Traces = std::unordered_map<std::size_t, std::vector<std::shared_ptr<Trace>>>;

  std::string name_;
  std::vector<ArrayParameter> parameters_;
  SizePolicy policy_;
  bool is_built_in_;
  Traces traces_;
  std::vector<std::shared_ptr<CompiledGraph>> graphs_;  ///< The latest used comes first.
  std::size_t count_ = 0;
  std::uint64_t uses_ = 0;
};

}  // namespace lanewise::bindings
