// What the tape and PyTorch's graph learn from the launches of kernels, which neither can
// differentiate.
#pragma once

#include "bindings/call.h"

namespace lanewise::bindings::tape {

/// Whether PyTorch records, and one of these requires a gradient.
bool concerns_autograd(std::span<const Origin::TorchTensor> tensors);

/// Notes its writes. If it reads a tensor that requires a gradient, what it writes becomes opaque,
/// so that a backward pass through it raises instead of missing a term. It need not be called
/// unless `is_in_use()` or `concerns_autograd`.
void note_launch(const Binding& binding);

}  // namespace lanewise::bindings::tape
