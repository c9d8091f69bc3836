// The two kinds of failure: the user's, which carry a source line, and our own.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>

namespace lanewise::inline support {

/// A part of one source line. Lines count from 1, and 0 means unknown. Columns are offsets in
/// the line's UTF-8 bytes, as in Python's AST.
struct SourceSpan {
  std::string file;
  int line = 0;
  int column = 0;
  int end_column = 0;

  auto fields() { return std::tie(file, line, column, end_column); }
};

/// Each kind is one exception class in Python.
enum class ErrorKind : std::uint8_t {
  Compile,
  Bounds,
  Launch,
  Device,
  Assertion,      ///< A failed `assert`, or a `range` whose step is zero.
  Divergence,     ///< A barrier or matrix operation that only some threads reach.
  Race,           ///< Found by the simulator.
  Uninitialized,  ///< Found by the simulator.
  Interrupted,
};

/// Something that the user can mend. `what()` is the cause alone.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& cause, SourceSpan span = {}, std::string mend = {})
      : std::runtime_error(cause), kind(kind), span(std::move(span)), mend(std::move(mend)) {}

  ErrorKind kind;
  SourceSpan span;
  std::string mend;
  std::string kernel;  ///< Filled in by whoever knows it, on the way out.
};

/// A fault in Lanewise itself.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

inline void ensure(bool condition, const char* what) {
  if (!condition) throw InternalError(what);
}

}  // namespace lanewise::inline support
