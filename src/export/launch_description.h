// An export for a GPU: the source of each stage, and how to launch them.
// See docs/reference/launch-description.md.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "emit/c_family/listing.h"
#include "export/subject.h"
#include "support/gpu_target.h"

namespace lanewise::exporting {

struct GpuExport {
  std::string description;  ///< JSON, but for the names of files.
  std::vector<std::string> sources;

  auto fields() { return std::tie(description, sources); }
};

/// The source makes no claims, so it is right for every launch that the description allows.
GpuExport export_for_gpu(const Subject& subject, const std::string& language,
                         const emit::c_family::Listing& listing);

}  // namespace lanewise::exporting
