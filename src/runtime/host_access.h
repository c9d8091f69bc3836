// The host's own reads and writes of tensors, which wait for queued launches and keep their order
// with recorded ones. Its callers hold the embedder's lock, and keep foreign memory pinned.
#pragma once

#include "runtime/tensor.h"

namespace lanewise::runtime {

Tensor allocate_tensor(Device& device, ir::Scalar dtype, Extents shape, bool is_zeroed);

/// Before the host reads a tensor's elements.
void await_elements(const Tensor& tensor);
/// Before it copies elements to `reader`. `home` is null for another library's array on the host.
void await_source(const View& source, Device* home, Device& reader);

/// Comes after `await_source`.
Tensor copy_to(Device& device, const View& source);

}  // namespace lanewise::runtime
