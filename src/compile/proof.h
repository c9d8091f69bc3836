// What a launch shows of itself, by which its code is chosen.
#pragma once

#include <cstdint>
#include <vector>

namespace lanewise::compile {

/// One bit for each thing that may be true of a launch, such as that an access is in bounds, or
/// that an integer fits in 32 bits. Code made for some claims is right for every launch that proves
/// at least those. Missing bits are zeros, and no claims at all is always right.
using Claims = std::vector<std::uint64_t>;

/// It follows from the grid, sizes and integer scalars. Addresses and floats play no part.
struct Proof {
  Claims claims;
  /// Rough totals for the whole launch, counting every branch as taken.
  double operations = 0;  ///< Scalar instructions; a loop of unknown length counts as a long one.
  double flops = 0;
  double bytes = 0;  ///< Read from and written to tensors, each tensor counted at most once a way.
  Claims
      guesses;  ///< The bits that fix a scalar's value, and which few variants may therefore use.
};

}  // namespace lanewise::compile
