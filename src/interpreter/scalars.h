// Numbers as a launch takes them: Python's, NumPy's, and anything with `__index__`.
#pragma once

#include "interpreter/casters.h"

namespace lanewise::interpreter {

/// The numbers are those of a kernel's parameters' kinds.
enum class ScalarKind : std::uint8_t { Bool, Int, Float };

/// Null for what is not a number, and for every array, even one of no axes.
std::optional<ScalarKind> scalar_kind(nb::handle object);

/// Of a `ScalarKind::Int`. Null if it does not fit.
std::optional<std::int64_t> to_int64(nb::handle object);
/// Of any scalar. Null if it does not fit.
std::optional<double> to_double(nb::handle object);

}  // namespace lanewise::interpreter
