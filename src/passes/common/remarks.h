// What the passes tell a kernel's author about each line.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/function.h"

namespace lanewise::passes::inline common {

enum class RemarkKind : std::uint8_t {
  Vectorized,  ///< "vectorised across threads: 32 lanes, as 2 vectors of 16"
  Scalar,      ///< "the loop stays scalar: ..." with the reason
  Cost,        ///< What the planner weighed: "with vectors across threads, about 7% of ..."
  Access,      ///< "load from X is contiguous"; or broadcast, shuffled, gathered, scattered, scalar
  Bounds,      ///< "the index into X is proved at launch"; or at compile time, or checked
};

struct Remark {
  RemarkKind kind = RemarkKind::Vectorized;
  ir::Location location;
  std::string text;
};

using Remarks = std::vector<Remark>;

}  // namespace lanewise::passes::inline common
