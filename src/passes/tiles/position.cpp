#include "passes/tiles/position.h"

#include <optional>
#include <ranges>

#include "ir/tile.h"

namespace lanewise::passes::tiles {

using namespace ir;

namespace {

/// Null unless each counter moves along one axis of the view, and never carries into the next.
std::optional<Position> follow_axes(const Position& position, const Op& rearrange) {
  Position source{.constant = rearrange.numbers[0]};
  const std::vector<ViewAxis> axes = view_axes(rearrange.numbers);
  std::size_t followed = 0;
  std::int64_t unit = 1;
  for (const ViewAxis axis : std::views::reverse(axes)) {
    std::int64_t farthest = position.constant / unit % axis.extent;
    source.constant += farthest * axis.stride;
    for (const auto [counter, extent, stride] : position.terms) {
      if (stride < unit || stride >= unit * axis.extent || stride % unit != 0) continue;
      ++followed;
      farthest += stride / unit * (extent - 1);
      if (axis.stride != 0) source.terms.push_back({counter, extent, stride / unit * axis.stride});
    }
    if (farthest >= axis.extent) return std::nullopt;
    unit *= axis.extent;
  }
  return followed == position.terms.size() ? std::optional(source) : std::nullopt;
}

}  // namespace

Position Position::of(const std::vector<std::pair<Value*, std::int64_t>>& coordinates) {
  Position position;
  std::int64_t stride = 1;
  for (const auto& [counter, extent] : std::views::reverse(coordinates)) {
    if (extent > 1) position.terms.push_back({counter, extent, stride});
    stride *= extent;
  }
  return position;
}

Value* Position::value(Builder& build) const {
  // The outer counters come first, so that their part leaves the inner loops.
  Value* sum = build.integer(constant);
  for (const Term& term : std::views::reverse(terms))
    sum = build.add(sum, build.mul(term.counter, build.integer(term.stride)));
  return sum;
}

Position Position::in_source(Builder& build, const Op& rearrange) const {
  if (std::optional<Position> source = follow_axes(*this, rearrange)) return *source;
  Position source{.constant = rearrange.numbers[0]};
  const std::vector<ViewAxis> axes = view_axes(rearrange.numbers);
  Value* rest = value(build);
  for (const auto [extent, stride] : std::views::reverse(axes)) {
    if (stride != 0)
      source.terms.push_back({build.mod(rest, build.integer(extent)), extent, stride});
    rest = build.floor_div(rest, build.integer(extent));
  }
  return source;
}

Values build_nest(Builder& build, const Numbers& extents, const Values& initial, LoopKind kind,
                  const NestBody& body) {
  std::vector<std::pair<Value*, std::int64_t>> coordinates;
  const std::function<Values(std::size_t, const Values&)> level = [&](std::size_t axis,
                                                                      const Values& carried) {
    if (axis == extents.size()) return body(Position::of(coordinates), carried);
    if (extents[axis] == 1) return level(axis + 1, carried);
    const auto iteration = [&](Value* counter, const Values& within) {
      coordinates.emplace_back(counter, extents[axis]);
      return level(axis + 1, within);
    };
    return build.for_loop(build.integer(0), build.integer(extents[axis]), build.integer(1), carried,
                          iteration, kind);
  };
  return level(0, initial);
}

}  // namespace lanewise::passes::tiles
