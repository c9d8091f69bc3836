#include "devices/cpu/partial_sums.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>

#include "support/target.h"

namespace lanewise::devices::cpu {
namespace {

constexpr std::size_t kLineBytes = kCacheLineBytes;
/// This many lines of a copy and of its tensor stay in the first-level cache together.
constexpr std::size_t kMostRuns = 128;
static_assert(runtime::kBufferAlignment % kLineBytes == 0);

// The most that one compare-and-swap takes. It costs about the same at any width.
#if defined(__x86_64__) || defined(__GCC_HAVE_SYNC_COMPARE_AND_SWAP_16)
using Swapped = __uint128_t;
#else
using Swapped = std::uint64_t;
#endif
#ifdef __x86_64__
#define WITH_WIDE_SWAP __attribute__((target("cx16")))
#else
#define WITH_WIDE_SWAP
#endif

template <typename Number>
using BitsOf = std::conditional_t<sizeof(Number) == 4, std::uint32_t, std::uint64_t>;

/// Only -0.0 leaves every float as it is.
template <typename Number>
constexpr auto kNothing =
    std::bit_cast<BitsOf<Number>>(static_cast<Number>(std::is_integral_v<Number> ? 0.0 : -0.0));

/// Calls `visit` with a number that adds as the elements do.
template <typename Visit>
void with_number(ir::Scalar scalar, const Visit& visit) {
  if (scalar == ir::Scalar::Float32) return visit(float{});
  if (scalar == ir::Scalar::Float64) return visit(double{});
  if (byte_size(scalar) == 4) return visit(std::uint32_t{});
  visit(std::uint64_t{});
}

/// Moves `count` runs of `Words` words. It skips a run to which nothing was added.
template <typename Number, typename Word, std::size_t Words, bool Atomically>
WITH_WIDE_SWAP void move_runs(char* to, char* from, std::size_t count) {
  // NOLINTBEGIN(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef Number Numbers __attribute__((vector_size(sizeof(Word))));
  typedef BitsOf<Number> Bits __attribute__((vector_size(sizeof(Word)), may_alias));
  // NOLINTEND(modernize-use-using)
  const Bits nothing = Bits{} + kNothing<Number>;
  auto* totals = reinterpret_cast<Bits*>(to);
  auto* sums = reinterpret_cast<Bits*>(from);
  // No load passes an atomic, so the runs are first found and fetched.
  std::size_t touched[kMostRuns];  // NOLINT(modernize-avoid-c-arrays)
  std::size_t* end = touched;
  for (std::size_t first = 0; first < count * Words; first += Words) {
    Bits changes{};
#pragma GCC unroll 8
    for (std::size_t at = 0; at < Words; ++at) changes |= sums[first + at] ^ nothing;
    if (__builtin_bit_cast(Word, changes) == 0) continue;
    if (Atomically) __builtin_prefetch(totals + first, 1);
    *end++ = first;
  }
  for (const std::size_t* first = touched; first != end; ++first) {
#pragma GCC unroll 8
    for (std::size_t word = 0; word < Words; ++word) {
      const std::size_t at = *first + word;
      const Bits sum = sums[at];
      sums[at] = nothing;
      if (Atomically && __builtin_bit_cast(Word, sum ^ nothing) == 0) continue;
      const auto is_kept = __builtin_bit_cast(Bits, sum == nothing);
      for (bool is_done = false; !is_done;) {
        // A torn value only makes the swap fail.
        const Bits old = *static_cast<volatile Bits*>(totals + at);
        const Numbers added = __builtin_bit_cast(Numbers, old) + __builtin_bit_cast(Numbers, sum);
        const Bits total = (old & is_kept) | (__builtin_bit_cast(Bits, added) & ~is_kept);
        if constexpr (Atomically) {
          is_done = __sync_bool_compare_and_swap(reinterpret_cast<Word*>(totals + at),
                                                 __builtin_bit_cast(Word, old),
                                                 __builtin_bit_cast(Word, total));
        } else {
          totals[at] = total;
          is_done = true;
        }
      }
    }
  }
}

#undef WITH_WIDE_SWAP

template <typename Number, bool Atomically>
void move_bytes(char* to, char* from, std::size_t bytes) {
  const std::size_t head = std::min(bytes, -std::bit_cast<std::uintptr_t>(to) % kLineBytes);
  const std::size_t lines = (bytes - head) / kLineBytes;
  const std::size_t tail = head + lines * kLineBytes;
  constexpr auto kSingly = move_runs<Number, BitsOf<Number>, 1, Atomically>;
  kSingly(to, from, head / sizeof(Number));
  constexpr auto kByLines = move_runs<Number, Swapped, kLineBytes / sizeof(Swapped), Atomically>;
  for (std::size_t at = head; at < tail; at += kMostRuns * kLineBytes)
    kByLines(to + at, from + at, std::min(kMostRuns, (tail - at) / kLineBytes));
  kSingly(to + tail, from + tail, (bytes - tail) / sizeof(Number));
}

std::size_t bytes_of(const Elements& elements) {
  return static_cast<std::size_t>(elements.count * byte_size(elements.scalar));
}

/// Whole lines, wherever in a line the tensor starts.
std::size_t room_for(const Elements& tensor) {
  return (bytes_of(tensor) / kLineBytes + 2) * kLineBytes;
}

void clear(ir::Scalar scalar, char* first, std::size_t bytes) {
  with_number(scalar, [&]<typename Number>(Number) {
    std::array<BitsOf<Number>, kLineBytes / sizeof(Number)> line;
    line.fill(kNothing<Number>);
    for (std::size_t at = 0; at < bytes; at += kLineBytes)
      std::memcpy(first + at, &line, kLineBytes);
  });
}

}  // namespace

Elements Elements::part(std::int64_t begin, std::int64_t most) const {
  return {scalar, std::min(most, count - begin), first + begin * byte_size(scalar)};
}

void move_sums(const Elements& to, const Elements& from, bool atomically) {
  with_number(to.scalar, [&]<typename Number>(Number) {
    const auto move = atomically ? move_bytes<Number, true> : move_bytes<Number, false>;
    move(to.first, from.first, bytes_of(to));
  });
}

struct PartialSums::Store {
  std::shared_ptr<runtime::DeviceMemory> memory;
  /// The type and the bytes of each stretch that holds sums.
  std::vector<std::pair<ir::Scalar, std::size_t>> layout;
  /// Once it is set, no launch uses the memory.
  std::atomic<bool> is_empty = false;
};

PartialSums::PartialSums(std::span<const Elements> tensors) {
  thread_local std::shared_ptr<Store> kept;
  decltype(Store::layout) layout;
  std::size_t bytes = 0;
  for (const Elements& tensor : tensors) {
    layout.emplace_back(tensor.scalar, room_for(tensor));
    bytes += room_for(tensor);
  }
  if (kept && kept->memory->bytes() >= bytes && kept->is_empty.exchange(false)) {
    store_ = kept;
  } else {
    store_ = std::make_shared<Store>();
    store_->memory = runtime::allocate_host(bytes, runtime::Contents::Undefined);
    if (bytes <= kMostBytesKept) kept = store_;
  }
  auto* room = reinterpret_cast<char*>(store_->memory->address());
  for (const Elements& tensor : tensors) {
    if (layout != store_->layout) clear(tensor.scalar, room, room_for(tensor));
    const std::size_t offset = std::bit_cast<std::uintptr_t>(tensor.first) % kLineBytes;
    sums_.push_back({tensor.scalar, tensor.count, room + offset});
    room += room_for(tensor);
  }
  store_->layout = std::move(layout);
}

void PartialSums::mark_empty() {
  store_->is_empty = true;
}

}  // namespace lanewise::devices::cpu
