// The host's own reads and writes of tensors, which wait for queued launches and keep their order
// with recorded ones. Its callers hold the embedder's lock.
#pragma once

#include <string>

#include "calls/array.h"

namespace lanewise::calls {

runtime::Tensor allocate(runtime::Extents shape, ir::Scalar dtype, const std::string& device,
                         bool is_zeroed);
runtime::Tensor copy_to(runtime::Device& device, const Array& source);
/// Memory of a GPU's own stays on that device, whichever is named. For a PyTorch tensor, `loan` is
/// what the result is to hold of it.
runtime::Tensor share(runtime::Device& named, const Array& source, const runtime::Pin& loan);

// In these, `tensor` is a Tensor.

/// Before the host reads its elements.
void await_elements(const Array& tensor);
void assign(const Array& tensor, const Array& source);
/// `destination` is a new array with its shape and dtype.
void fetch(const Array& tensor, const Array& destination);
/// The user may write through it at any time, and Lanewise only now.
std::uintptr_t host_address(const Array& tensor, bool is_for_user);

}  // namespace lanewise::calls
