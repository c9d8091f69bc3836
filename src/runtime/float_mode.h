// Kernels round to nearest and keep subnormals, whatever mode another library left the thread in.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace lanewise::runtime {

/// Gives the thread the default floating-point mode while it lives.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : saved_(read()) {
    if (is_unusual()) write(kDefault);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (is_unusual()) write(saved_);
  }

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kDefault = 0x1f80;
  static constexpr std::uint64_t kStatusFlags = 0x3f;
  static std::uint64_t read() { return _mm_getcsr(); }
  static void write(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kDefault = 0;
  static constexpr std::uint64_t kStatusFlags = 0;
  static std::uint64_t read() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "Lanewise runs on x86-64 and AArch64 hosts."
#endif

  bool is_unusual() const { return (saved_ & ~kStatusFlags) != kDefault; }

  std::uint64_t saved_;
};

}  // namespace lanewise::runtime
