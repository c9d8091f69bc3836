#pragma once

#include "passes/common/pass.h"

namespace lanewise::passes::cpu {

/// Where shared memory only holds copies of tensors that the kernel does not write, as a stencil's
/// or a product's tiles do, reads the tensors in its place. A CPU's cache does the same job. The
/// barriers then go, and the threads are merged; if they cannot be, nothing changes.
///
/// The copying's checks stay, in an `if` with the text "ahead", which `loop_over_programs` runs for
/// the whole task first. They vouch for the new loads, and a launch that proves them pays nothing.
void forward_shared_copies(ir::Function& function, Context& context);

}  // namespace lanewise::passes::cpu
