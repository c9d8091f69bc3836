// Private memory in which a launch adds up what it will later add to a tensor.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ir/opcode.h"
#include "ir/type.h"
#include "runtime/device_memory.h"

namespace lanewise::devices::cpu {

/// Contiguous numbers of four or eight bytes. To "add" to them is to apply `combiner`.
struct Elements {
  ir::Scalar scalar;
  ir::Opcode combiner;  ///< `add`, `min`, `max` or `or`.
  std::int64_t count;
  char* first;

  Elements part(std::int64_t begin, std::int64_t most) const;
};

/// Adds `from` to `to`, and leaves `from` empty. They lie alike in their cache lines. An element to
/// which nothing was added keeps its bits.
void move_sums(const Elements& to, const Elements& from, bool atomically);

/// An empty sum for each element of some tensors.
class PartialSums {
 public:
  /// Beyond this, memory is not kept for the next launch, and so costs page faults and clearing.
  static constexpr std::size_t kMostBytesKept = std::size_t{64} << 20;

  /// Borrows what this thread last used, if that is free. Throws `std::bad_alloc`.
  explicit PartialSums(std::span<const Elements> tensors);

  const Elements& of(std::size_t tensor) const { return sums_[tensor]; }
  /// Says that all of them have been moved out, so that the next launch need not clear them.
  void mark_empty();

 private:
  struct Store;

  std::shared_ptr<Store> store_;
  std::vector<Elements> sums_;
};

}  // namespace lanewise::devices::cpu
