#pragma once

#include "ir/function.h"
#include "support/target.h"

namespace lanewise::passes::cpu {

/// On x86, gives a light loop that fills a tensor a second form, whose stores bypass the caches,
/// for when the tensor is too large to stay in them anyway. That saves reading each line before it
/// is overwritten. It comes last, since no other pass knows `stream_store`.
void stream_stores(ir::Function& function, const Target& target);

}  // namespace lanewise::passes::cpu
