// OpenCL C 1.2, which has no SIMD groups.
#include <array>

#include "emit/c_family/dialects/dialect.h"

namespace lanewise::emit::c_family::dialects {
namespace {

constexpr auto kOpenCLSpellings = std::to_array<Spelling>({
    {"options", "-cl-std=CL1.2"},
    {"prelude", "#pragma OPENCL FP_CONTRACT OFF\n"},
    {"exactDivisionOption", "-cl-fp32-correctly-rounded-divide-sqrt"},
    {"enableDoubles", "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"},
    {"enableWideAtomics", "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n"},
    {"mayRegroup",
     "#if __clang_major__ >= 12\n#pragma clang fp reassociate(on) contract(on)\n#endif"},
    {"constant", "__constant"},
    {"kernel", "__kernel void"},
    {"global", "__global "},
    {"shared", "__local "},
    {"declareShared", "__local "},
    {"restrict", "restrict "},
    {"coherent", "volatile "},
    {"blockId", "get_group_id($axisNumber)"},
    {"blockCount", "get_num_groups($axisNumber)"},
    {"localId", "get_local_id($axisNumber)"},
    {"blockSize", "get_local_size($axisNumber)"},
    {"globalId", "(long)get_global_id($axisNumber)"},
    {"barrier", "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"},
    {"fence", "@fence()"},
    {"atomicAdd", "$atomicPrefix_add(address, value)"},
    {"atomicMax", "atomic_max(address, value)"},
    {"atomicMin", "atomic_min(address, value)"},
    {"atomicAnd", "atomic_and(address, value)"},
    {"atomicOr", "atomic_or(address, value)"},
    {"atomicToggle", "atomic_xor(address, value)"},
    {"atomicExchange", "$atomicPrefix_xchg(address, value)"},
    {"atomicPrefix", "atomic"},
    {"atomicPrefix.wide", "atom"},
});

constexpr auto kOpenCLHelpers = std::to_array<Helper>({
    {"bits.float", "bits_$t", R"(
$fn $U $name($T x) { return as_$U(x); })"},
    {"fromBits.float", "$t_from_bits", R"(
$fn $T $name($U bits) { return as_$T(bits); })"},
    {"accumulate", "accumulate_$t", R"(
$fn $T $name($T a, $T b) {
$mayRegroup
  return a + b;
})"},
    {"accumulateProduct", "accumulate_product_$t", R"(
$fn $T $name($T a, $T b, $T sum) {
$mayRegroup
  return a * b + sum;
})"},
    {"fence", "fence", R"(
// OpenCL's own fence need reach no further than the work-group.
$fn void $name(void) {
  mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
#if defined(__NV_CL_C_VERSION) || defined(__NVPTX__)
  __asm__ volatile("membar.gl;" ::: "memory");
#elif defined(__AMDGCN__)
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
#endif
})"},
    {"peek", "peek_$t_$space", R"(
$fn $T $name($in$T* address) { return $atomicPrefix_add(address, ($T)0); })"},
    {"swapWord", "swap_$t_$space", R"(
$fn $T $name($in$T* address, $T expected, $T value) {
  return $atomicPrefix_cmpxchg(address, expected, value);
})"},
});

}  // namespace

const Dialect kOpenCL{.spellings = kOpenCLSpellings, .helpers = kOpenCLHelpers, .base = &kCommon};

}  // namespace lanewise::emit::c_family::dialects
