#include "devices/sim/written_bytes.h"

namespace lanewise::devices::sim {

void WrittenBytes::mark(const std::byte* first, int count) {
  const auto begin = reinterpret_cast<std::uintptr_t>(first);
  std::bitset<kPageBytes>* page = nullptr;
  for (std::uintptr_t address = begin; address < begin + count; ++address) {
    if (page == nullptr || address % kPageBytes == 0) page = &pages_[address / kPageBytes];
    page->set(address % kPageBytes);
  }
}

bool WrittenBytes::has(const std::byte* first, int count) const {
  const auto begin = reinterpret_cast<std::uintptr_t>(first);
  auto page = pages_.end();
  for (std::uintptr_t address = begin; address < begin + count; ++address) {
    if (address == begin || address % kPageBytes == 0) page = pages_.find(address / kPageBytes);
    if (page == pages_.end() || !page->second[address % kPageBytes]) return false;
  }
  return true;
}

}  // namespace lanewise::devices::sim
