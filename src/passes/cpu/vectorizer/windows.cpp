#include "passes/cpu/vectorizer/windows.h"

#include <algorithm>
#include <cstdlib>

#include "passes/cpu/vectorizer/neighbours.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;

namespace {

constexpr std::int64_t kMaxWindows = 8;
constexpr std::ptrdiff_t kNeighbourhood = 64;

bool has_repeats(Numbers offsets) {
  std::ranges::sort(offsets);
  return std::ranges::adjacent_find(offsets) != offsets.end();
}

}  // namespace

Numbers Windows::lanes_of(std::size_t window, std::int64_t absent) const {
  Numbers lanes(width, absent);
  for (std::int64_t lane = 0; lane < std::ssize(positions); ++lane) {
    if (positions[lane] / width == static_cast<std::int64_t>(window))
      lanes[positions[lane] % width] = lane;
  }
  return lanes;
}

std::optional<Windows> cover(const Numbers& offsets, int width, std::int64_t low,
                             std::int64_t high) {
  if (high - low + 1 < width) return std::nullopt;
  Windows windows{.width = width};
  Numbers sorted = offsets;
  std::ranges::sort(sorted);
  const bool dense = high - low < kMaxWindows * width;
  for (const std::int64_t offset : sorted) {
    if (!windows.starts.empty() && offset < windows.starts.back() + width) continue;
    const std::int64_t start = dense ? offset - (offset - low) % width : offset;
    windows.starts.push_back(std::min(start, high - width + 1));
  }
  if (std::ssize(windows.starts) > kMaxWindows) return std::nullopt;
  for (const std::int64_t offset : offsets) {
    std::int64_t window = 0;
    while (offset >= windows.starts[window] + width) ++window;
    windows.positions.push_back(window * width + offset - windows.starts[window]);
  }
  return windows;
}

std::optional<Windows> masked_windows(const Numbers& offsets) {
  if (has_repeats(offsets)) return std::nullopt;
  const int lanes = static_cast<int>(offsets.size());
  const auto [low, high] = std::ranges::minmax(offsets);
  return cover(offsets, lanes, low, high + lanes);
}

std::optional<Windows> exact_windows(const Numbers& offsets) {
  if (has_repeats(offsets)) return std::nullopt;
  const auto [low, high] = std::ranges::minmax(offsets);
  for (int width = static_cast<int>(offsets.size()); width >= 4; width /= 2) {
    auto windows = cover(offsets, width, low, high);
    if (windows && windows->starts.size() * width == offsets.size()) return windows;
  }
  return std::nullopt;
}

std::pair<std::int64_t, std::int64_t> reach_of_neighbours(const Op& load) {
  std::pair<std::int64_t, std::int64_t> reach{0, 0};
  for (const std::int64_t distance : find_neighbours(load, kNeighbourhood).distances) {
    if (std::abs(distance) >= kMaxWindows) continue;
    reach = {std::min(reach.first, distance), std::max(reach.second, distance)};
  }
  return reach;
}

}  // namespace lanewise::passes::cpu::vectorizer
