// Writes a kernel that has been through the GPU passes.
#pragma once

#include "analysis/launch_facts.h"
#include "emit/c_family/listing.h"
#include "emit/c_family/math_calls.h"
#include "emit/c_family/storage.h"

namespace lanewise::emit::c_family {

struct Assumptions {
  const analysis::LaunchFacts& facts;
  bool fills_every_block = false;
  bool has_claims = false;
};

/// Fills in all but the sites.
Variant write_kernel(const ir::Function& function, const MathFunctions& math,
                     const GpuTarget& target, const Storage& storage,
                     const Assumptions& assumptions, const Listing& listing);

}  // namespace lanewise::emit::c_family
