// The spellings that most languages share, and the collectives. All lanes reach each of those.
#include <array>

#include "emit/c_family/dialects/dialect.h"

namespace lanewise::emit::c_family::dialects {
namespace {

constexpr auto kSpellings = std::to_array<Spelling>({
    {"fn", "static inline"},
    {"status", "Status"},
    {"wordsType", "const Words"},
    {"bool", "bool"},
    {"i8", "char"},
    {"i16", "short"},
    {"i32", "int"},
    {"i64", "long"},
    {"u8", "uchar"},
    {"u16", "ushort"},
    {"u32", "uint"},
    {"u64", "ulong"},
    {"f32", "float"},
    {"f64", "double"},
    // Narrow floats are storage, so their bits are all that is needed.
    {"f8e4m3", "$u8"},
    {"f8e5m2", "$u8"},
    {"f16", "$u16"},
    {"bf16", "$u16"},
    {"long", "L"},
    {"globalId", "($i64)$blockId * $blockSize + $localId"},
});

constexpr auto kHelpers = std::to_array<Helper>({
    {"broadcast", "broadcast_source", R"(
$fn int $name(int lane, $i64 n) { return ($u64)n < 32 ? (int)n : lane; })"},
    {"down", "down_source", R"(
$fn int $name(int lane, $i64 n) { return ($u64)n + lane < 32 ? lane + (int)n : lane; })"},
    {"xor", "xor_source", R"(
$fn int $name(int lane, $i64 n) { return ($u64)n < 32 ? lane ^ (int)n : lane; })"},
    {"shuffle", "shuffle_$t", R"(
$fn $T $name($T value, int lane) { return @fromBits(($U)@shuffleWord(@bits(value), lane)); })"},
    {"shuffle.wide", "shuffle_$t", R"(
$fn $T $name($T value, int lane) {
  const $u64 low = @shuffleWord(($u32)@bits(value), lane);
  const $u64 high = @shuffleWord(($u32)(@bits(value) >> 32), lane);
  return @fromBits((high << 32) | low);
})"},
    {"simdRead", "simd_$op_$t", R"(
$fn $T $name($T value, $i64 n, int index) {
  $simdBarrier;
  return @shuffle(value, @$op(index % 32, n));
})"},
    {"simdReduce", "simd_$op_$t", R"(
$fn $T $name($T value, int index) {
  $simdBarrier;
  for (int distance = 16; distance > 0; distance /= 2) {
    value = @$op(value, @shuffle(value, (index % 32) ^ distance));
  }
  return value;
})"},
    {"foldGroups", "fold_groups_$op_$t", R"(
$fn $T $name($shared$W* totals) {
  $T total = @fromBits(($U)totals[0]);
  for (int group = 1; group < $groups; ++group) total = @$op(total, @fromBits(($U)totals[group]));
  return total;
})"},
    {"groupReduce", "group_$op_$t", R"(
$fn $T $name($T value, int index, $shared$W* exchange) {
  value = @simdReduce(value, index);
  if (index % 32 == 0) exchange[index / 32] = @bits(value);
  $barrier;
  value = @foldGroups(exchange);
  $barrier;
  return value;
})"},
    {"simdReadInMemory", "simd_$op_$t", R"(
$fn $T $name($T value, $i64 n, int index, $shared$W* exchange) {
  exchange[index] = @bits(value);
  $barrier;
  value = @fromBits(($U)exchange[(index & ~31) + @$op(index & 31, n)]);
  $barrier;
  return value;
})"},
    {"foldLanes", "fold_lanes_$op_$t", R"(
// Leaves the total of each SIMD group after the threads' own values.
$fn void $name($T value, int index, $shared$W* exchange) {
  exchange[index] = @bits(value);
  $barrier;
  if (index < $groups) {
    $shared$W* lanes = exchange + index * 32;
    const int present = $threads - index * 32;
    for (int distance = 16; distance > 0; distance /= 2) {
      for (int lane = 0; lane < distance && lane + distance < present; ++lane) {
        lanes[lane] = @bits(@$op(@fromBits(($U)lanes[lane]), @fromBits(($U)lanes[lane + distance])));
      }
    }
    exchange[$threads + index] = lanes[0];
  }
  $barrier;
})"},
    {"simdReduceInMemory", "simd_$op_$t", R"(
$fn $T $name($T value, int index, $shared$W* exchange) {
  @foldLanes(value, index, exchange);
  return @fromBits(($U)exchange[$threads + index / 32]);
})"},
    {"groupReduceInMemory", "group_$op_$t", R"(
$fn $T $name($T value, int index, $shared$W* exchange) {
  @foldLanes(value, index, exchange);
  return @foldGroups(exchange + $threads);
})"},
    {"blockReduce", "block_$op_$t", R"(
// Over a block of any size. Its first thread gets the total, and the others get `identity`.
$fn $T $name($T value, int index, $shared$W* exchange, int size, $T identity) {
  exchange[index] = @bits(value);
  $barrier;
  if (index < 32) {
    for (int at = index + 32; at < size; at += 32) value = @$op(value, @fromBits(($U)exchange[at]));
    exchange[index] = @bits(value);
  }
  $barrier;
  if (index == 0) {
    for (int at = 1; at < 32 && at < size; ++at) value = @$op(value, @fromBits(($U)exchange[at]));
  }
  $barrier;
  return index == 0 ? value : identity;
})"},
    {"allAgree", "all_agree", R"(
// Gives every thread the first one's answer.
$fn bool $name(bool answer, int index, $shared$W* exchange) {
  if (index == 0) exchange[0] = answer ? 1 : 0;
  $barrier;
  answer = exchange[0] != 0;
  $barrier;
  return answer;
})"},
});

}  // namespace

const Dialect kCommon{.spellings = kSpellings, .helpers = kHelpers, .base = &kAtomicHelpers};

const Dialect& dialect_of(GpuLanguage language) {
  constexpr std::array kDialects{&kCuda, &kHip, &kMetal, &kOpenCL};
  return *kDialects.at(static_cast<std::size_t>(language));
}

}  // namespace lanewise::emit::c_family::dialects
