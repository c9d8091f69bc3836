// The frame of a pass: rebuilds a function op by op, through a builder.
#pragma once

#include <span>
#include <unordered_map>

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

  /// The same for the body of a `for` loop.
  Values inline_iteration(const Op& loop, Value* index, const Values& carried = {});

  /// Rewrites an old region into the builder's, whose arguments it gets, and gives the new yields.
  using Fill = std::function<Values(const Region& old, const Values& arguments)>;
  /// Builds an `if` or a loop like `op`, which may carry other values, and gives its results.
  Values rebuild_control(const Op& op, Values operands, const Fill& fill);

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
  /// Copies those of the ops that pass the test.
  void copy_if(std::span<Op* const> ops, const std::function<bool(const Op&)>& test);

  Builder& build;

 private:
  Values bound_;
};

/// The new forms of some old values.
using Bindings = std::unordered_map<const Value*, Value*>;

/// Builds the ops behind `old` again, back to the values that are `known` and those for which
/// `given` is not null. What it builds becomes known.
Value* recompute(Builder& build, Value* old, Bindings& known,
                 const std::function<Value*(Value*)>& given);

/// A deep copy, without the ops that earlier passes left behind.
Function clone(const Function& function);

}  // namespace lanewise::ir
