// How long loops are, as the powers of two in which threads are dealt out.
#pragma once

#include "fusion/common/middle_form.h"

namespace lanewise::fusion::gpu {

/// What a loop is taken to be when nothing bounds it before the launch.
inline constexpr std::int64_t kUnknownLength = 1024;

/// The least power of two that the extent never exceeds, if one is known.
std::optional<std::int64_t> bound_of(const Size& extent);
std::optional<std::int64_t> bound_of(const Group& group, const Size& variable);

/// The bound, or a guess. These decide speed alone.
std::int64_t length_of(const Size& extent);
std::int64_t length_of(const Group& group, const Size& variable);
/// The product of the lengths, which saturates.
std::int64_t length_of(const Group& group, const Index& variables);

}  // namespace lanewise::fusion::gpu
