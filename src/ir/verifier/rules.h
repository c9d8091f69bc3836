// The verifier's rules for one op.
#pragma once

#include <span>
#include <stdexcept>

#include "ir/function.h"

namespace lanewise::ir::verifier {

/// Says what is wrong. The verifier adds where.
class BrokenRule : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

inline void require(bool condition, const char* cause) {
  if (!condition) throw BrokenRule(cause);
}

/// The numbers of operands, results, attributes and regions.
void check_arity(const Op& op);

// The ops that know a block's shape.
void check_moved_lanes(const Op& op);
void check_tile_arithmetic(const Op& op);
/// The types, once the shape is known to be right. `parameters` is indexed by value id.
void check_types(const Op& op, std::span<const Parameter* const> parameters);

}  // namespace lanewise::ir::verifier
