// An export for a CPU: its header, its machine code, and the C that leads from one to the other.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "export/c_stage.h"

namespace lanewise::exporting {

struct CpuExport {
  std::string header;
  /// It follows the runtime in one file. It knows the n-th constant as `SYMBOL(constant<n>)`.
  std::string source;
  Modules modules;

  auto fields() { return std::tie(header, source, modules); }
};

/// `targets` share an architecture, and the widest is first. A call takes the widest that it can.
/// The embedder's other threads run meanwhile.
CpuExport export_for_cpu(const Subject& subject, const std::vector<Target>& targets);

}  // namespace lanewise::exporting
