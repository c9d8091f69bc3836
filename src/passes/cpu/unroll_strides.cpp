#include "passes/cpu/unroll_strides.h"

#include <array>

#include "analysis/uniformity.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

constexpr int kMostTrips = 10;
constexpr int kMostUnrolledOps = 400;

/// What an op on `variable` and a constant gives for that number, unless it is no such op.
std::optional<std::uint64_t> apply_to(const Op* op, const Value* variable, std::uint64_t number) {
  if (op == nullptr || op->operands.size() != 2 || !is_elementwise(op->opcode)) return std::nullopt;
  std::array<std::uint64_t, 2> bits{};
  for (const std::size_t side : {0, 1}) {
    const Value* operand = op->operands[side];
    if (operand != variable && !operand->is_constant) return std::nullopt;
    bits.at(side) = operand == variable ? number : operand->bits;
  }
  return evaluate(op->opcode, variable->type.scalar, op->result()->type.scalar, bits);
}

/// Whether a `for` loop counts the stages at which threads meet, as in `stride = 1 << stage`.
bool counts_stages(const Op& loop) {
  const auto shifts = [&](const Op& op) {
    return (op.is(Shl) || op.is(Shr)) && op.operands[0]->is_constant &&
           is_defined_in(op.operands[1], loop.body());
  };
  return analysis::holds_meeting(loop) && contains(loop, shifts);
}

std::optional<int> count_trips(const Op& loop) {
  if (!loop.is_loop()) return std::nullopt;
  int size = 0;
  const bool nests = contains(loop.body(), [&](const Op& op) {
    ++size;
    return op.is_loop();
  });
  if (loop.is(For)) {
    const std::int64_t trips = constant_trip_count(loop).value_or(kMostTrips + 1);
    const bool fits = !nests && trips <= kMostTrips && trips * size <= kMostUnrolledOps;
    return fits && counts_stages(loop) ? std::optional(static_cast<int>(trips)) : std::nullopt;
  }
  const Region& test = *loop.regions[0];
  for (std::size_t at = 0; !nests && test.ops.size() == 1 && at < loop.results.size(); ++at) {
    if (loop.operands[at]->type != kInt || !loop.operands[at]->is_constant) continue;
    std::optional<std::uint64_t> stride = loop.operands[at]->bits;
    for (int trips = 0; stride && trips <= kMostTrips && trips * size <= kMostUnrolledOps;
         ++trips) {
      const auto goes_on = apply_to(test.yields[0]->producer, test.arguments[at], *stride);
      if (!goes_on) break;
      if (*goes_on == 0) return trips;
      stride = apply_to(loop.body().yields[at]->producer, loop.body().arguments[at], *stride);
    }
  }
  return std::nullopt;
}

class StrideUnroller : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Op& op) override {
    const std::optional<int> trips = count_trips(op);
    if (!trips) return copy(op);
    Values carried = lookup(op.initial());
    for (int trip = 0; trip < *trips; ++trip) {
      if (op.is(For))
        carried.insert(carried.begin(),
                       build.add(op.start(), build.mul(op.step(), build.integer(trip))));
      carried = inline_region(op.body(), carried);
    }
    bind(op.results, carried);
  }
};

}  // namespace

void unroll_strides(Function& function) {
  if (!contains(*function.body, [](const Op& op) { return count_trips(op).has_value(); })) return;
  Simplifier builder(function);
  StrideUnroller(builder).run();
}

}  // namespace lanewise::passes::cpu
