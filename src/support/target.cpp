#include "support/target.h"

#include <algorithm>
#include <array>

#include "rt/extensions.h"
#include "support/error.h"
#include "support/text.h"

namespace lanewise::inline support {
namespace {

struct Extension {
  std::string_view target;
  std::string_view name;
  std::string_view feature;  ///< LLVM's.
  int flag;
  bool NarrowDots::* dot;
};

constexpr std::array kExtensions{
    Extension{"avx512", "vnni", "avx512vnni", kRtAvx512Vnni, &NarrowDots::mixed_bytes},
    Extension{"avx512", "bf16", "avx512bf16", kRtAvx512Bf16, &NarrowDots::bfloat16},
    Extension{"avx2", "vnni", "avxvnni", kRtAvxVnni, &NarrowDots::mixed_bytes},
    Extension{"neon", "dotprod", "dotprod", kRtArmDot, &NarrowDots::int8},
    Extension{"neon", "bf16", "bf16", kRtArmBf16, &NarrowDots::bfloat16},
};

/// With those of the flags that apply to it.
Target extended(Target target, int flags) {
  for (const Extension& each : kExtensions) {
    if (each.target != target.name || (flags & each.flag) == 0) continue;
    target.features += concat(",+", each.feature);
    target.extensions |= each.flag;
    target.dots.*each.dot = true;
  }
  return target;
}

int host_extensions() {
  static const int flags = rt_find_extensions();
  return flags;
}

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
  // Without `fast-dpwssd`, LLVM splits that instruction in two to shorten a sum's chain.
  static const std::array<Target, 6> targets{{
      {.name = "avx512",
       .cpu = "x86-64-v4",
       .features = "-prefer-256-bit,+fast-dpwssd",
       .vector_bytes = 64,
       .vector_registers = 32,
       .has_fma = true,
       .has_float16_conversion = true,
       .has_scale = true,
       .has_estimate = true,
       .has_permute = true,
       .has_gather = true,
       .has_scatter = true,
       .smallest_masked_bytes = 1,
       .dots = {.int16 = true}},
      {.name = "avx2",
       .cpu = "x86-64-v3",
       .features = "+fast-gather,+fast-dpwssd",
       .vector_bytes = 32,
       .has_fma = true,
       .has_float16_conversion = true,
       .has_permute = true,
       .has_gather = true,
       .smallest_masked_bytes = 4,
       .dots = {.int16 = true}},
      {.name = "sse", .cpu = "x86-64-v2", .features = "", .dots = {.int16 = true}},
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

std::string Target::full_name() const {
  std::string text = name;
  for (const Extension& each : kExtensions) {
    if ((extensions & each.flag) != 0) text += concat('+', each.name);
  }
  return text;
}

Target Target::named(std::string_view name) {
  const std::string_view width = name.substr(0, name.find('+'));
  const auto target = std::ranges::find(all(), width, &Target::name);
  std::string rest = concat(name.substr(width.size()), '+');
  int flags = 0;
  for (const Extension& each : kExtensions) {
    const std::size_t at = rest.find(concat('+', each.name, '+'));
    if (each.target != width || at == std::string::npos) continue;
    rest.erase(at, each.name.size() + 1);
    flags |= each.flag;
  }
  if (target != all().end() && rest == "+") return extended(*target, flags);
  const auto describe = [](Target each) { return extended(std::move(each), ~0).full_name(); };
  throw Error(ErrorKind::Device, concat("there is no CPU target '", name, "'"), {},
              concat("Choose one of: ", joined(all(), ", ", describe),
                     ". Any extension after a + may be left out."));
}

Target Target::host() {
  for (const Target& target : all()) {
    if (target.runs_on_host()) return extended(target, host_extensions());
  }
  throw Error(ErrorKind::Device, "this CPU has neither SSE4.2 nor NEON");
}

bool Target::runs_on_host() const {
  if ((extensions & ~host_extensions()) != 0) return false;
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
