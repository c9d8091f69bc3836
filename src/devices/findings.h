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
  auto fields() {
    return std::tie(target, grid, threads, remarks, lines, labels, flops, bytes, tensor_bytes,
                    has_unknown_loops);
  }

  std::string target;
  std::array<std::int64_t, 3> grid{};
  std::array<int, 3> threads{};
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
