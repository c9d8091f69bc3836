// Notices a value that leaves the tape as a plain number and may come back as a constant, as in
// `x * math.exp(x)`. Leaving is harmless, as logging shows, so only a backward pass refuses.
#pragma once

#include "bindings/call_signature.h"
#include "bindings/tape.h"

namespace lanewise::bindings::tape {

/// Says that the elements of a tensor have been read. The user asked for plain values if it was
/// explicit, and then only the gradients of `lw.grad`, which are those of the whole function, mind.
void note_escape(const runtime::Tensor& tensor, bool is_explicit);
/// Says that `float(tensor)` gave this very object. Gives false if it can do no harm.
bool note_number(const runtime::Tensor& tensor, nb::handle number);

/// What a call has besides tracked tensors. A user's own function may hide any number.
Constants find_constants(std::span<const Input* const> inputs, bool hides_numbers);

/// Raises if a backward pass through these steps might miss a term. Later steps start afresh.
/// `arguments` are the leaves of `lw.grad`, and are empty for `backward`.
void check_escapes(std::span<const Step* const> steps, std::span<Leaf* const> arguments);

}  // namespace lanewise::bindings::tape
