// Reads the text form that printer.h describes.
#pragma once

#include <string_view>

#include "ir/function.h"

namespace lanewise::ir {

/// Gives a verified function, or throws a Compile error with the line. `//` starts a comment, and a
/// value's name may be any word.
Function parse(std::string_view text);

}  // namespace lanewise::ir
