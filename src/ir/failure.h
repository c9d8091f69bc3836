// The words for what a running kernel tells the host, so that every device speaks alike.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "ir/site.h"

namespace lanewise::ir {

/// The error for a failure at `site`, with its kernel filled in. `details` are as `SiteKind` lists
/// them and may run on past the position. The text of a `PartialBarrier` site, if it has one, says
/// why the threads parted: see `describe_parting`.
Error describe_failure(const Function& function, const Site& site,
                       std::span<const std::int64_t> details);

/// The line that a `Print` site writes, without its newline. Numbers look as Python shows them.
std::string format_print(const Site& site, std::span<const std::int64_t> details);

/// "program 3" or "program (3, 1, 0)", from the program's x, y and z.
std::string describe_program(std::span<const std::int64_t, 3> program);

/// For an `if` or loop at which threads disagree: "line 13 tests local_id(0)".
std::string describe_parting(const Op& control);
/// The same for the likeliest `if` or loop around `region`. Empty for the function's body.
std::string describe_parting(const Region& region);

}  // namespace lanewise::ir
