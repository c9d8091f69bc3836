// What all of the bindings share.
#pragma once

#include "bindings/casters.h"
#include "interpreter/bridge.h"

namespace lanewise::bindings {

using namespace interpreter;

inline constinit Lazy tensor_class(hooks, "tensor_class");

inline std::string to_text(nb::handle string) {
  return nb::cast<std::string>(string);
}

/// For errors: "None", "3.5 (a float)" or "a list".
inline std::string describe_object(nb::handle object) {
  return to_text(hooks.ask("describe_object", object));
}

}  // namespace lanewise::bindings
