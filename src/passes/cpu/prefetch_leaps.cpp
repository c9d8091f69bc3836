#include "passes/cpu/prefetch_leaps.h"

#include <algorithm>

#include "analysis/dependence.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "passes/common/trip_count.h"
#include "support/target.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

/// Enough to cover the wait for memory. More would evict one another, since such steps tend to be
/// powers of two.
constexpr int kIterationsAhead = 6;

/// The loop in whose own body a load leaps, or null.
const Op* leaping_loop(const Function& function, const Op& op) {
  if (!op.is(Load) || !op.result()->type.is_vector() || op.index()->type.is_vector() ||
      !is_true(op.mask()) || function.parameter_of(op.buffer()) == nullptr) {
    return nullptr;
  }
  const Op* loop = op.result()->region->owner;
  if (loop == nullptr || !loop->is(For) || loop->results.empty()) return nullptr;
  const bool leaps = multiple_of_grid(loop->step()) > 1;
  return leaps && analysis::follows_index(op.index(), loop->body()) ? loop : nullptr;
}

class Prefetcher : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Op& op) override {
    copy(op);
    const Op* loop = leaping_loop(build.function, op);
    if (loop == nullptr) return;
    const Type type = op.result()->type;
    const int bytes = type.lanes * byte_size(type.scalar);
    if (loads_++ % std::max(kCacheLineBytes / bytes, 1) != 0) return;
    Values operands = lookup(op.operands);
    Value* ahead = build.mul(lookup(loop->step()), build.integer(kIterationsAhead));
    operands.back() = build.add(operands.back(), ahead);
    build.append(Prefetch, operands);
  }

  int loads_ = 0;
};

}  // namespace

void prefetch_leaps(Function& function) {
  const auto leaps = [&](const Op& op) { return leaping_loop(function, op) != nullptr; };
  if (!contains(*function.body, leaps)) return;
  Builder builder(function);
  Prefetcher(builder).run();
}

}  // namespace lanewise::passes::cpu
