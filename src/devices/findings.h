// What `explain` says of a launch: the passes' remarks, and the work that it does on the CPU.
#pragma once

#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/command.h"

namespace lanewise::devices {

/// Each tuple begins with a file and a line.
struct Findings {
  std::string target;
  /// With a kind and a text.
  std::vector<std::tuple<std::string, int, std::string, std::string>> remarks;
  std::set<std::tuple<std::string, int>> lines;
  std::set<std::tuple<std::string, int, std::string>> labels;
  double flops = 0;
  double bytes = 0;
  /// The memory that the launch may touch. A tensor that is passed twice counts once.
  std::int64_t tensor_bytes = 0;
  bool has_unknown_loops = false;
};

Findings findings_of(const runtime::Command& command);

}  // namespace lanewise::devices
