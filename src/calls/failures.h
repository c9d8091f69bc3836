// The core's exceptions in one form, for the embedder to raise.
#pragma once

#include <exception>
#include <utility>

#include "support/error.h"

namespace lanewise::calls {

/// The number is the error's kind. From that of `Interrupted` on, it is instead a `TypeError`, a
/// `ValueError`, a `GradientError`, an `InternalError` or a `ReadOnlyError`. Any other exception is
/// thrown again.
std::pair<int, Error> classify(const std::exception_ptr& exception);

}  // namespace lanewise::calls
