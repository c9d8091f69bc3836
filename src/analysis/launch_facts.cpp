#include "analysis/launch_facts.h"

#include <algorithm>

#include "ir/constant.h"
#include "ir/rewriter.h"

namespace lanewise::analysis {

using namespace ir;
using enum Opcode;

namespace {

/// Of one thread, in a loop and those within it: well under a second's worth.
constexpr double kBriefIterations = 1 << 22;

void replace_positions(const Region& region, const Values& programs, const Values& locals,
                       Value* thread, Value* zero) {
  for (Op* op : region.ops) {
    for (Region* inner : op->regions) replace_positions(*inner, programs, locals, thread, zero);
    Value* index = op->is(ProgramId)     ? programs[op->numbers[0]]
                   : op->is(LocalId)     ? locals[op->numbers[0]]
                   : op->is(ThreadIndex) ? thread
                                         : nullptr;
    if (index == nullptr) continue;
    op->opcode = Add;
    op->operands = {index, zero};
    op->numbers.clear();
  }
}

/// Edits a copy in place, so that every value keeps its number.
Function loop_over_launch(const Function& original, std::array<int, 3> threads,
                          std::vector<const Op*>& loops) {
  Function function = clone(original);
  Builder build(function);
  const Region& old = build.begin_body();
  walk(old, [&](const Op& op) {
    if (op.is(For)) loops.push_back(&op);
  });
  std::vector<Op*> nest;
  const auto enter = [&](Value* stop) {
    nest.push_back(build.begin_control(For, {build.integer(0), stop, build.integer(1)}));
    build.region = &nest.back()->body();
    return build.region->arguments[0];
  };
  Values programs;
  Values locals;
  for (const int axis : {0, 1, 2}) {
    programs.push_back(enter(build.query(NumGroups, axis)));
    locals.push_back(enter(build.integer(threads.at(axis))));
  }
  Value* row = build.add(locals[1], build.mul(locals[2], build.integer(threads[1])));
  Value* thread = build.add(locals[0], build.mul(row, build.integer(threads[0])));
  replace_positions(old, programs, locals, thread, build.integer(0));
  for (Op* op : old.ops) {
    build.region->ops.push_back(op);
    for (Value* result : op->results) result->region = build.region;
    for (Region* inner : op->regions) inner->parent = build.region;
  }
  std::for_each(nest.rbegin(), nest.rend(), [&](Op* loop) { build.end_control(loop); });
  return function;
}

bool has_bit(std::span<const std::uint64_t> bits, std::size_t at) {
  return at / 64 < bits.size() && (bits[at / 64] >> (at % 64) & 1) != 0;
}

}  // namespace

Interval LaunchFacts::range(const Value* value) const {
  const Interval whole = Interval::of(value->type.scalar);
  if (!value->is_constant && value->id >= value_count_) return whole;
  const Op* size = made_by(value, Size);
  if (size != nullptr && facts_.is_small(size->buffer())) return {0, INT32_MAX};
  return facts_.range(value).meet(whole);
}

LaunchClaims::LaunchClaims(const Function& function, std::array<int, 3> threads)
    : value_count_(function.value_count()), model_(loop_over_launch(function, threads, loops_)) {}

double LaunchClaims::count_iterations(const Op& op, const std::vector<Interval>& ranges) const {
  double inner = 0;
  for (const Region* region : op.regions) {
    for (const Op* held : region->ops) inner += count_iterations(*held, ranges);
  }
  if (!op.is(For)) return inner;
  const auto range = [&](const Value* bound) {
    const auto constant = constant_integer(bound);
    return constant ? Interval::exactly(*constant) : ranges[graph_.node_of(bound)];
  };
  const Interval index = index_interval(range(op.start()), range(op.stop()), range(op.step()));
  if (index.is_empty()) return 0;
  const double span = static_cast<double>(index.high) - static_cast<double>(index.low);
  const auto stride = static_cast<double>(std::max<std::int64_t>(range(op.step()).low, 1));
  return (span / stride + 1) * std::max(inner, 1.0);
}

ClaimList::Bits LaunchClaims::find_brief_loops(const std::vector<Interval>& ranges) const {
  ClaimList::Bits bits((loops_.size() + 63) / 64);
  for (std::size_t at = 0; at < loops_.size(); ++at) {
    if (count_iterations(*loops_[at], ranges) > kBriefIterations) continue;
    bits[at / 64] |= std::uint64_t{1} << (at % 64);
  }
  return bits;
}

LaunchClaims::Proof LaunchClaims::prove(std::span<const std::int64_t> launch) const {
  const std::vector<Interval> ranges = graph_.for_launch(launch);
  ClaimList::Bits bits = find_brief_loops(ranges);
  std::ranges::copy(claims_.prove(ranges), std::back_inserter(bits));
  return {std::move(bits), work_.estimate(ranges)};
}

LaunchFacts LaunchClaims::assume(std::span<const std::uint64_t> bits) const {
  const ClaimList::Bits always_brief = find_brief_loops(graph_.for_any_launch());
  LaunchFacts facts;
  facts.value_count_ = value_count_;
  for (std::size_t at = 0; at < loops_.size(); ++at) {
    if (has_bit(bits, at) || has_bit(always_brief, at)) {
      facts.brief_loops_.insert(loops_[at]->body().arguments[0]->id);
    }
  }
  bits = bits.subspan(std::min(bits.size(), always_brief.size()));
  facts.facts_ = claims_.assume({bits.begin(), bits.end()});
  return facts;
}

}  // namespace lanewise::analysis
