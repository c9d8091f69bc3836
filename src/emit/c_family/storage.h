// Where a kernel's arrays live, and how its threads exchange values.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "emit/c_family/abi.h"
#include "ir/function.h"

namespace lanewise::emit::c_family {

/// It does not depend on a launch's claims. Arrays are known by their values' ids.
struct Storage {
  /// `shape` is that of one program. Throws a Device error if the device has too little shared
  /// memory.
  Storage(const ir::Function& function, const Geometry& shape, const GpuTarget& target);

  Geometry geometry;
  /// Whether threads wait for each other anywhere, so that none may leave early.
  bool threads_meet = false;
  /// Whether collectives go through shared memory, for want of whole SIMD groups in hardware.
  bool meets_in_memory = false;
  /// The shared array for collectives. It may have no words.
  ir::Scalar exchange_word = ir::Scalar::UInt32;
  int exchange_words = 0;

  std::int64_t shared_bytes = 0;
  /// In bytes. The exchange comes first in shared memory.
  std::unordered_map<std::uint32_t, std::int64_t> shared_offsets;
  /// Of the local arrays that are too large for a thread's own memory.
  std::unordered_map<std::uint32_t, std::int64_t> scratch_offsets;
  /// The launch's words that hold a double where the kernel takes a Float32.
  std::unordered_set<int> demoted_words;
};

/// The elements to declare: at least one, and whole 32-bit words.
std::int64_t padded_length(const ir::Op& array);

}  // namespace lanewise::emit::c_family
