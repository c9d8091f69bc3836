#include "emit/c_family/storage.h"

#include <algorithm>
#include <bit>

#include "analysis/uniformity.h"
#include "support/limits.h"
#include "support/multiples.h"
#include "support/text.h"

namespace lanewise::emit::c_family {
namespace {

using namespace ir;
using enum Opcode;

constexpr int kPackedOnGpus = 256;
/// A CPU runs a block as one loop on one core. Programs that loop themselves need few neighbours.
constexpr int kPackedOnCpus = 1024;
constexpr int kPackedWithLoopsOnCpus = 16;

/// Drivers reserve a thread's own memory for every thread that could run, and a CPU's holds that of
/// a whole block on one stack.
constexpr std::int64_t kMostPrivateBytes = 4 << 10;
constexpr std::int64_t kMostPrivateBytesInCpuBlock = 512 << 10;

std::int64_t padded_bytes(const Op& array) {
  const std::int64_t bytes = padded_length(array) * byte_size(array.result()->type.scalar);
  return (bytes + 7) / 8 * 8;
}

std::vector<const Op*> arrays_by_size(const Function& function, Opcode kind) {
  std::vector<const Op*> arrays;
  walk(*function.body, [&](const Op& op) {
    if (op.is(kind)) arrays.push_back(&op);
  });
  std::ranges::stable_sort(arrays, {}, [](const Op* array) { return padded_bytes(*array); });
  return arrays;
}

int most_packed(const Function& function, const GpuTarget& target) {
  const bool loops = contains(*function.body, [](const Op& op) { return op.is_loop(); });
  const int wanted = !target.is_cpu ? kPackedOnGpus
                     : loops        ? kPackedWithLoopsOnCpus
                                    : kPackedOnCpus;
  return static_cast<int>(
      std::bit_floor(static_cast<unsigned>(std::min(wanted, target.max_threads))));
}

void place_local_arrays(Storage& storage, const Function& function, const GpuTarget& target) {
  Geometry& geometry = storage.geometry;
  const int threads = geometry.block[0] * geometry.block[1] * geometry.block[2];
  std::int64_t room = target.is_cpu ? kMostPrivateBytesInCpuBlock / threads : kMostPrivateBytes;
  for (const Op* array : arrays_by_size(function, LocalArray)) {
    room -= padded_bytes(*array);
    if (room >= 0) continue;
    storage.scratch_offsets[array->result()->id] = geometry.scratch_bytes_per_thread;
    geometry.scratch_bytes_per_thread += padded_bytes(*array);
  }
  if (!geometry.packed || geometry.scratch_bytes_per_thread == 0) return;
  if (target.is_cpu) geometry.block[0] = 1;
  while (geometry.block[0] > 1 &&
         geometry.block[0] * geometry.scratch_bytes_per_thread > target.max_scratch_bytes) {
    geometry.block[0] /= 2;
  }
}

void plan_exchange(Storage& storage, const Function& function, const GpuTarget& target) {
  const Geometry& shape = storage.geometry;
  const int threads = shape.block[0] * shape.block[1] * shape.block[2];
  storage.meets_in_memory = target.simd_width == 0 || shape.packed || threads != shape.block[0] ||
                            threads % kSimdGroupSize != 0;
  const int groups = divide_up(threads, kSimdGroupSize);
  walk(*function.body, [&](const Op& op) {
    const bool meets = analysis::holds_meeting(op);
    storage.threads_meet |= meets;
    if (!meets || !(storage.meets_in_memory || analysis::synchronizes(op))) return;
    // The threads in a loop that meets agree on whether to stop.
    if (analysis::may_be_cut_short(op))
      storage.exchange_words = std::max(storage.exchange_words, 1);
    if (op.form() != Form::Collective && op.form() != Form::Exchange) return;
    storage.exchange_words = groups + (storage.meets_in_memory ? threads : 0);
    if (byte_size(op.result()->type.scalar) == 8) storage.exchange_word = Scalar::UInt64;
  });
}

void place_shared_arrays(Storage& storage, const Function& function, const GpuTarget& target) {
  storage.shared_bytes = (storage.exchange_words * byte_size(storage.exchange_word) + 7) / 8 * 8;
  const std::int64_t for_collectives = storage.shared_bytes;
  const std::vector<const Op*> arrays = arrays_by_size(function, SharedArray);
  for (const Op* array : arrays) {
    storage.shared_offsets[array->result()->id] = storage.shared_bytes;
    storage.shared_bytes += padded_bytes(*array);
  }
  if (storage.shared_bytes <= target.max_shared_bytes) return;
  const std::string ours =
      for_collectives == 0 ? "" : concat(" (", for_collectives, " of them for its collectives)");
  throw Error(ErrorKind::Device,
              concat("a program needs ", storage.shared_bytes, " bytes of shared memory", ours,
                     ", and ", target.name, " has ", target.max_shared_bytes),
              arrays.empty() ? SourceSpan{} : function.span(arrays.back()->location),
              "Use smaller tiles, or a narrower type.");
}

}  // namespace

std::int64_t padded_length(const Op& array) {
  const std::int64_t in_word = std::max(4 / byte_size(array.result()->type.scalar), 1);
  return round_up(std::max<std::int64_t>(array.numbers[0], 1), in_word);
}

Storage::Storage(const Function& function, const Geometry& shape, const GpuTarget& target)
    : geometry(shape) {
  if (shape.packed) geometry.block[0] = most_packed(function, target);
  place_local_arrays(*this, function, target);
  plan_exchange(*this, function, target);
  place_shared_arrays(*this, function, target);
}

}  // namespace lanewise::emit::c_family
