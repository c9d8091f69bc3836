// How the elements of two buffers may coincide.
#pragma once

#include <cstdint>

#include "ir/function.h"

namespace lanewise::analysis {

enum class Overlap : std::uint8_t {
  None,
  Same,     ///< Equal indices name one element, and different indices different elements.
  Unknown,  ///< Any two indices may name one element.
};

Overlap overlap(const ir::Function& function, const ir::Value* first, const ir::Value* second);

}  // namespace lanewise::analysis
