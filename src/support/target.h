// What the passes and the emitter need to know about a CPU.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace lanewise::inline support {

inline constexpr int kCacheLineBytes = 64;
/// Of 32 bits, for an estimate that knows no type.
inline constexpr int kElementsInACacheLine = kCacheLineBytes / 4;

/// A tensor that no usual cache holds.
inline constexpr int kLeastUncachedBytes = 24 << 20;

/// Which of the `dot_*` ops are instructions.
struct NarrowDots {
  bool int16 = false;
  bool int8 = false;
  bool mixed_bytes = false;
  bool bfloat16 = false;
};

struct Target {
  std::string name;                     ///< What `LANEWISE_CPU` and `export` call it.
  std::string architecture = "x86_64";  ///< As LLVM, QEMU and the GNU tools spell it.
  std::string cpu;                      ///< LLVM's name for the baseline processor.
  std::string features;                 ///< LLVM's features beyond that baseline.
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;
  bool has_float16_conversion = false;  ///< Between f16 and f32.
  bool has_scale = false;               ///< The `scale` op.
  bool has_estimate = false;            ///< The `rsqrt_estimate` op.
  bool has_permute = false;             ///< The `permute` op, on 32-bit elements.
  bool has_gather = false;
  bool has_scatter = false;
  int smallest_masked_bytes = 0;  ///< The narrowest element that masked moves take; 0 if none.
  NarrowDots dots;
  int extensions = 0;  ///< The flags of rt/extensions.h.

  /// With its extensions, as in "avx512+vnni+bf16".
  std::string full_name() const;
  bool is_x86() const { return architecture == "x86_64"; }
  int lanes() const { return vector_bytes / 4; }
  bool can_mask(int element_bytes) const {
    return smallest_masked_bytes != 0 && element_bytes >= smallest_masked_bytes;
  }

  /// Without extensions. Within each architecture, the widest comes first.
  static std::span<const Target> all();
  /// Takes a full name. Throws a Device error that lists the names.
  static Target named(std::string_view name);
  /// The widest that this machine runs, with all the extensions that it has.
  static Target host();
  bool runs_on_host() const;
};

}  // namespace lanewise::inline support
