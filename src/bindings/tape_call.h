// Puts one call of an array function on the tape, be it `+` or a whole fused function.
#pragma once

#include "bindings/tape.h"
#include "runtime/array_program.h"

namespace lanewise::bindings::tape {

/// The backward passes that have been made of one trace.
class Derivatives;
class CallStep;

/// A call that is about to run, in which some tensor is tracked.
struct Call {
  const runtime::ArrayProgram& program;
  std::shared_ptr<Derivatives>& derivatives;  ///< Null until the first such call.
  std::span<const runtime::Argument> arguments;
  /// For each argument. It is null for a scalar, and for another library's array.
  std::span<const runtime::Tensor* const> tensors;
  const array::SymbolValues& symbols;
  runtime::Device& device;
  runtime::ArrayProgram::MachineFinder find_machine;
};

class CallRecorder {
 public:
  /// Saves what the backward pass will need. It raises for a call that cannot be differentiated.
  explicit CallRecorder(const Call& call);

  /// Once the call has run: gives its results, and the tensors that it wrote, their histories.
  void finish(std::span<const runtime::Tensor* const> results);

 private:
  void check_writes() const;
  void save(int argument);
  void record_write(int argument, std::size_t output);

  Call call_;
  std::shared_ptr<CallStep> step_;
  /// For each tracked argument that is written, what its lineage was before.
  std::vector<std::pair<const runtime::Lineage*, Edge>> earlier_;
};

}  // namespace lanewise::bindings::tape
