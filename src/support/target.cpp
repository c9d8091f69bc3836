#include "support/target.h"

#include <array>

#include "support/error.h"
#include "support/text.h"

namespace lanewise::inline support {
namespace {

/// RV64GCV. The code sets its own vector length, so it runs on any wider machine too.
Target riscv_vectors(int bits) {
  return {.name = concat("rvv", bits),
          .architecture = "riscv64",
          .cpu = "generic-rv64",
          .features = concat("+m,+a,+f,+d,+c,+v,+zvl", bits, 'b'),
          .vector_bytes = bits / 8,
          .vector_registers = 32,
          .has_fma = true,
          .has_gather = true,
          .has_scatter = true,
          .smallest_masked_bytes = 1};
}

}  // namespace

std::span<const Target> Target::all() {
  static const std::array<Target, 6> targets{{
      {.name = "avx512",
       .cpu = "x86-64-v4",
       .features = "-prefer-256-bit",
       .vector_bytes = 64,
       .vector_registers = 32,
       .has_fma = true,
       .has_float16_conversion = true,
       .has_scale = true,
       .has_estimate = true,
       .has_permute = true,
       .has_gather = true,
       .has_scatter = true,
       .smallest_masked_bytes = 1},
      {.name = "avx2",
       .cpu = "x86-64-v3",
       .features = "+fast-gather",
       .vector_bytes = 32,
       .has_fma = true,
       .has_float16_conversion = true,
       .has_permute = true,
       .has_gather = true,
       .smallest_masked_bytes = 4},
      {.name = "sse", .cpu = "x86-64-v2", .features = ""},
      {.name = "neon",
       .architecture = "aarch64",
       .cpu = "generic",
       .features = "+neon,-outline-atomics",
       .vector_registers = 32,
       .has_fma = true,
       .has_float16_conversion = true},
      riscv_vectors(256),
      riscv_vectors(128),
  }};
  return targets;
}

Target Target::named(std::string_view name) {
  for (const Target& target : all()) {
    if (target.name == name) return target;
  }
  throw Error(ErrorKind::Device, concat("there is no CPU target '", name, "'"), {},
              concat("Choose one of: ", joined(all(), ", ", &Target::name), '.'));
}

Target Target::host() {
  for (const Target& target : all()) {
    if (target.runs_on_host()) return target;
  }
  throw Error(ErrorKind::Device, "this CPU has neither SSE4.2 nor NEON");
}

bool Target::runs_on_host() const {
#if defined(__x86_64__)
  const bool sse = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
  const bool avx2 = sse && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return (name == "sse" && sse) || (name == "avx2" && avx2) || (name == "avx512" && avx512);
#elif defined(__aarch64__)
  return name == "neon";
#else
  return false;
#endif
}

}  // namespace lanewise::inline support
