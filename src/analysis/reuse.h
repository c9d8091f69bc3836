// Loads that read the same elements again in each iteration of an outer loop.
#pragma once

#include "ir/function.h"

namespace lanewise::analysis {

/// Bounds on the iterations of an inner loop whose loads are kept. A launch proves the least power
/// of two between them that holds, and a bundle is made narrow enough for those loads to stay in
/// the second-level cache.
inline constexpr std::int64_t kUsualReusedLoop = 1024;
inline constexpr std::int64_t kLongestReusedLoop = 8192;

/// The loop in whose own body the op stands, if that counts up by one and the op is an unmasked
/// load from a tensor. Otherwise null.
const ir::Op* walking_loop(const ir::Function& function, const ir::Op& load);

/// Whether only arithmetic leads to `value` from `index` and from things outside `scope`.
bool follows_only(const ir::Value* value, const ir::Value* index, const ir::Region& scope);

/// Whether a load that walks does so over the same elements in each iteration of `outer`, with
/// nothing but loops of unchanging length between the two.
bool is_reused_in(const ir::Op& load, const ir::Op& outer);

}  // namespace lanewise::analysis
