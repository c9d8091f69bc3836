#pragma once

#include "bindings/python.h"
#include "emit/c_family/listing.h"

namespace lanewise::bindings {

/// From Python's functions for a line's text and a span's variable. The result is used with the
/// GIL.
inline emit::c_family::Listing listing_from(const nb::callable& line,
                                            const nb::callable& variable) {
  return {[=](const SourceSpan& span) { return to_text(call(line, span.file, span.line)); },
          [=](const SourceSpan& span) {
            return to_text(call(variable, span.file, span.line, span.column, span.end_column));
          }};
}

}  // namespace lanewise::bindings
