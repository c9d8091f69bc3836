// What the emitters of one stage share: the builder, the terms, and the thread that runs the code.
#pragma once

#include "fusion/gpu/layout.h"
#include "fusion/term_emitter.h"

namespace lanewise::array::gpu {

struct Writer {
  const Program& program;
  const Group& group;
  ir::Builder& build;
  TermEmitter& terms;
  int threads = 1;
  /// Shared arrays for passing use. Whoever reads one ends with a barrier.
  std::map<ir::Scalar, ir::Value*> scratch;

  ir::Value* thread() const;
  ir::Value* digit(Digit digit) const;
  ir::Value* is_used(const Layout& layout) const;
  void barrier() const;
  /// Whether `index` is below the variable's extent. The index is below that extent rounded up to
  /// a multiple of `step`.
  ir::Value* is_inside(ir::Value* index, const Size& variable, std::int64_t step) const;

  using Body = std::function<ir::Values(const ir::Values& carried)>;
  /// Runs `body` for this thread's share of the loops. Threads may take different paths.
  ir::Values share(std::span<const SharedLoop> loops, const ir::Values& initial,
                   const Body& body) const;
  /// Runs `body` for every `step`th value of the variable, on all threads alike. Where
  /// `is_one_step`, it runs once even if there is no value.
  void in_steps(const Size& variable, std::int64_t step, bool is_one_step,
                const std::function<void(ir::Value* first)>& body) const;
};

}  // namespace lanewise::array::gpu
