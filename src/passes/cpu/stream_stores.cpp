#include "passes/cpu/stream_stores.h"

#include <algorithm>
#include <vector>

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/written_buffers.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

/// The lines at either end of a run are written in part, which is slow.
constexpr std::int64_t kLeastRunBytes = 1024;
/// The loop is emitted twice, and a heavier one does not wait for memory.
constexpr int kMostStreamingCost = 96;
constexpr int kStreamedBytes = 16;

bool is_whole_vector_store(const Op& op) {
  if (!op.is(Store) || !is_true(op.mask()) || op.index()->type.is_vector()) return false;
  const Type type = op.value()->type;
  return type.lanes * byte_size(type.scalar) % kStreamedBytes == 0 && type.scalar != Scalar::Bool;
}

bool waits_for_memory(const Op& loop) {
  int cost = 0;
  return !contains(loop, [&](const Op& op) {
    cost += info(op.opcode).cost;
    return cost > kMostStreamingCost;
  });
}

/// Atomics promise an order, which streaming stores do not keep.
bool is_only_written(const Function& function, const Value* tensor) {
  return !contains(*function.body, [&](const Op& op) {
    return op.has(kAtomic) || (op.has(kReads) && may_share_memory(function, op.buffer(), tensor));
  });
}

/// The stores of a loop that may stream. They all write one tensor.
std::vector<const Op*> streaming_stores(const Function& function, const Op& loop) {
  if (!loop.is(For) || !loop.results.empty() || !waits_for_memory(loop)) return {};
  std::vector<const Op*> stores;
  std::int64_t lanes = 0;
  walk(loop.body(), [&](const Op& op) {
    const Parameter* tensor =
        is_whole_vector_store(op) ? function.parameter_of(op.buffer()) : nullptr;
    if (tensor == nullptr || tensor->fits_cache) return;
    if (!stores.empty() && op.buffer() != stores[0]->buffer()) return;
    stores.push_back(&op);
    lanes += op.value()->type.lanes;
  });
  // If an iteration writes as many elements as the loop steps by, it likely leaves no gaps.
  if (stores.empty() || constant_integer(loop.step()) != lanes) return {};
  const std::int64_t iteration_bytes = lanes * byte_size(stores[0]->value()->type.scalar);
  const std::int64_t trips = constant_trip_count(loop).value_or(kLeastRunBytes);
  if (trips < kLeastRunBytes / iteration_bytes) return {};
  if (!is_only_written(function, stores[0]->buffer())) return {};
  return stores;
}

class Streamer : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Op& op) override {
    if (std::ranges::count(streaming_, &op) != 0) {
      build.append(StreamStore, lookup(op.operands));
      return;
    }
    if (!streaming_.empty()) return copy(op);
    streaming_ = streaming_stores(build.function, op);
    if (streaming_.empty()) return copy(op);
    const auto copy_loop = [&] {
      build.location = op.location;
      copy(op);
      streaming_.clear();
    };
    build.when(is_long_enough(op, *streaming_[0]), copy_loop, copy_loop);
  }

  /// Of the tensor that `store` writes, and of this run of the loop.
  Value* is_long_enough(const Op& loop, const Op& store) {
    const int element_bytes = byte_size(store.value()->type.scalar);
    Value* run = build.sub(lookup(loop.stop()), lookup(loop.start()));
    Value* is_long = build.less_equal(build.integer(kLeastRunBytes / element_bytes), run);
    Value* size = build.size(store.buffer());
    return build.bit_and(
        is_long, build.less_equal(build.integer(kLeastUncachedBytes / element_bytes), size));
  }

  std::vector<const Op*> streaming_;
};

}  // namespace

void stream_stores(Function& function, const Target& target) {
  const auto may_stream = [&](const Op& op) { return !streaming_stores(function, op).empty(); };
  if (!target.is_x86() || !contains(*function.body, may_stream)) return;
  Builder builder(function);
  Streamer(builder).run();
}

}  // namespace lanewise::passes::cpu
