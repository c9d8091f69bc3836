// Which lane of a block is meant, in a form that keeps the addresses of a tile affine.
#pragma once

#include <functional>
#include <vector>

#include "ir/builder.h"

namespace lanewise::passes::tiles {

/// A constant plus multiples of counters.
struct Position {
  struct Term {
    ir::Value* counter;
    std::int64_t extent;  ///< The counter is below it, and not negative.
    std::int64_t stride;
  };

  std::vector<Term> terms;
  std::int64_t constant = 0;

  /// In row-major order, from a counter and an extent for each axis.
  static Position of(const std::vector<std::pair<ir::Value*, std::int64_t>>& coordinates);
  ir::Value* value(ir::Builder& build) const;
  /// The lane of a `rearrange`'s operand that this lane of its result is. It divides only where the
  /// counters do not follow the view's axes.
  Position in_source(ir::Builder& build, const ir::Op& rearrange) const;
};

using NestBody = std::function<ir::Values(const Position& position, const ir::Values& carried)>;

/// A loop for each extent, the outermost first, which together visit a block's lanes in order.
ir::Values build_nest(ir::Builder& build, const ir::Numbers& extents, const ir::Values& initial,
                      ir::LoopKind kind, const NestBody& body);

}  // namespace lanewise::passes::tiles
