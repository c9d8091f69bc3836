#include "runtime/launch.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "compile/device_function.h"
#include "support/text.h"

namespace lanewise::runtime {
namespace {

/// How many extents follow a tensor's size among the words.
int extent_count(const ir::Parameter& parameter, const View& view) {
  return parameter.rank >= 0 || !view.contiguous ? view.rank : 0;
}

std::int64_t scalar_word(ir::Scalar type, const Argument& argument) {
  switch (type) {
    case ir::Scalar::Float32:
      return std::bit_cast<std::uint32_t>(static_cast<float>(argument.real));
    case ir::Scalar::Float64: return std::bit_cast<std::int64_t>(argument.real);
    default: return argument.integer;
  }
}

inline bool matches(const ir::Specialization& specialization, const std::array<int, 3>& threads,
                    std::span<const ir::Layout> layouts) {
  // Comparing the arrays whole would call `memcmp`.
  const auto [x, y, z] = specialization.threads;
  return x == threads[0] && y == threads[1] && z == threads[2] &&
         std::ranges::equal(specialization.layouts, layouts);
}

}  // namespace

void join_overlaps(std::span<ir::Layout> layouts, int first, int second, bool shifted) {
  const int first_set = layouts[first].overlaps.value_or(first);
  const int second_set = layouts[second].overlaps.value_or(second);
  shifted = shifted || layouts[first].overlap_shifted || layouts[second].overlap_shifted;
  for (int index = 0; index < std::ssize(layouts); ++index) {
    const int set = layouts[index].overlaps.value_or(index);
    if (set != first_set && set != second_set) continue;
    layouts[index].overlaps = std::min(first_set, second_set);
    layouts[index].overlap_shifted = shifted;
  }
}

LaunchTable::LaunchTable(std::shared_ptr<const ir::Function> function, LaunchRules rules)
    : function_(std::move(function)),
      rules_(rules),
      uses_(ir::parameter_uses(*function_)),
      axes_read_(ir::grid_axes_read(*function_)),
      has_updates_(analysis::has_updates(*function_)) {}

const LaunchTable::Entry& LaunchTable::resolve(Device& device, const Grid& grid,
                                               std::span<const Argument> arguments,
                                               WordBuffer& words) {
  check(grid, arguments);
  pack(grid, arguments, words);
  const InlineArray<ir::Layout, kUsualParameters> storage(arguments.size());
  const std::span<ir::Layout> layouts = storage.span();
  find_layouts(arguments, layouts);

  const analysis::Colliding* colliding =
      has_updates_ ? &find_collisions(grid.threads, layouts, words.span()) : nullptr;

  const int configuration = device.configuration();
  for (const auto& entry : entries_) {
    if (entry->device == &device && entry->configuration == configuration &&
        matches(entry->specialization, grid.threads, layouts) &&
        (colliding == nullptr || entry->colliding == *colliding)) {
      return *entry;
    }
  }
  Entry entry{&device, configuration, {grid.threads, {layouts.begin(), layouts.end()}}, {}, {}};
  if (colliding != nullptr) entry.colliding = *colliding;
  const ir::SourceKernel source{function_, rules_.implicit_barriers};
  entry.executable = device.compile(compile::device_function(source, grid.threads, entry.colliding),
                                    entry.specialization);
  entry.executable->launch_count = &device.statistics().launches;
  entry.executable->source = source;
  return *entries_.emplace_back(std::make_unique<Entry>(std::move(entry)));
}

const analysis::Colliding& LaunchTable::find_collisions(std::array<int, 3> threads,
                                                        std::span<const ir::Layout> layouts,
                                                        Words words) {
  for (const auto& [specialization, collisions] : collisions_) {
    if (matches(specialization, threads, layouts)) return collisions->for_launch(words);
  }
  ir::Specialization specialization{threads, {layouts.begin(), layouts.end()}};
  auto collisions =
      std::make_unique<analysis::Collisions>(*function_, specialization, rules_.implicit_barriers);
  collisions_.emplace_back(std::move(specialization), std::move(collisions));
  return collisions_.back().second->for_launch(words);
}

void LaunchTable::check(const Grid& grid, std::span<const Argument> arguments) const {
  ensure(arguments.size() == uses_.size(), "a launch and its function differ in parameters");
  for (int axis = 1; axis < 3; ++axis) {
    if (grid.programs[axis] <= 1 || axes_read_[axis]) continue;
    if (rules_.allows_unread_axes || grid.threads != std::array{1, 1, 1}) break;
    throw Error(ErrorKind::Launch,
                concat("the grid has ", grid.programs[axis], " programs along axis ", axis,
                       ", but the kernel never reads program_id(", axis, ")"),
                {},
                concat("For programs of several threads, write ", function_->name,
                       "[(blocks,), (threads,)]."));
  }
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const View* view = arguments[index].view;
    if (view == nullptr || !view->read_only || !uses_[index].written) continue;
    throw ReadOnlyError(concat(
        "parameter '", function_->parameters[index].name,
        "' needs a writable array, because the kernel writes to it, but got a read-only one"));
  }
}

void LaunchTable::find_layouts(std::span<const Argument> arguments,
                               std::span<ir::Layout> layouts) const {
  for (int index = 0; index < std::ssize(arguments); ++index) {
    const View* view = arguments[index].view;
    if (view == nullptr) continue;
    const ir::ParameterUse use = uses_[index];
    if (!view->contiguous) {
      layouts[index].strided = true;
      layouts[index].rank = view->rank;
      layouts[index].overlap_shifted = use.written && may_repeat_elements(*view);
    }
    if (!use.read && !use.written) continue;
    for (int earlier = 0; earlier < index; ++earlier) {
      const ir::ParameterUse other_use = uses_[earlier];
      if (!other_use.written && !(other_use.read && use.written)) continue;
      const View& other = *arguments[earlier].view;
      if (may_overlap(other, *view)) {
        join_overlaps(layouts, earlier, index, !has_same_elements(other, *view));
      }
    }
  }
}

void LaunchTable::pack(const Grid& grid, std::span<const Argument> arguments,
                       WordBuffer& words) const {
  const std::vector<ir::Parameter>& parameters = function_->parameters;
  std::size_t count = grid.programs.size() + arguments.size();
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    if (const View* view = arguments[index].view) {
      count += 1 + extent_count(parameters[index], *view) * (view->contiguous ? 1 : 2);
    }
  }
  words.create(count);

  std::int64_t* next = words.span().data();
  for (const std::int64_t extent : grid.programs) *next++ = extent;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const View* view = arguments[index].view;
    if (view == nullptr) {
      *next++ = scalar_word(parameters[index].value->type.scalar, arguments[index]);
      continue;
    }
    *next++ = reinterpret_cast<std::intptr_t>(view->address);
    *next++ = view->size;
    if (extent_count(parameters[index], *view) == 0) continue;
    for (const std::int64_t extent : view->extents()) *next++ = extent;
    if (view->contiguous) continue;
    for (const std::int64_t stride : view->steps()) *next++ = stride;
  }
}

}  // namespace lanewise::runtime
