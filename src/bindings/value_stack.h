// The variables and operands of a running Python frame, which no public interface shows. A trace
// function needs them to see what an instruction is about to work on.
#pragma once

#include <nanobind/nanobind.h>

namespace lanewise::bindings {

void bind_value_stack(nanobind::module_& module);

}  // namespace lanewise::bindings
