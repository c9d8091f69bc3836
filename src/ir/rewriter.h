// The frame of a pass: rebuilds a function op by op, through a builder.
#pragma once

#include <span>

#include "ir/builder.h"
#include "support/scopes.h"

namespace lanewise::ir {

/// Copies every op unless a subclass's `rewrite` does otherwise. Old and new ops live in the same
/// function, and a value that was never bound stands for itself.
class Rewriter : Immovable {
 public:
  explicit Rewriter(Builder& builder) : build(builder) {}
  virtual ~Rewriter() = default;

  /// Replaces the function's body with its rewritten form.
  void run();

  /// Rewrites the ops of `source` into the builder's region, and gives the new yields.
  Values inline_region(const Region& source, std::span<Value* const> arguments = {});

  Value* lookup(Value* old) const;
  Values lookup(std::span<Value* const> old) const;
  void bind(const Value* old, Value* fresh);
  void bind(std::span<Value* const> old, std::span<Value* const> fresh);

 protected:
  /// Builds what `op` becomes and binds its results. The builder is at the op's location.
  virtual void rewrite(const Op& op) { copy(op); }
  /// Rebuilds `op` as it is, with its regions rewritten.
  void copy(const Op& op) { copy(op, lookup(op.operands)); }
  void copy(const Op& op, Values operands);

  Builder& build;

 private:
  Values copy_control(const Op& op, const Values& operands);

  Values bound_;
};

/// A deep copy, without the ops that earlier passes left behind.
Function clone(const Function& function);

}  // namespace lanewise::ir
