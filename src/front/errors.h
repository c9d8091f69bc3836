// The compile errors of a front end, which Python tells apart by class.
#pragma once

#include "support/error.h"

namespace lanewise::front {

/// A value has the wrong type for what is done with it.
class TypeError : public Error {
 public:
  TypeError(const std::string& cause, SourceSpan span, std::string mend)
      : Error(ErrorKind::Compile, cause, std::move(span), std::move(mend)) {}
};

/// A compile-time value is not one of those allowed, or is past a limit.
class ValueError : public Error {
 public:
  ValueError(const std::string& cause, SourceSpan span, std::string mend)
      : Error(ErrorKind::Compile, cause, std::move(span), std::move(mend)) {}
};

}  // namespace lanewise::front
