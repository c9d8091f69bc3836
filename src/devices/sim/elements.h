// Elements in the host's memory, as words. An address need not be aligned.
#pragma once

#include <bit>
#include <cstddef>
#include <cstring>

#include "devices/sim/bytecode.h"

namespace lanewise::devices::sim {

static_assert(std::endian::native == std::endian::little, "a word's first bytes are its low bits");

template <typename Stored>
Word read_as(const std::byte* address) {
  Stored value;
  std::memcpy(&value, address, sizeof value);
  return static_cast<Word>(value);
}

inline Word read_element(ir::Scalar type, const std::byte* address) {
  using enum ir::Scalar;
  switch (type) {
    case Bool: return static_cast<Word>(*address != std::byte{0});
    case Int8: return read_as<std::int8_t>(address);
    case Int16: return read_as<std::int16_t>(address);
    case Int32: return read_as<std::int32_t>(address);
    case UInt8:
    case Float8E4M3FN:
    case Float8E5M2: return read_as<std::uint8_t>(address);
    case UInt16:
    case Float16:
    case BFloat16: return read_as<std::uint16_t>(address);
    case UInt32:
    case Float32: return read_as<std::uint32_t>(address);
    default: return read_as<Word>(address);
  }
}

template <typename Stored>
bool replace_as(std::byte* address, Word old, Word updated) {
  auto expected = static_cast<Stored>(old);
  // Apple's C++ library long had no `std::atomic_ref`.
  return __atomic_compare_exchange_n(reinterpret_cast<Stored*>(address), &expected,
                                     static_cast<Stored>(updated), false, __ATOMIC_SEQ_CST,
                                     __ATOMIC_SEQ_CST);
}

/// False if the element no longer holds `old`: the host, or a launch on another thread, changed it.
inline bool replace_element(int bytes, std::byte* address, Word old, Word updated) {
  if (reinterpret_cast<std::uintptr_t>(address) % bytes != 0) {
    std::memcpy(address, &updated, bytes);
    return true;
  }
  switch (bytes) {
    case 1: return replace_as<std::uint8_t>(address, old, updated);
    case 2: return replace_as<std::uint16_t>(address, old, updated);
    case 4: return replace_as<std::uint32_t>(address, old, updated);
    default: return replace_as<Word>(address, old, updated);
  }
}

}  // namespace lanewise::devices::sim
