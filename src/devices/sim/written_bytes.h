// Which bytes of an allocation have ever been written.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <unordered_map>

namespace lanewise::devices::sim {

/// Starts with no byte written, and takes memory only for the pages that get one.
class WrittenBytes {
 public:
  void mark(const std::byte* first, int count);
  bool has(const std::byte* first, int count) const;

 private:
  static constexpr std::uintptr_t kPageBytes = 4096;
  std::unordered_map<std::uintptr_t, std::bitset<kPageBytes>> pages_;
};

}  // namespace lanewise::devices::sim
