#include "devices/cpu/partial_sums.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <tuple>

#include "ir/constant.h"
#include "support/target.h"

namespace lanewise::devices::cpu {
namespace {

/// This many lines of a copy and of its tensor stay in the first-level cache together.
constexpr std::size_t kMostRuns = 128;
static_assert(runtime::kBufferAlignment % kCacheLineBytes == 0);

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

/// How elements combine, a vector at a time.
template <typename Element, ir::Opcode Combiner>
struct Rule {
  using Number = Element;

  template <typename Numbers, typename Bits>
  static Bits combine(Bits first, Bits second) {
    const auto a = __builtin_bit_cast(Numbers, first);
    const auto b = __builtin_bit_cast(Numbers, second);
    if constexpr (Combiner == ir::Opcode::Add) return __builtin_bit_cast(Bits, a + b);
    if constexpr (Combiner == ir::Opcode::Or) return first | second;
    constexpr bool kIsMin = Combiner == ir::Opcode::Min;
    // A NaN wins, and -0.0 is below 0.0.
    const Bits tied = kIsMin ? first | second : first & second;
    // NOLINTNEXTLINE(misc-redundant-expression)
    const auto takes_first = __builtin_bit_cast(Bits, (kIsMin ? a < b : b < a) | (a != a));
    const auto ties = __builtin_bit_cast(Bits, a == b);
    return (tied & ties) | (((first & takes_first) | (second & ~takes_first)) & ~ties);
  }
};

/// Calls `visit` with the elements' rule. Only an extremum needs their sign.
template <typename Visit>
void with_rule(const Elements& elements, const Visit& visit) {
  using enum ir::Opcode;
  const auto of = [&]<typename Number>(Number) {
    using Wrapping = std::conditional_t<std::is_integral_v<Number>, BitsOf<Number>, Number>;
    if (elements.combiner == Add) return visit(Rule<Wrapping, Add>{});
    if (elements.combiner == Or) return visit(Rule<BitsOf<Number>, Or>{});
    return elements.combiner == Min ? visit(Rule<Number, Min>{}) : visit(Rule<Number, Max>{});
  };
  switch (elements.scalar) {
    case ir::Scalar::Float32: return of(float{});
    case ir::Scalar::Float64: return of(double{});
    case ir::Scalar::Int32: return of(std::int32_t{});
    case ir::Scalar::UInt32: return of(std::uint32_t{});
    case ir::Scalar::Int64: return of(std::int64_t{});
    default: return of(std::uint64_t{});
  }
}

/// What leaves every element as it is, such as -0.0 in a sum.
std::uint64_t nothing_for(const Elements& elements) {
  return ir::identity_bits(elements.combiner, elements.scalar);
}

/// Moves `count` runs of `Words` words. It skips a run to which nothing was added.
template <typename Rule, typename Word, std::size_t Words, bool Atomically>
WITH_WIDE_SWAP void move_runs(char* to, char* from, std::size_t count, std::uint64_t identity) {
  using Number = typename Rule::Number;
  // NOLINTBEGIN(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef Number Numbers __attribute__((vector_size(sizeof(Word))));
  typedef BitsOf<Number> Bits __attribute__((vector_size(sizeof(Word)), may_alias));
  // NOLINTEND(modernize-use-using)
  const Bits nothing = Bits{} + static_cast<BitsOf<Number>>(identity);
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
        const Bits added = Rule::template combine<Numbers>(old, sum);
        const Bits total = (old & is_kept) | (added & ~is_kept);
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

template <typename Rule, bool Atomically>
void move_bytes(char* to, char* from, std::size_t bytes, std::uint64_t identity) {
  using Number = typename Rule::Number;
  const std::size_t head = std::min(bytes, -std::bit_cast<std::uintptr_t>(to) % kCacheLineBytes);
  const std::size_t lines = (bytes - head) / kCacheLineBytes;
  const std::size_t tail = head + lines * kCacheLineBytes;
  constexpr auto kSingly = move_runs<Rule, BitsOf<Number>, 1, Atomically>;
  kSingly(to, from, head / sizeof(Number), identity);
  constexpr auto kByLines = move_runs<Rule, Swapped, kCacheLineBytes / sizeof(Swapped), Atomically>;
  for (std::size_t at = head; at < tail; at += kMostRuns * kCacheLineBytes)
    kByLines(to + at, from + at, std::min(kMostRuns, (tail - at) / kCacheLineBytes), identity);
  kSingly(to + tail, from + tail, (bytes - tail) / sizeof(Number), identity);
}

std::size_t bytes_of(const Elements& elements) {
  return static_cast<std::size_t>(elements.count * byte_size(elements.scalar));
}

/// Whole lines, wherever in a line the tensor starts.
std::size_t room_for(const Elements& tensor) {
  return (bytes_of(tensor) / kCacheLineBytes + 2) * kCacheLineBytes;
}

void clear(const Elements& tensor, char* first) {
  std::uint64_t word = nothing_for(tensor);
  if (byte_size(tensor.scalar) == 4) word = word << 32 | (word & UINT32_MAX);
  std::fill_n(reinterpret_cast<std::uint64_t*>(first), room_for(tensor) / sizeof(word), word);
}

}  // namespace

Elements Elements::part(std::int64_t begin, std::int64_t most) const {
  return {scalar, combiner, std::min(most, count - begin), first + begin * byte_size(scalar)};
}

void move_sums(const Elements& to, const Elements& from, bool atomically) {
  with_rule(to, [&]<typename Rule>(Rule) {
    const auto move = atomically ? move_bytes<Rule, true> : move_bytes<Rule, false>;
    move(to.first, from.first, bytes_of(to), nothing_for(to));
  });
}

struct PartialSums::Store {
  std::shared_ptr<runtime::DeviceMemory> memory;
  /// The type, the combiner and the bytes of each stretch that holds sums.
  std::vector<std::tuple<ir::Scalar, ir::Opcode, std::size_t>> layout;
  /// Once it is set, no launch uses the memory.
  std::atomic<bool> is_empty = false;
};

PartialSums::PartialSums(std::span<const Elements> tensors) {
  thread_local std::shared_ptr<Store> kept;
  decltype(Store::layout) layout;
  std::size_t bytes = 0;
  for (const Elements& tensor : tensors) {
    layout.emplace_back(tensor.scalar, tensor.combiner, room_for(tensor));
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
    if (layout != store_->layout) clear(tensor, room);
    const std::size_t offset = std::bit_cast<std::uintptr_t>(tensor.first) % kCacheLineBytes;
    sums_.push_back({tensor.scalar, tensor.combiner, tensor.count, room + offset});
    room += room_for(tensor);
  }
  store_->layout = std::move(layout);
}

void PartialSums::mark_empty() {
  store_->is_empty = true;
}

}  // namespace lanewise::devices::cpu
