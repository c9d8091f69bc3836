// CUDA C++, with no headers, so that NVRTC takes it as it is.
#include <array>

#include "emit/c_family/dialects/dialect.h"

namespace lanewise::emit::c_family::dialects {
namespace {

constexpr auto kCudaSpellings = std::to_array<Spelling>({
    {"options", "--fmad=false"},
    {"fn", "static __device__ inline"},
    {"constant", "static __device__ const"},
    // Without the 1, ptxas may spill registers to make room for more blocks at once.
    {"kernel", "extern \"C\" __global__ void __launch_bounds__($threads, 1)"},
    {"restrict", "__restrict__ "},
    {"declareShared", "__shared__ "},
    {"declareDynamic", "extern __shared__ __align__(16) unsigned char lw_shared[];"},
    {"i8", "signed char"},
    {"i64", "long long"},
    {"u8", "unsigned char"},
    {"u16", "unsigned short"},
    {"u32", "unsigned"},
    {"u64", "unsigned long long"},
    {"long", "LL"},
    {"mathSuffix", "f"},
    {"blockId", "blockIdx.$axis"},
    {"blockCount", "gridDim.$axis"},
    {"localId", "threadIdx.$axis"},
    {"blockSize", "blockDim.$axis"},
    {"barrier", "__syncthreads()"},
    {"simdBarrier", "__syncwarp()"},
    {"fence", "__threadfence()"},
    {"atomicAdd", "atomicAdd(address, value)"},
    {"atomicMax", "atomicMax(address, value)"},
    {"atomicMin", "atomicMin(address, value)"},
    {"atomicAnd", "atomicAnd(address, value)"},
    {"atomicOr", "atomicOr(address, value)"},
    {"atomicToggle", "atomicXor(address, value)"},
    {"atomicExchange", "atomicExch(address, value)"},
    {"atomicAddFloat", "atomicAdd(address, value)"},
});

constexpr auto kCudaHelpers = std::to_array<Helper>({
    {"bits.f32", "bits_$t", R"(
$fn unsigned $name(float x) { return __float_as_uint(x); })"},
    {"bits.f64", "bits_$t", R"(
$fn $u64 $name(double x) { return ($u64)__double_as_longlong(x); })"},
    {"fromBits.f32", "$t_from_bits", R"(
$fn float $name(unsigned bits) { return __uint_as_float(bits); })"},
    {"fromBits.f64", "$t_from_bits", R"(
$fn double $name($u64 bits) { return __longlong_as_double(($i64)bits); })"},
    {"product.f32", "product_$t", R"(
// Never fused with a sum, whatever the compiler's options.
$fn float $name(float a, float b) { return __fmul_rn(a, b); })"},
    {"product.f64", "product_$t", R"(
// Never fused with a sum, whatever the compiler's options.
$fn double $name(double a, double b) { return __dmul_rn(a, b); })"},
    {"shuffleWord", "shuffle_word", R"(
$fn unsigned $name(unsigned word, int lane) { return __shfl_sync(0xffffffffu, word, lane); })"},
    {"peek", "peek_$t_$space", R"(
$fn $T $name($T* address) { return *(volatile $T*)address; })"},
    {"swapWord", "swap_$t_$space", R"(
$fn $T $name($T* address, $T expected, $T value) { return atomicCAS(address, expected, value); })"},
});

}  // namespace

const Dialect kCuda{
    .spellings = kCudaSpellings,
    .helpers = kCudaHelpers,
    .base = &kCommon,
    .accurate_math = " exp exp2 log log2 log10 rsqrt sin cos atan atan2 sinh cosh tanh erf fmod "};

}  // namespace lanewise::emit::c_family::dialects
