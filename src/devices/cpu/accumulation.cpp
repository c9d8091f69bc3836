#include "devices/cpu/accumulation.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>

#include "analysis/range_graph.h"
#include "analysis/work.h"
#include "devices/cpu/exclusive_access.h"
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
/// Owners skip whole rows cheaply, so a copy of rows needs this many updates an element to pay.
constexpr double kRowUpdatesForCopy = 2;
/// Rows that fill less of a copy are added atomically sooner than they are found in it.
constexpr double kSparsestRows = 1.0 / 16;
constexpr double kMostCopiedBytes = 1 << 30;
constexpr std::int64_t kElementsMergedAtOnce = 1 << 15;

constexpr double kAtomicSeconds = 6e-9;
constexpr double kBytesInAnAtomic = 16;
/// To learn that one thread sleeps. Listing the threads and the signals' handlers takes about as
/// long as four of them.
constexpr double kSleeperSeconds = 5e-6;
constexpr double kMostSleepers = 1 << 16;

}  // namespace

Accumulation::Accumulation(const compile::PreparedCpuKernel& kernel,
                           std::span<const std::int64_t> words, const RtTraits& traits,
                           double operations, int most_threads)
    : kernel_(kernel), words_(words), threads_(most_threads) {
  // A print runs Python, which may wake another thread. A spin loop may wait for the sums' effects.
  if (operations < kWorthChoosing || traits.prints || traits.waits) return;
  for (const auto& [at, combiner] : kernel.updates().accumulators) {
    tensors_.push_back({kernel.function().parameters[at].value->type.scalar, combiner,
                        words[kernel.words().size(at)],
                        std::bit_cast<char*>(words[kernel.words().value(at)])});
  }
  choose_way(traits.unbounded);
  if (way_ == Way::Copies) copies_.resize(threads_);
  if (way_ == Way::Owners && !is_exclusive_) copies_.emplace_back(make_copy());
}

bool Accumulation::has_exclusive_access(double seconds_saved) const {
  const double sleepers = std::min(seconds_saved / kSleeperSeconds - 4, kMostSleepers);
  return other_threads_sleep(static_cast<int>(std::floor(sleepers))) &&
         std::ranges::none_of(tensors_, [](const Elements& tensor) {
           return tensor.count > 0 && may_be_shared(tensor.first);
         });
}

void Accumulation::choose_way(bool has_unknown_loops) {
  double elements = 0;
  double bytes = 0;
  for (const Elements& tensor : tensors_) {
    elements += static_cast<double>(tensor.count);
    bytes += static_cast<double>(tensor.count * byte_size(tensor.scalar));
  }
  if (elements == 0) return;
  const analysis::Work work = kernel_.work().estimate(kernel_.ranges().for_launch(words_));
  const double density = work.plain_updates / elements;
  if (elements <= passes::cpu::kMostBins && density >= kUpdatesForBins) return;
  const auto may_lose_digits = [&](const Elements& tensor) {
    return tensor.scalar == ir::Scalar::Float32 && tensor.combiner == ir::Opcode::Add &&
           tensor.count <= passes::cpu::kMostBins &&
           (has_unknown_loops ||
            work.plain_updates >= kUpdatesForBins * static_cast<double>(tensor.count));
  };
  if (std::ranges::any_of(tensors_, may_lose_digits)) return;

  const bool adds_rows = kernel_.updates().adds_rows;
  const bool is_light = work.operations <= kLightOperations * work.plain_updates;
  const bool may_own = is_light && kernel_.updates().only_accumulates;
  const double paying = density / (adds_rows && may_own ? kRowUpdatesForCopy : 1);
  const int with_copies =
      1 + static_cast<int>(std::min({paying, threads_ - 1.0, kMostCopiedBytes / bytes}));
  const bool owns = may_own && with_copies < threads_;
  if (!owns && with_copies < threads_ && !(is_light && with_copies * kAtomicSlowdown >= threads_))
    return;

  is_exclusive_ =
      has_exclusive_access(kAtomicSeconds * std::min(work.plain_updates, bytes / kBytesInAnAtomic));
  const double sparsest = adds_rows && bytes < PartialSums::kMostBytesKept ? kSparsestRows : 1;
  if (!is_exclusive_ && (density < sparsest || bytes > kMostCopiedBytes)) return;
  way_ = owns ? Way::Owners : Way::Copies;
  threads_ = owns ? static_cast<int>(std::bit_floor(static_cast<unsigned>(threads_))) : with_copies;
}

Accumulation::Copy Accumulation::make_copy() const {
  Copy copy{PartialSums(tensors_), {words_.begin(), words_.end()}};
  for (std::size_t at = 0; at < tensors_.size(); ++at) {
    copy.words[kernel_.words().value(kernel_.updates().accumulators[at].first)] =
        std::bit_cast<std::int64_t>(copy.sums.of(at).first);
  }
  return copy;
}

const std::int64_t* Accumulation::prepare(int seat, RtTask& task) {
  if (way_ == Way::Atomics) return words_.data();
  task.owner = way_ == Way::Owners ? task.begin[0] : 0;
  task.owners = way_ == Way::Owners ? threads_ : 1;
  if (way_ == Way::Owners) std::ranges::fill(task.begin, 0);
  if (way_ == Way::Owners) std::ranges::copy(kernel_.whole_box(words_), task.end);
  const int place = way_ == Way::Owners ? 0 : seat;
  if (place == 0 && is_exclusive_) return words_.data();
  std::optional<Copy>& copy = copies_.at(place);
  if (!copy) copy = make_copy();
  return copy->words.data();
}

void Accumulation::finish() {
  std::vector<PartialSums*> sums;
  for (std::optional<Copy>& copy : copies_) {
    if (copy) sums.push_back(&copy->sums);
  }
  if (sums.empty()) return;
  for (std::size_t at = 0; at < tensors_.size(); ++at) {
    const Elements& tensor = tensors_[at];
    std::atomic<std::int64_t> next = 0;
    auto merge = [&] {
      for (std::int64_t first = 0;
           (first = next.fetch_add(kElementsMergedAtOnce)) < tensor.count;) {
        const Elements total = sums[0]->of(at).part(first, kElementsMergedAtOnce);
        for (const PartialSums* other : std::span(sums).subspan(1))
          move_sums(total, other->of(at).part(first, total.count), false);
        move_sums(tensor.part(first, total.count), total, !is_exclusive_);
      }
    };
    const auto take_part = [](void* work, std::int64_t) {
      (*static_cast<decltype(merge)*>(work))();
    };
    rt_run_on_pool(tensor.count > kElementsMergedAtOnce ? threads_ : 1, take_part, &merge);
  }
  for (PartialSums* each : sums) each->mark_empty();
}

}  // namespace lanewise::devices::cpu
