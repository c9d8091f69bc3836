// Tells one build of the compiler from another, so that cached code never outlives its compiler.
#pragma once

#include <string>

namespace lanewise::runtime {

/// The linker's hash of the binary that holds the core. Without one, that file's identity, size and
/// time. Empty if there is no way to tell.
std::string build_id();

}  // namespace lanewise::runtime
