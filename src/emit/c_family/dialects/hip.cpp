// HIP, which is CUDA but for its wavefronts of 32 or 64 lanes.
#include <array>

#include "emit/c_family/dialects/dialect.h"

namespace lanewise::emit::c_family::dialects {
namespace {

constexpr auto kHipSpellings = std::to_array<Spelling>({
    {"options", "-ffp-contract=off"},
    // hipRTC has the runtime's declarations built in.
    {"prelude",
     "#ifndef __HIPCC_RTC__\n#include <hip/hip_runtime.h>\n#endif\n#pragma clang fp "
     "contract(off)\n"},
    {"declareDynamic", ""},
    {"simdBarrier", "@simdBarrier()"},
});

constexpr auto kHipHelpers = std::to_array<Helper>({
    {"simdBarrier", "simd_barrier", R"(
$fn void $name() {
  __threadfence_block();
  __builtin_amdgcn_wave_barrier();
  __threadfence_block();
})"},
    {"shuffleWord", "shuffle_word", R"(
// Each half of a wavefront of 64 is a SIMD group of its own.
$fn unsigned $name(unsigned word, int lane) { return __shfl(word, lane, 32); })"},
});

}  // namespace

const Dialect kHip{
    .spellings = kHipSpellings,
    .helpers = kHipHelpers,
    .base = &kCuda,
    .accurate_math = " exp exp2 log log2 log10 rsqrt sin cos atan atan2 sinh cosh tanh erf fmod "};

}  // namespace lanewise::emit::c_family::dialects
