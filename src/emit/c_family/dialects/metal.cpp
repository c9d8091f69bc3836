// The Metal Shading Language, from version 2.3.
#include <array>

#include "emit/c_family/dialects/dialect.h"

namespace lanewise::emit::c_family::dialects {
namespace {

constexpr auto kMetalSpellings = std::to_array<Spelling>({
    {"options", "-fno-fast-math"},
    // Metal fuses products with sums even when fast math is off. Apple documents the first pragma.
    {"prelude",
     "#include <metal_stdlib>\nusing namespace metal;\n"
     "#pragma METAL fp contract(off)\n#pragma clang fp contract(off)\n"},
    // Before 3.2 nothing makes one threadgroup's plain stores visible to another.
    {"enableCoherence",
     "#if __METAL_VERSION__ < 320\n#error threads that share data under an atomic need Metal "
     "3.2\n#endif\n"},
    {"constant", "constant"},
    {"kernel", "kernel void"},
    {"global", "device "},
    {"shared", "threadgroup "},
    {"own", "thread "},
    {"declareShared", "threadgroup "},
    {"coherent", "volatile coherent(device) "},
    {"wordsType", "constant Words&"},
    {"slot", " [[buffer($index)]]"},
    {"positions",
     ",\n    uint3 lw_block [[threadgroup_position_in_grid]],\n    uint3 lw_blocks "
     "[[threadgroups_per_grid]],\n    uint3 lw_local [[thread_position_in_threadgroup]],\n    "
     "uint3 lw_threads [[threads_per_threadgroup]]"},
    {"precise", "precise::"},
    {"matrix", "simdgroup_float8x8"},
    {"blockId", "lw_block.$axis"},
    {"blockCount", "lw_blocks.$axis"},
    {"localId", "lw_local.$axis"},
    {"blockSize", "lw_threads.$axis"},
    {"barrier", "threadgroup_barrier(mem_flags::mem_device | mem_flags::mem_threadgroup)"},
    {"simdBarrier", "simdgroup_barrier(mem_flags::mem_device | mem_flags::mem_threadgroup)"},
    {"fence", "@fence()"},
    {"atomicAdd", "atomic_fetch_add_explicit($asAtomic, value, memory_order_relaxed)"},
    {"atomicMax", "atomic_fetch_max_explicit($asAtomic, value, memory_order_relaxed)"},
    {"atomicMin", "atomic_fetch_min_explicit($asAtomic, value, memory_order_relaxed)"},
    {"atomicAnd", "atomic_fetch_and_explicit($asAtomic, value, memory_order_relaxed)"},
    {"atomicOr", "atomic_fetch_or_explicit($asAtomic, value, memory_order_relaxed)"},
    {"atomicToggle", "atomic_fetch_xor_explicit($asAtomic, value, memory_order_relaxed)"},
    {"atomicExchange", "atomic_exchange_explicit($asAtomic, value, memory_order_relaxed)"},
    {"asAtomic", "($in$atomicType*)address"},
    {"atomicType", "atomic_$T"},
});

constexpr auto kMetalHelpers = std::to_array<Helper>({
    {"bits.f32", "bits_$t", R"(
$fn uint $name(float x) { return as_type<uint>(x); })"},
    {"fromBits.f32", "$t_from_bits", R"(
$fn float $name(uint bits) { return as_type<float>(bits); })"},
    {"shuffleWord", "shuffle_word", R"(
$fn uint $name(uint word, int lane) { return simd_shuffle(word, (ushort)lane); })"},
    {"fence", "fence", R"(
$fn void $name() {
#if __METAL_VERSION__ >= 320
  atomic_thread_fence(mem_flags::mem_device | mem_flags::mem_threadgroup, memory_order_seq_cst,
                      thread_scope_device);
#endif
})"},
    {"peek", "peek_$t_$space", R"(
$fn $T $name($in$T* address) {
  return atomic_load_explicit($asAtomic, memory_order_relaxed);
})"},
    {"swapWord", "swap_$t_$space", R"(
// Metal's exchange may fail for no reason.
$fn $T $name($in$T* address, $T expected, $T value) {
  $T found = expected;
  while (!atomic_compare_exchange_weak_explicit($asAtomic, &found, value,
                                                memory_order_relaxed, memory_order_relaxed)) {
    if (found != expected) break;
  }
  return found;
})"},
    {"matrixFill", "matrix_fill", R"(
$fn $matrix $name(float x) { return make_filled_simdgroup_matrix<float, 8, 8>(x); })"},
    {"matrixLoad", "matrix_load_$space", R"(
$fn $matrix $name(const $in$f32* first, long stride) {
  $matrix loaded;
  simdgroup_load(loaded, first, (ulong)stride);
  return loaded;
})"},
    {"matrixStore", "matrix_store_$space", R"(
$fn void $name($in$f32* first, long stride, $matrix stored) {
  simdgroup_store(stored, first, (ulong)stride);
})"},
    {"matrixMac", "matrix_mac", R"(
$fn $matrix $name($matrix sum, $matrix a, $matrix b) {
  $matrix result;
  simdgroup_multiply_accumulate(result, a, b, sum);
  return result;
})"},
});

}  // namespace

const Dialect kMetal{.spellings = kMetalSpellings, .helpers = kMetalHelpers, .base = &kCommon};

}  // namespace lanewise::emit::c_family::dialects
