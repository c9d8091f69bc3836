// Notices a value that leaves the tape as a plain number and may come back as a constant, as in
// `x * math.exp(x)`. Leaving is harmless, as logging shows, so only a backward pass refuses.
#pragma once

#include <span>

#include "autograd/tape.h"
#include "support/error.h"

namespace lanewise::autograd {

/// Raised by a backward pass, but about the line at which a value escaped.
struct EscapeError : GradientError {
  EscapeError(const GradientError& error, SourceSpan span)
      : GradientError(error), span(std::move(span)) {}
  SourceSpan span;
};

/// Says that the elements of a tensor have been read. The user asked for plain values if it was
/// explicit, and then only the gradients of `lw.grad`, which are those of the whole function, mind.
/// `locate` gives the user's line, and is called only if a backward pass may need that.
void note_escape(const runtime::Tensor& tensor, bool is_explicit, SourceSpan (*locate)());
/// Whether it matters if a step has constants. If not, it may be taken to have some.
bool has_open_escapes();

/// Raises if a backward pass through these steps might miss a term. Later steps start afresh.
/// `arguments` are the leaves of `lw.grad`, and are empty for `backward`.
void check_escapes(std::span<const Step* const> steps, std::span<Leaf* const> arguments);

}  // namespace lanewise::autograd
