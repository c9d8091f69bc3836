// Launches as source for a typical GPU, whatever device they were compiled for.
#pragma once

#include <optional>

#include "emit/c_family/listing.h"
#include "runtime/array_program.h"
#include "runtime/command.h"

namespace lanewise::exporting {

/// `is_frugal` asks for a device with neither Float64 nor exact division, which tests have no other
/// way to reach.
std::string gpu_text(const runtime::Command& command, const std::string& language,
                     const emit::c_family::Listing& listing, bool is_frugal);

/// Source that is right for any launch with so many threads, on contiguous tensors that lie apart.
std::string portable_gpu_text(const ir::Function& kernel, const std::string& language, int threads,
                              bool implicit_barriers);

/// All that lowering a fused call again needs. It keeps no array alive, and follows no address.
class ArraySource {
 public:
  ArraySource(graph::Graph graph, const runtime::ArrayProgram::Operands& operands);

  /// The text of each stage.
  std::vector<std::string> stages(const std::string& language,
                                  const emit::c_family::Listing& listing) const;

 private:
  graph::Graph graph_;
  std::vector<runtime::Argument> arguments_;  ///< Without their views.
  std::vector<std::optional<runtime::View>> argument_views_;
  std::vector<runtime::View> results_;
  graph::SymbolValues symbols_;
};

}  // namespace lanewise::exporting
