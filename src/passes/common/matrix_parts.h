// For a pass that replaces each matrix with a few ordinary values.
#pragma once

#include <functional>
#include <span>
#include <unordered_map>

#include "ir/rewriter.h"

namespace lanewise::passes::inline common {

/// The new values of each old matrix: `count` parts, of `lanes` lanes each.
class MatrixParts {
 public:
  MatrixParts(ir::Rewriter& rewriter, ir::Builder& build, int count, int lanes)
      : rewriter_(rewriter), build_(build), count_(count), lanes_(lanes) {}

  /// A matrix's parts, or just the one new value of anything else.
  ir::Values of(ir::Value* old);
  void bind(const ir::Value* old, ir::Values parts);

  /// The parts of an element-wise op's result.
  ir::Values map(const ir::Op& op);
  /// Rebuilds an `if` or a loop so that it carries parts. `rewrite` gets each op within it.
  void rewrite_control(const ir::Op& op, const std::function<void(const ir::Op&)>& rewrite);

 private:
  ir::Values flatten(std::span<ir::Value* const> old);
  void distribute(std::span<ir::Value* const> old, std::span<ir::Value* const> flat);

  ir::Rewriter& rewriter_;
  ir::Builder& build_;
  int count_;
  int lanes_;
  std::unordered_map<const ir::Value*, ir::Values> parts_;
};

}  // namespace lanewise::passes::inline common
