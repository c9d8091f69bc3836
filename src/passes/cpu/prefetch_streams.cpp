#include "passes/cpu/prefetch_streams.h"

#include <algorithm>
#include <deque>

#include "analysis/affine.h"
#include "ir/rewriter.h"
#include "passes/cpu/loop_over_programs.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

constexpr std::int64_t kShortestLead = 256;
/// What a later program needs of one stream must wait in the first-level cache.
constexpr std::int64_t kLongestRowBytes = 8 << 10;
constexpr std::size_t kMostRemembered = 32;

class StreamPrefetcher : public Rewriter {
 public:
  StreamPrefetcher(Builder& builder, bool has_tiles) : Rewriter(builder), has_tiles_(has_tiles) {}

 private:
  void rewrite(const Op& op) override {
    if (task_axis(op) && op.loop_kind() == LoopKind::Programs)
      program_ = analysis::AffineValues::unknown(op.body().arguments[0]);
    if (op.is_loop()) fetched_.clear();
    if ((op.is(Load) || op.is(Store)) && build.function.parameter_of(op.buffer()) != nullptr &&
        op.value()->type.is_vector() && !op.index()->type.is_vector()) {
      prefetch_for(op);
    }
    copy(op);
  }

  void prefetch_for(const Op& access) {
    const analysis::Affine index = forms_.of(access.index());
    const std::int64_t bytes = byte_size(access.value()->type.scalar);
    const std::int64_t row = index.factor_of(program_) * bytes;
    const bool is_tile = has_tiles_ && row > 0 && row <= kLongestRowBytes;
    if (!is_tile && !access.mask()->type.is_vector()) return;
    const auto is_same_line = [&](const Fetched& other) {
      return other.buffer == access.buffer() && encloses(*other.region, build.region) &&
             other.index.terms == index.terms &&
             std::abs(other.index.constant - index.constant) * bytes < kCacheLineBytes;
    };
    if (std::ranges::any_of(fetched_, is_same_line)) return;
    if (fetched_.size() == kMostRemembered) fetched_.pop_front();
    fetched_.push_back({access.buffer(), index, build.region});
    Value* place = lookup(access.index());
    if (is_tile) place = build.add(place, build.integer(std::max(kShortestLead, row) / bytes));
    build.append(Prefetch,
                 {access.buffer(), build.boolean(true), build.zero(access.value()->type), place});
  }

  struct Fetched {
    const Value* buffer;
    analysis::Affine index;
    const Region* region;
  };

  bool has_tiles_;
  int program_ = analysis::AffineValues::kElement;
  analysis::AffineValues forms_;
  std::deque<Fetched> fetched_;
};

}  // namespace

void prefetch_streams(Function& function, const Context& context) {
  const bool has_tiles =
      std::ranges::count(context.specialization.threads, 1) < 2 ||
      contains(*function.body, [](const Op& op) { return op.is(SharedArray) && !op.text.empty(); });
  const auto is_masked = [](const Op& op) {
    return op.form() == Form::Access && op.mask()->type.is_vector();
  };
  if (!context.target.is_x86() || !(has_tiles || contains(*function.body, is_masked))) return;
  Builder builder(function);
  StreamPrefetcher(builder, has_tiles).run();
}

}  // namespace lanewise::passes::cpu
