// From a grid and typed arguments to an executable and its argument words.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "analysis/collisions.h"
#include "runtime/device.h"
#include "runtime/inline_array.h"
#include "runtime/view.h"

namespace lanewise::runtime {

/// A launch would write an array that is read-only.
class ReadOnlyError : public Error {
 public:
  explicit ReadOnlyError(const std::string& cause)
      : Error(ErrorKind::Launch, cause, {}, "Pass a copy.") {}
};

/// Launches with more parameters than this allocate.
inline constexpr std::size_t kUsualParameters = 32;

struct Grid {
  std::array<std::int64_t, 3> programs{1, 1, 1};
  std::array<int, 3> threads{1, 1, 1};
};

/// The value of one of the function's parameters.
struct Argument {
  const View* view;  ///< Null for a scalar.
  union {
    std::int64_t integer;  ///< Or a bool.
    double real;
  };
};

using WordBuffer = InlineArray<std::int64_t, 256>;

/// Puts two tensors, and all that either overlaps, in one set.
void join_overlaps(std::span<ir::Layout> layouts, int first, int second, bool shifted);

/// How a kernel's launches depart from the language's usual rules.
struct LaunchRules {
  /// Conflicting accesses to shared memory are ordered as if barriers stood between them.
  bool implicit_barriers = false;
  /// Programs of one thread may lie along an axis that the kernel never reads.
  bool allows_unread_axes = false;

  auto fields() { return std::tie(implicit_barriers, allows_unread_axes); }
};

/// One function, and what it has been compiled to so far. Its callers take turns.
class LaunchTable {
 public:
  struct Entry {
    Device* device;
    int configuration;
    ir::Specialization specialization;
    std::shared_ptr<Executable> executable;
    analysis::Colliding colliding;
  };

  explicit LaunchTable(std::shared_ptr<const ir::Function> function, LaunchRules rules = {});
  LaunchTable(LaunchTable&&) = default;

  const ir::Function& function() const { return *function_; }
  bool writes(std::size_t parameter) const { return uses_[parameter].written; }

  /// Checks the launch, fills `words`, and gives an entry that lives as long as the table.
  /// Throws a Launch error.
  const Entry& resolve(Device& device, const Grid& grid, std::span<const Argument> arguments,
                       WordBuffer& words);

 private:
  void check(const Grid& grid, std::span<const Argument> arguments) const;
  void find_layouts(std::span<const Argument> arguments, std::span<ir::Layout> layouts) const;
  void pack(const Grid& grid, std::span<const Argument> arguments, WordBuffer& words) const;
  const analysis::Colliding& find_collisions(std::array<int, 3> threads,
                                             std::span<const ir::Layout> layouts, Words words);

  std::shared_ptr<const ir::Function> function_;
  LaunchRules rules_;
  std::vector<ir::ParameterUse> uses_;
  std::array<bool, 3> axes_read_;
  bool has_updates_;
  std::vector<std::pair<ir::Specialization, std::unique_ptr<analysis::Collisions>>> collisions_;
  std::vector<std::unique_ptr<const Entry>> entries_;
};

}  // namespace lanewise::runtime
