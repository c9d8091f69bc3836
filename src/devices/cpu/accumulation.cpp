#include "devices/cpu/accumulation.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "analysis/range_graph.h"
#include "analysis/work.h"
#include "devices/cpu/update_registry.h"
#include "passes/cpu/gather_reductions.h"

namespace lanewise::devices::cpu {
namespace {

/// Operations in a launch whose atomics take longer than finding another way does.
constexpr double kWorthChoosing = 3e4;
/// With this many updates for each element, a task's own totals pay, and they keep more digits.
constexpr double kUpdatesForBins = 256;
/// Beyond this many operations for each update, sharing the work matters more than the atomics.
constexpr double kLightOperations = 200;
/// One thread without atomics is about as quick as this many with them.
constexpr int kAtomicSlowdown = 8;
constexpr std::size_t kMostCopiedBytes = std::size_t{1} << 30;
constexpr std::size_t kMostBytesKept = std::size_t{64} << 20;
constexpr std::int64_t kElementsMergedAtOnce = 1 << 15;

/// Fresh memory would cost a page fault for every thousand elements.
thread_local std::shared_ptr<runtime::DeviceMemory> kept_copy;

/// Calls `visit` with the tensor's address as a pointer to numbers that add as its elements do.
template <typename Visit>
void with_elements(ir::Scalar scalar, std::int64_t address, const Visit& visit) {
  if (scalar == ir::Scalar::Float32) return visit(std::bit_cast<float*>(address));
  if (scalar == ir::Scalar::Float64) return visit(std::bit_cast<double*>(address));
  if (byte_size(scalar) == 4) return visit(std::bit_cast<std::uint32_t*>(address));
  visit(std::bit_cast<std::uint64_t*>(address));
}

/// A loop of constant length is one that every compiler vectorises.
constexpr int kRun = 16;

/// Only -0.0 leaves every float as it is.
template <typename Number>
constexpr auto kNothing = static_cast<Number>(std::is_integral_v<Number> ? 0.0 : -0.0);

template <typename Number>
bool is_touched(Number number) {
  using Bits = std::conditional_t<sizeof(Number) == 4, std::uint32_t, std::uint64_t>;
  return std::bit_cast<Bits>(number) != std::bit_cast<Bits>(kNothing<Number>);
}

/// It writes only the elements that the launch has added to, since other threads may be using the
/// rest. A copy is rounded up to whole runs.
template <typename Number>
void add_into(Number* __restrict to, const Number* __restrict from, std::int64_t count) {
  for (std::int64_t at = 0; at < count; at += kRun) {
    int touched = 0;
    for (int lane = 0; lane < kRun; ++lane) touched += is_touched(from[at + lane]) ? 1 : 0;
    if (touched == kRun) {
      for (int lane = 0; lane < kRun; ++lane) to[at + lane] += from[at + lane];
    } else if (touched > 0) {
      for (int lane = 0; lane < kRun; ++lane) {
        if (is_touched(from[at + lane])) to[at + lane] += from[at + lane];
      }
    }
  }
}

template <typename Number>
void clear(Number* elements, std::int64_t count) {
  for (std::int64_t at = 0; at < count; at += kRun)
    std::fill_n(elements + at, kRun, kNothing<Number>);
}

ir::Scalar element_of(const compile::PreparedCpuKernel& kernel, std::size_t parameter) {
  return kernel.function().parameters[parameter].value->type.scalar;
}

std::size_t room_for(ir::Scalar scalar, std::int64_t count) {
  return static_cast<std::size_t>((count + kRun - 1) / kRun * kRun * byte_size(scalar));
}

}  // namespace

Accumulation::Accumulation(const compile::PreparedCpuKernel& kernel,
                           std::span<const std::int64_t> words, const RtTraits& traits,
                           double operations, int most_threads, const std::int32_t* stop)
    : kernel_(kernel), words_(words), threads_(most_threads) {
  // Others may have to wait for a launch that has memory to itself, so it must not wait for them.
  if (operations >= kWorthChoosing && !traits.prints && !traits.waits) choose_way(traits.unbounded);
  std::vector<AddressRange> ranges;
  for (const std::size_t at : kernel.updates().atomically) ranges.push_back(addresses_of(at));
  if (way_ == Way::Copies) copies_.resize(threads_ - 1);
  if (!begin_updates(this, ranges, way_ != Way::Atomics, stop)) {
    way_ = Way::Atomics;
    threads_ = most_threads;
  }
}

Accumulation::~Accumulation() {
  end_updates(this);
}

std::int64_t Accumulation::size_of(std::size_t parameter) const {
  return words_[kernel_.words().size(parameter)];
}

AddressRange Accumulation::addresses_of(std::size_t parameter) const {
  const ir::Parameter& tensor = kernel_.function().parameters[parameter];
  const ir::ArgumentWords& layout = kernel_.words();
  std::int64_t first = 0;
  std::int64_t end = tensor.strided ? 1 : size_of(parameter);
  for (int axis = 0; tensor.strided && size_of(parameter) > 0 && axis < tensor.rank; ++axis) {
    const std::int64_t reach = (words_[layout.extent(parameter, axis)] - 1) *
                               words_[layout.stride(parameter, tensor.rank, axis)];
    (reach < 0 ? first : end) += reach;
  }
  const auto address = [&](std::int64_t element) {
    return static_cast<std::uintptr_t>(words_[layout.value(parameter)] +
                                       element * byte_size(element_of(kernel_, parameter)));
  };
  return {address(first), address(end)};
}

void Accumulation::choose_way(bool has_unknown_loops) {
  std::int64_t elements = 0;
  for (const std::size_t at : kernel_.updates().accumulators) {
    elements += size_of(at);
    copy_bytes_ += room_for(element_of(kernel_, at), size_of(at));
  }
  if (elements == 0) return;
  const analysis::Work work = kernel_.work().estimate(kernel_.ranges().for_launch(words_));
  const double density = work.plain_updates / static_cast<double>(elements);
  if (elements <= passes::cpu::kMostBins && density >= kUpdatesForBins) return;
  for (const std::size_t at : kernel_.updates().accumulators) {
    const auto* first = std::bit_cast<const void*>(words_[kernel_.words().value(at)]);
    const bool may_lose_digits =
        element_of(kernel_, at) == ir::Scalar::Float32 && size_of(at) <= passes::cpu::kMostBins &&
        (has_unknown_loops ||
         work.plain_updates >= kUpdatesForBins * static_cast<double>(size_of(at)));
    if (may_lose_digits) return;
    if (size_of(at) > 0 && may_be_shared(first)) return;
  }
  const std::size_t affordable = kMostCopiedBytes / copy_bytes_;
  const int with_copies =
      1 + static_cast<int>(std::min({density, threads_ - 1.0, static_cast<double>(affordable)}));
  const bool is_light = work.operations <= kLightOperations * work.plain_updates;
  if (with_copies < threads_ && is_light && kernel_.updates().only_accumulates) {
    way_ = Way::Owners;
    threads_ = static_cast<int>(std::bit_floor(static_cast<unsigned>(threads_)));
  } else if (with_copies == threads_ || (is_light && with_copies * kAtomicSlowdown >= threads_)) {
    way_ = Way::Copies;
    threads_ = with_copies;
  }
}

const std::int64_t* Accumulation::prepare(int seat, RtTask& task) {
  if (way_ == Way::Atomics) return words_.data();
  task.owner = way_ == Way::Owners ? task.begin[0] : 0;
  task.owners = way_ == Way::Owners ? threads_ : 1;
  if (way_ == Way::Owners) std::ranges::fill(task.begin, 0);
  if (way_ == Way::Owners) std::copy_n(words_.begin(), 3, task.end);
  if (way_ == Way::Owners || seat == 0) return words_.data();

  Copy& copy = copies_.at(seat - 1);
  if (!copy.words.empty()) return copy.words.data();
  // Another launch may still be merging what this thread last kept.
  const bool may_reuse = kept_copy.use_count() == 1 && kept_copy->bytes() >= copy_bytes_;
  copy.memory =
      may_reuse ? kept_copy : runtime::allocate_host(copy_bytes_, runtime::Contents::Undefined);
  if (copy_bytes_ <= kMostBytesKept) kept_copy = copy.memory;
  copy.words.assign(words_.begin(), words_.end());
  auto address = std::bit_cast<std::int64_t>(copy.memory->address());
  for (const std::size_t at : kernel_.updates().accumulators) {
    copy.words[kernel_.words().value(at)] = address;
    with_elements(element_of(kernel_, at), address,
                  [&](auto* first) { clear(first, size_of(at)); });
    address += static_cast<std::int64_t>(room_for(element_of(kernel_, at), size_of(at)));
  }
  return copy.words.data();
}

void Accumulation::finish() {
  std::erase_if(copies_, [](const Copy& copy) { return copy.words.empty(); });
  if (copies_.empty()) return;
  for (const std::size_t at : kernel_.updates().accumulators) {
    const int word = kernel_.words().value(at);
    std::atomic<std::int64_t> next = 0;
    auto merge = [&] {
      for (std::int64_t first = 0; (first = next.fetch_add(kElementsMergedAtOnce)) < size_of(at);) {
        const std::int64_t count = std::min(kElementsMergedAtOnce, size_of(at) - first);
        with_elements(element_of(kernel_, at), words_[word], [&]<typename Number>(Number* totals) {
          for (const Copy& copy : copies_) {
            add_into(totals + first, std::bit_cast<const Number*>(copy.words[word]) + first, count);
          }
        });
      }
    };
    const auto take_part = [](void* work, std::int64_t) {
      (*static_cast<decltype(merge)*>(work))();
    };
    rt_run_on_pool(threads_, take_part, &merge);
  }
}

}  // namespace lanewise::devices::cpu
