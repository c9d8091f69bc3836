// The places in compiled code that speak to the host: checks that can fail, and prints.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/function.h"

namespace lanewise::ir {

/// Every failure's details end with the program's x, y and z and the thread's index in it.
enum class SiteKind : std::uint8_t {
  Bounds,           ///< Details: index, limit. `text` names the buffer.
  Assertion,        ///< `text` is the message.
  PartialBarrier,   ///< Details: threads that arrived, threads that had not returned.
  DivergentMatrix,  ///< The lanes of a SIMD group disagreed about a matrix.
  Print,            ///< Details: the operands' bits, and no position. `text` is the format.
};

/// The message of the one assertion whose failure is a Bounds error.
inline constexpr const char* kTakeFailure = "take: an index is out of bounds for its axis";

struct Site {
  SiteKind kind = SiteKind::Bounds;
  Location location;
  std::string text;
  int axis = -1;              ///< For `Bounds` on one axis of a tensor.
  bool writes = false;        ///< For `Bounds`.
  std::vector<Scalar> types;  ///< For `Print`.
};

using Sites = std::vector<Site>;

}  // namespace lanewise::ir
