// The backward pass of one call of an array function, for the tape and for PyTorch's graph alike.
// It is made from the graph that the call ran, and so never runs the user's Python.
#pragma once

#include "autograd/tape.h"
#include "runtime/array_program.h"

namespace lanewise::autograd {

/// The backward passes that have been made of one trace.
class Derivatives;
struct CompiledPass;

/// All that has been compiled from one graph. Traces whose graphs are equal share it.
struct CompiledGraph {
  runtime::ArrayProgram program;
  std::shared_ptr<Derivatives> derivatives;  ///< Null until a call needs a gradient.
};

/// The graphs that one function has made lately.
class RecentGraphs {
 public:
  /// What an equal graph has compiled to, if it is among them.
  std::shared_ptr<CompiledGraph> compile(graph::Graph graph);

 private:
  std::vector<std::shared_ptr<CompiledGraph>> graphs_;  ///< The latest used comes first.
};

/// A call that is about to run.
struct Call {
  const runtime::ArrayProgram& program;
  std::shared_ptr<Derivatives>& derivatives;
  std::span<const runtime::Argument> arguments;
  const graph::SymbolValues& symbols;
  runtime::Device& device;
  runtime::ArrayProgram::MachineFinder find_machine;

  /// "'f' writes 'x'", for errors.
  std::string describe_write(int argument) const;
  /// Whether the call writes any byte of this range.
  bool writes_within(std::uintptr_t first_byte, std::uintptr_t end_byte) const;
};

class BackwardPass {
 public:
  /// `wanted` says of each argument whether it needs a gradient. It raises for a call that cannot
  /// be differentiated.
  BackwardPass(const Call& call, std::vector<bool> wanted);

  const graph::Graph& graph() const;
  /// The buffers, results or written arguments, that depend on what is wanted. There may be none.
  const std::vector<int>& outputs() const;
  /// The arguments that get a gradient.
  const std::vector<int>& targets() const;
  bool reads(int argument) const;
  /// Whether the call writes the argument with values that depend on what is wanted.
  bool has_output(int argument) const;

  /// It is told of the pass as a call like any other, and of that call's results.
  using Recorder = std::function<void(const Call&, std::span<const runtime::Tensor>)>;

  /// `saved` has an entry for each argument: what it held before the call, if the pass reads it.
  /// `seeds` are contiguous, one for each output, and some may be null. Gives a gradient for each
  /// target.
  Gradients run(std::span<const runtime::View* const> saved,
                std::span<const runtime::View* const> seeds, const Recorder& record = {}) const;

 private:
  CompiledPass& pass_for(std::span<const runtime::View* const> seeds, bool is_recorded) const;

  std::shared_ptr<Derivatives> derivatives_;
  CompiledPass* full_;
  runtime::Device* device_;
  runtime::ArrayProgram::MachineFinder find_machine_;
  graph::SymbolValues symbols_;
  std::vector<runtime::Argument> scalars_;
};

}  // namespace lanewise::autograd
