// The mark that a declaration in a loop leaves, since the array itself stands outside all loops.
#pragma once

#include <string_view>

#include "ir/function.h"

namespace lanewise::ir {

/// The text of a `store` whose mask is false. From there on, its array counts as unwritten again.
inline constexpr std::string_view kRenewal = "renew";

inline bool is_renewal(const Op& op) {
  return op.is(Opcode::Store) && op.text == kRenewal;
}

}  // namespace lanewise::ir
