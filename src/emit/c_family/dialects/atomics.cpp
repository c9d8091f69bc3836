// Atomics that a language lacks, from its compare-and-swap. None of them orders other accesses.
#include <array>

#include "emit/c_family/dialects/dialect.h"

namespace lanewise::emit::c_family::dialects {
namespace {

constexpr auto kAtomics = std::to_array<Helper>({
    {"exchange", "exchange_$t", R"(
$fn $T $name($T old, $T value) { return value; })"},
    {"and", "and_$t", R"(
$fn $T $name($T a, $T b) { return ($T)(a & b); })"},
    {"or", "or_$t", R"(
$fn $T $name($T a, $T b) { return ($T)(a | b); })"},
    {"toggle", "xor_$t", R"(
$fn $T $name($T a, $T b) { return ($T)(a ^ b); })"},
    {"nativeAtomic", "atomic_$op_$t_$space", R"(
$fn $T $name($in$T* address, $T value) { return $native; })"},
    {"wordAtomic", "atomic_$op_$t_$space", R"(
$fn $T $name($in$T* address, $T value) {
  return @fromBits(@nativeAtomic:U(($in$U*)address, @bits(value)));
})"},
    {"atomicByWords", "atomic_$op_$t_$space", R"(
$fn void $name($in$T* address, $T value) {
  @nativeAtomic:u32(($in$u32*)address, ($u32)value);
  @nativeAtomic:u32(($in$u32*)address + 1, ($u32)(($U)value >> 32));
})"},
    {"addByWords", "atomic_$op_$t_$space", R"(
// Whichever thread makes the low word wrap carries into the high one.
$fn void $name($in$T* address, $T value) {
  const $u32 low = ($u32)value;
  const $u32 sum = @nativeAtomic:u32(($in$u32*)address, low) + low;
  const $u32 high = ($u32)(($U)value >> 32) + (sum < low ? 1u : 0u);
  if (high != 0) @nativeAtomic:u32(($in$u32*)address + 1, high);
})"},
    {"swappingAtomic", "atomic_$op_$t_$space", R"(
$fn $T $name($in$T* address, $T value) {
  $U seen = @peek:U(($in$U*)address);
  while (true) {
    const $U wanted = @bits(@$op(@fromBits(seen), value));
    const $U found = wanted == seen ? seen : @swapWord:U(($in$U*)address, seen, wanted);
    if (found == seen) return @fromBits(seen);
    seen = found;
  }
})"},
    {"swap", "atomic_cas_$t_$space", R"(
$fn $T $name($in$T* address, $T value, $T expected) {
  return @fromBits(@swapWord:U(($in$U*)address, @bits(expected), @bits(value)));
})"},
    {"narrowAtomic", "atomic_$op_$t_$space", R"(
// Swaps the whole 32-bit word that holds the element.
$fn $T $name($in$u8* buffer, $i64 byte, $T value) {
  $in$u32* address = ($in$u32*)(buffer + (byte & ~3));
  const int shift = (int)(byte & 3) * 8;
  $u32 seen = @peek:u32(address);
  while (true) {
    const $U old = ($U)(seen >> shift);
    const $u32 change = ($u32)(old ^ @bits(@$op(@fromBits(old), value))) << shift;
    const $u32 found = change == 0 ? seen : @swapWord:u32(address, seen, seen ^ change);
    if (found == seen) return @fromBits(old);
    seen = found;
  }
})"},
    {"narrowSwap", "atomic_cas_$t_$space", R"(
// Swaps the whole 32-bit word that holds the element.
$fn $T $name($in$u8* buffer, $i64 byte, $T value, $T expected) {
  $in$u32* address = ($in$u32*)(buffer + (byte & ~3));
  const int shift = (int)(byte & 3) * 8;
  $u32 seen = @peek:u32(address);
  while (($U)(seen >> shift) == @bits(expected)) {
    const $u32 change = ($u32)(@bits(expected) ^ @bits(value)) << shift;
    const $u32 found = @swapWord:u32(address, seen, seen ^ change);
    if (found == seen) break;
    seen = found;
  }
  return @fromBits(($U)(seen >> shift));
})"},
    {"claimWord", "claim_word", R"(
$fn $u32 $name($global$u32* address, $u32 value) { return $atomicAdd; })"},
    {"fail", "fail", R"(
// Only the first failure is recorded, and none that may follow from a request to stop.
$fn void $name($global$status* status, $i64 tag, int site, $i64 a, $i64 b, $i64 c,
    $i64 d, $i64 e, $i64 f) {
  if (@peek:u32(&status->stop) != 0 || @swapWord:u32(&status->failed, 0u, 1u) != 0) return;
  const $i64 details[6] = {a, b, c, d, e, f};
  status->tag = tag;
  status->site = site;
  for (int at = 0; at < 6; ++at) status->details[at] = details[at];
  @swapWord:u32(&status->stop, 0u, 1u);
})"},
    {"print", "print", R"(
$fn void $name($global$status* status, $i64 tag, int site, const $own$i64* values,
    $u32 count) {
  // Once the buffer is full the count stays as it is, so that it cannot wrap.
  if (@peek:u32(&status->print_words) > status->print_capacity) return;
  const $u32 first = @claimWord:u32(&status->print_words, count + 3);
  if (first >= status->print_capacity) return;
  $global$i64* record = ($global$i64*)(status + 1) + first;
  const bool fits = count + 3 <= status->print_capacity - first;
  record[0] = fits ? count + 3 : 0;
  if (!fits) return;
  record[1] = tag;
  record[2] = site;
  for ($u32 at = 0; at < count; ++at) record[3 + at] = values[at];
})"},
    {"stops", "stops", R"(
// Looks at the status on every 256th call, and once it has said yes it always does.
$fn bool $name($global$status* status, $own$u32* calls) {
  if (*calls % 256 == 0 && @peek:u32(&status->stop) != 0) return true;
  ++*calls;
  return false;
})"},
});

}  // namespace

const Dialect kAtomicHelpers{.helpers = kAtomics, .base = &kArithmeticHelpers};

}  // namespace lanewise::emit::c_family::dialects
