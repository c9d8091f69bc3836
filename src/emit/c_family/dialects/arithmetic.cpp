// The IR's arithmetic, where C's differs or is undefined.
#include <array>

#include "emit/c_family/dialects/dialect.h"

namespace lanewise::emit::c_family::dialects {
namespace {

constexpr auto kArithmetic = std::to_array<Helper>({
    {"bits", "bits_$t", R"(
$fn $U $name($T x) { return ($U)x; })"},
    {"fromBits", "$t_from_bits", R"(
$fn $T $name($U bits) { return ($T)bits; })"},
    {"add", "add_$t", R"(
$fn $T $name($T a, $T b) { return ($T)(($A)a + ($A)b); })"},
    {"add.float", "add_$t", R"(
$fn $T $name($T a, $T b) { return a + b; })"},
    {"add.narrow", "add_$t", R"(
$fn $T $name($T a, $T b) { return @narrow(@widen(a) + @widen(b)); })"},
    {"sub", "sub_$t", R"(
$fn $T $name($T a, $T b) { return ($T)(($A)a - ($A)b); })"},
    {"mul", "mul_$t", R"(
$fn $T $name($T a, $T b) { return ($T)(($A)a * ($A)b); })"},
    {"mul.float", "mul_$t", R"(
$fn $T $name($T a, $T b) { return a * b; })"},
    {"mul.narrow", "mul_$t", R"(
$fn $T $name($T a, $T b) { return @narrow(@widen(a) * @widen(b)); })"},
    {"neg", "neg_$t", R"(
$fn $T $name($T a) { return ($T)(0 - ($A)a); })"},
    {"abs", "abs_$t", R"(
$fn $T $name($T a) { return a < 0 ? @neg(a) : a; })"},
    {"min", "min_$t", R"(
$fn $T $name($T a, $T b) { return a < b ? a : b; })"},
    {"max", "max_$t", R"(
$fn $T $name($T a, $T b) { return a > b ? a : b; })"},
    {"min.float", "min_$t", R"(
// A NaN wins, and -0.0 is below 0.0.
$fn $T $name($T a, $T b) {
  return a == b ? @fromBits(@bits(a) | @bits(b)) : (a < b || a != a) ? a : b;
})"},
    {"max.float", "max_$t", R"(
// A NaN wins, and -0.0 is below 0.0.
$fn $T $name($T a, $T b) {
  return a == b ? @fromBits(@bits(a) & @bits(b)) : (a > b || a != a) ? a : b;
})"},
    {"min.narrow", "min_$t", R"(
$fn $T $name($T a, $T b) { return @narrow(@min:f32(@widen(a), @widen(b))); })"},
    {"max.narrow", "max_$t", R"(
$fn $T $name($T a, $T b) { return @narrow(@max:f32(@widen(a), @widen(b))); })"},
    {"atMost", "at_most_$t", R"(
$fn $T $name($T x, $T limit) { return limit < x ? limit : x; })"},
    {"atLeast", "at_least_$t", R"(
$fn $T $name($T x, $T limit) { return limit > x ? limit : x; })"},
    {"shl", "shl_$t", R"(
$fn $T $name($T a, $T distance) { return ($U)distance < $N ? ($T)(($A)a << distance) : ($T)0; })"},
    {"shr", "shr_$t", R"(
$fn $T $name($T a, $T distance) { return distance < $N ? ($T)(a >> distance) : ($T)0; })"},
    {"shr.signed", "shr_$t", R"(
$fn $T $name($T a, $T distance) { return ($T)(a >> (($U)distance < $N ? distance : $N - 1)); })"},
    {"truncDiv", "div_$t", R"(
$fn $T $name($T a, $T b) { return b == 0 ? 0 : a / b; })"},
    {"truncRem", "rem_$t", R"(
$fn $T $name($T a, $T b) { return b == 0 ? 0 : a % b; })"},
    {"truncDiv.signed", "div_$t", R"(
$fn $T $name($T a, $T b) { return b == 0 || b == -1 ? @mul(a, b) : a / b; })"},
    {"truncRem.signed", "rem_$t", R"(
$fn $T $name($T a, $T b) { return b == 0 || b == -1 ? 0 : a % b; })"},
    {"floorDiv", "floor_div_$t", R"(
$fn $T $name($T a, $T b) {
  const $T rest = @truncRem(a, b);
  return @truncDiv(a, b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
})"},
    {"mod", "mod_$t", R"(
$fn $T $name($T a, $T b) {
  const $T rest = @truncRem(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
})"},
    {"rangeLength", "range_length", R"(
$fn $u64 $name($i64 start, $i64 stop, $i64 step) {
  if (step > 0 && start < stop) return (($u64)stop - ($u64)start - 1) / ($u64)step + 1;
  if (step < 0 && start > stop) return (($u64)start - ($u64)stop - 1) / (0 - ($u64)step) + 1;
  return 0;
})"},
    {"saturate", "$t_from_$f", R"(
$fn $T $name($F x) {
  if (x != x) return 0;
  if (x <= ($F)$least) return $least;
  if (x >= ($F)$greatest) return $greatest;
  return ($T)x;
})"},
    {"widen.bf16", "f32_from_$t", R"(
$fn float $name($u16 bits) { return @fromBits:f32(($u32)bits << 16); })"},
    {"narrow.bf16", "$t_from_f32", R"(
$fn $u16 $name(float x) {
  const $u32 bits = x == x ? @bits:f32(x) : 0x7fc00000u;
  return ($u16)((bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16);
})"},
    {"widen.f16", "f32_from_$t", R"(
$fn float $name($u16 bits) {
  const $u32 size = bits & 0x7fffu;
  const $u32 normal = (size << 13) + (size < 0x7c00u ? 0x38000000u : 0x70000000u);
  const $u32 subnormal = @bits:f32((float)(int)size * 5.9604645e-08f);
  return @fromBits:f32((size < 0x400u ? subnormal : normal) | ((bits & 0x8000u) << 16));
})"},
    {"narrow.f16", "$t_from_f32", R"(
$fn $u16 $name(float x) {
  const $u32 sign = (@bits:f32(x) >> 16) & 0x8000u;
  const $u32 size = @bits:f32(x) & 0x7fffffffu;
  const $u32 normal = (size - 0x38000000u + 0xfffu + ((size >> 13) & 1u)) >> 13;
  // The last place of 0.5 is the least subnormal, so this sum does the rounding.
  const $u32 subnormal = @bits:f32(@fromBits:f32(size) + 0.5f) - 0x3f000000u;
  const $u32 finite = size < 0x38800000u ? subnormal : normal;
  return ($u16)(sign | (size < 0x47800000u ? finite : size > 0x7f800000u ? 0x7e00u : 0x7c00u));
})"},
    {"widen.f8e5m2", "f32_from_$t", R"(
$fn float $name($u8 bits) { return @widen:f16(($u16)(bits << 8)); })"},
    {"narrow.f8e5m2", "$t_from_f32", R"(
$fn $u8 $name(float x) {
  const $u32 size = @bits:f32(x) & 0x7fffffffu;
  const $u32 normal = (size - 0x38000000u + 0xfffffu + ((size >> 21) & 1u)) >> 21;
  const $u32 subnormal = @bits:f32(@fromBits:f32(size) + 128.0f) - 0x43000000u;
  const $u32 finite = size < 0x38800000u ? subnormal : normal;
  const $u32 rounded = size < 0x47800000u ? finite : size > 0x7f800000u ? 0x7eu : 0x7cu;
  return ($u8)(((@bits:f32(x) >> 24) & 0x80u) | rounded);
})"},
    {"widen.f8e4m3", "f32_from_$t", R"(
$fn float $name($u8 bits) {
  const $u32 size = bits & 0x7fu;
  const $u32 normal = (size << 20) + (size < 0x7fu ? 0x3c000000u : 0x78000000u);
  const $u32 subnormal = @bits:f32((float)(int)size * 0.001953125f);
  return @fromBits:f32((size < 8u ? subnormal : normal) | ((bits & 0x80u) << 24));
})"},
    {"narrow.f8e4m3", "$t_from_f32", R"(
$fn $u8 $name(float x) {
  const $u32 size = @bits:f32(x) & 0x7fffffffu;
  const $u32 normal = (size - 0x3c000000u + 0x7ffffu + ((size >> 20) & 1u)) >> 20;
  const $u32 subnormal = @bits:f32(@fromBits:f32(size) + 16384.0f) - 0x46800000u;
  const $u32 rounded = size < 0x3c800000u ? subnormal : size < 0x43f00000u ? normal : 0x7fu;
  return ($u8)(((@bits:f32(x) >> 24) & 0x80u) | rounded);
})"},
    {"roundToOdd.f64", "odd_f32_from_$t", R"(
// The last bit records any loss, so that a later rounding to a half is the only one that counts.
$fn float $name(double x) {
  const float nearest = (float)x;
  if ((double)nearest == x || x != x) return nearest;
  return @fromBits:f32((@bits:f32(nearest) - (fabs((double)nearest) > fabs(x) ? 1u : 0u)) | 1u);
})"},
    {"roundToOdd", "odd_f32_from_$t", R"(
// The last bit records any loss, so that a later rounding to a half is the only one that counts.
$fn float $name($T x) {
  float scale = x > 0 || x == 0 ? 1.0f : -1.0f;
  $u64 size = x > 0 ? ($u64)x : 0 - ($u64)x;
  for (; (size >> 24) != 0; scale *= 2.0f) size = (size >> 1) | (size & 1);
  return (float)($u32)size * scale;
})"},
    {"mantissa", "mantissa", R"(
// Of a finite number that is not zero: its 24 bits, and the power of two that goes with them.
$fn $u64 $name(float x, $own$i32* exponent) {
  const $u32 field = (@bits:f32(x) >> 23) & 0xffu;
  $u64 digits = (@bits:f32(x) & 0x7fffffu) | (field != 0 ? 0x800000u : 0u);
  *exponent = (field != 0 ? (int)field : 1) - 150;
  for (; digits < 0x800000u; digits <<= 1) --*exponent;
  return digits;
})"},
    {"exactDivide", "exact_divide", R"(
// The device's own division may be off in its last bits.
$fn float $name(float a, float b) {
  if (a == 0.0f || b == 0.0f || !isfinite(a) || !isfinite(b)) return a / b;
  int above, below;
  const $u64 dividend = @mantissa(a, &above) << 38;
  const $u64 divisor = @mantissa(b, &below);
  $u64 digits = (dividend / divisor) | (dividend % divisor != 0 ? 1u : 0u);
  const int exponent = above - below - 38;
  if (exponent < -163) {
    // A subnormal keeps fewer bits than the conversion to float would round to.
    const int lost = min(-149 - exponent, 41);
    const $u64 kept = (digits + ((1UL << (lost - 1)) - 1) + ((digits >> lost) & 1)) >> lost;
    if (kept < 0x1000000u) digits = kept << lost;
  }
  const float size = ldexp((float)digits, exponent);
  return (a < 0.0f) != (b < 0.0f) ? -size : size;
})"},
    {"exactSqrt", "exact_sqrt", R"(
// The device's own square root may be off in its last bits.
$fn float $name(float x) {
  if (!(x > 0.0f) || !isfinite(x)) return sqrt(x);
  int exponent;
  $u64 square = @mantissa(x, &exponent);
  const int shift = 38 - (exponent & 1);
  square <<= shift;
  $u64 root = ($u64)sqrt((float)square);
  root = (root + square / root) / 2;
  if (root * root > square) --root;
  return ldexp((float)(root | (root * root != square ? 1u : 0u)), (exponent - shift) / 2);
})"},
});

}  // namespace

const Dialect kArithmeticHelpers{.helpers = kArithmetic};

}  // namespace lanewise::emit::c_family::dialects
