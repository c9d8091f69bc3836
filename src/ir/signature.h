// What a launch fixes at compile time, and how it passes everything else.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ir/function.h"

namespace lanewise::ir {

/// The fields of `Parameter` that depend on the arguments. Defaults suit a scalar.
struct Layout {
  bool strided = false;
  int rank = -1;  ///< Only for a strided tensor.
  /// The position of the first parameter in the set that this tensor overlaps. Only overlap with a
  /// tensor that the kernel writes counts. Null for a tensor that overlaps none.
  std::optional<int> overlaps;
  /// True for every tensor of the set unless they are all the very same elements, of one type. Also
  /// true for a written view that may hold an element twice.
  bool overlap_shifted = false;

  friend bool operator==(const Layout&, const Layout&) = default;
};

struct Specialization {
  std::array<int, 3> threads{1, 1, 1};
  /// One for each parameter. If empty, every tensor is contiguous and overlaps no other.
  std::vector<Layout> layouts;

  int thread_count() const { return threads[0] * threads[1] * threads[2]; }
  friend bool operator==(const Specialization&, const Specialization&) = default;
};

/// Records the specialisation's layouts in the function's parameters.
void apply_layouts(Function& function, const Specialization& specialization);

/// A launch's arguments are 64-bit words: the grid's three extents, and then each parameter.
/// A scalar is one word, its bits (see constant.h). A tensor is the address of its first element,
/// its size, its `Parameter::rank` extents if the rank is known, and as many strides if strided.
class ArgumentWords {
 public:
  explicit ArgumentWords(const Function& function);

  int count() const { return first_.back(); }
  int value(std::size_t parameter) const { return first_[parameter]; }
  int size(std::size_t parameter) const { return first_[parameter] + 1; }
  int extent(std::size_t parameter, int axis) const { return first_[parameter] + 2 + axis; }
  int stride(std::size_t parameter, int rank, int axis) const {
    return extent(parameter, rank + axis);
  }

  /// The word that holds a scalar parameter, or the result of a `num_groups`, `size`, `extent` or
  /// `stride` op on a tensor.
  std::optional<int> find(const Function& function, const Value* value) const;

 private:
  std::vector<int> first_;
};

/// For each parameter, whether the function may read it and may write it.
struct ParameterUse {
  bool read = false;
  bool written = false;
};
std::vector<ParameterUse> parameter_uses(const Function& function);

/// Whether the function asks for `program_id` or `num_groups` along each axis.
std::array<bool, 3> grid_axes_read(const Function& function);

}  // namespace lanewise::ir
