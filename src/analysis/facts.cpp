#include "analysis/facts.h"

#include <functional>
#include <map>
#include <ranges>

#include "analysis/reuse.h"
#include "ir/constant.h"

namespace lanewise::analysis {

using namespace ir;
using enum Opcode;

namespace {

constexpr std::int64_t kMostFields = 8;
constexpr int kMostGuessedScalars = 8;
constexpr std::int64_t kGreatestGuess = 16;
constexpr std::int64_t kShortestTableBytes = 32;
constexpr std::int64_t kLongestTableBytes = 256;

/// The ops that some loop's index flows into, in order.
std::vector<const Op*> ops_that_vary(const Function& function) {
  std::vector<bool> varies(function.value_count());
  std::vector<const Op*> ops;
  walk(*function.body, [&](const Op& op) {
    const bool is_source = op.is_loop() || op.is(If);
    const bool reached =
        std::ranges::any_of(op.operands, [&](const Value* used) { return varies[used->id]; });
    if (reached || op.is(While) || (op.is(For) && !op.results.empty())) ops.push_back(&op);
    for (const Value* result : op.results) varies[result->id] = reached || is_source;
    for (const Region* region : op.regions) {
      for (const Value* argument : region->arguments) varies[argument->id] = true;
    }
  });
  return ops;
}

}  // namespace

Interval Facts::range(const Value* value) const {
  if (const auto constant = constant_integer(value)) return Interval::exactly(*constant);
  return value->id < ranges_.size() ? ranges_[value->id] : Interval::of(value->type.scalar);
}

void Facts::inherit(const Value* copy, const Value* original) {
  const Interval known = range(original);
  if (copy->id >= ranges_.size()) ranges_.resize(copy->id + 1);
  ranges_[copy->id] = known;
}

Interval Facts::indices(const Value* buffer) const {
  const Op* array = buffer->producer;
  if (array != nullptr && array->form() == Form::Array) return {0, array->numbers[0] - 1};
  const auto known = table_indices_.find(buffer->id);
  return known != table_indices_.end() ? known->second : Interval::from(0);
}

Facts::Proved Facts::in_bounds(std::int64_t site) const {
  const auto found = sites_.find(site);
  return found != sites_.end() ? found->second : Proved::No;
}

bool ClaimList::Claim::holds(const std::vector<Interval>& ranges) const {
  if (kind != Kind::InBounds) return ranges[node].within(range);
  return rt_is_in_bounds(ranges[node], ranges[limit]);
}

ClaimList::ClaimList(const Function& function, const RangeGraph& graph) : graph_(graph) {
  const std::vector<Interval>& ranges = graph.for_any_launch();
  always_.ranges_.resize(function.value_count());
  const auto record = [&](const Value* value) {
    const RangeGraph::NodeId node = graph.node_of(value);
    if (node == RangeGraph::kNoNode) return;
    always_.ranges_[value->id] = ranges[node];
    if (graph.depends_on_launch(node)) value_nodes_.emplace_back(value->id, node);
  };
  for (const Parameter& parameter : function.parameters) record(parameter.value);
  walk(*function.body, [&](const Op& op) {
    std::ranges::for_each(op.results, record);
    for (const Region* region : op.regions) std::ranges::for_each(region->arguments, record);
    if (op.is(Stride) && op.numbers[0] + 1 == function.parameter_of(op.buffer())->rank) {
      claim_range(op.result(), Interval::exactly(1));
    }
  });

  // A pass may have repeated a check, and then all of its copies must pass.
  std::unordered_map<std::int64_t, int> copies;
  for (const RangeGraph::IndexCheck& check : graph.checks()) ++copies[check.site];
  for (const auto& [site, index, limit] : graph.checks()) {
    const Claim claim{Claim::Kind::InBounds, site, index, {}, limit};
    if (copies[site] > 1) continue;
    if (claim.holds(ranges)) {
      always_.sites_[site] = Facts::Proved::Always;
    } else if (graph.depends_on_launch(index) || graph.depends_on_launch(limit)) {
      claims_.push_back(claim);
    }
  }
  for (std::size_t at = 0; at < function.parameters.size(); ++at) {
    const Parameter& parameter = function.parameters[at];
    if (!parameter.value->type.is_buffer() || parameter.strided) continue;
    const int bytes = byte_size(parameter.value->type.scalar);
    claims_.push_back({Claim::Kind::SmallTensor,
                       parameter.value->id,
                       graph.size_node(at),
                       {bytes < 4 ? 4 / bytes : 0, INT32_MAX}});
  }
  claim_ranges(function);
  claim_records(function);
  // A fused function's stage has its blocks already, and must serve every size.
  if (!function.is_stage) claim_reused_loops(function);
}

void ClaimList::claim_range(const Value* value, Interval range) {
  const RangeGraph::NodeId node = graph_.node_of(value);
  if (node == RangeGraph::kNoNode || !graph_.depends_on_launch(node)) return;
  if (graph_.for_any_launch()[node].within(range)) return;
  claims_.push_back({Claim::Kind::Range, value->id, node, range});
}

/// A last axis that is indexed only by small constants holds fields, such as x, y and z.
void ClaimList::claim_records(const Function& function) {
  std::map<std::uint32_t, std::pair<const Value*, std::int64_t>> fields;
  walk(*function.body, [&](const Op& op) {
    const Op* extent = op.is(CheckIndex) ? made_by(op.operands[2], Extent) : nullptr;
    if (extent == nullptr || extent->numbers[0] == 0 ||
        extent->numbers[0] + 1 != function.parameter_of(extent->buffer())->rank) {
      return;
    }
    auto& [value, last] = fields[extent->result()->id];
    value = extent->result();
    last = std::max(last, constant_integer(op.operands[1]).value_or(kMostFields));
  });
  for (const auto& [extent, last] : std::views::values(fields)) {
    if (last == 0 || last >= kMostFields) continue;
    for (std::int64_t count = last + 1; count <= std::max<std::int64_t>(last + 1, 4); ++count) {
      claim_range(extent, Interval::exactly(count));
    }
  }
}

/// The vectoriser keeps what such a loop loads if it knows that there is room.
void ClaimList::claim_reused_loops(const Function& function) {
  std::vector<bool> of_lane(function.value_count());
  std::unordered_set<const Value*> claimed;
  walk(*function.body, [&](const Op& op) {
    const auto is_of_lane = [&](const Value* value) { return of_lane[value->id]; };
    for (const Value* result : op.results)
      of_lane[result->id] = std::ranges::any_of(op.operands, is_of_lane);
    if (op.is(For) &&
        (op.loop_kind() == LoopKind::Programs || op.loop_kind() == LoopKind::Threads)) {
      of_lane[op.body().arguments[0]->id] = true;
    }
    const Op* inner = walking_loop(function, op);
    const Op* outer = inner != nullptr ? inner->body().parent->owner : nullptr;
    if (outer != nullptr && is_of_lane(op.index()) && inner->start()->is_constant &&
        is_reused_in(op, *outer) && claimed.insert(inner->stop()).second) {
      for (std::int64_t most = kLongestReusedLoop; most >= kUsualReusedLoop; most /= 2)
        claim_range(inner->stop(), {INT32_MIN, most});
    }
  });
}

void ClaimList::claim_ranges(const Function& function) {
  std::vector<bool> wanted(function.value_count());
  const auto want_narrow = [&](const Value* value) {
    if (value->type != kInt || wanted[value->id]) return;
    wanted[value->id] = true;
    claim_range(value, Interval::of(Scalar::Int32));
  };
  const std::vector<const Op*> ops = ops_that_vary(function);
  for (const Op* op : std::views::reverse(ops)) {
    if (op->form() == Form::Access) want_narrow(op->index());
    if (op->is(For)) {
      std::ranges::for_each(op->controls(), want_narrow);
      claim_range(op->step(), Interval::from(1));
    }
    if (op->is_loop()) std::ranges::for_each(op->results, want_narrow);
    if (!is_elementwise(op->opcode)) continue;
    if (op->has(kDivides)) {
      claim_range(op->operands[0], Interval::from(0));
      claim_range(op->operands[1], Interval::from(1));
    }
    const bool converts =
        op->is(Cast) && op->result()->type != kInt && !is_unsigned(op->result()->type.scalar);
    if (wanted[op->result()->id] || op->form() == Form::Compare || op->has(kDivides) || converts) {
      std::ranges::for_each(op->operands, want_narrow);
      want_narrow(op->result());
    }
  }
}

void ClaimList::guess_small_scalars(const Function& function) {
  std::vector<bool> varies(function.value_count());
  const std::vector<const Op*> ops = ops_that_vary(function);
  for (const Op* op : ops) {
    for (const Value* result : op->results) varies[result->id] = true;
  }
  std::unordered_set<const Value*> seen;
  int scalars = 0;
  const std::function<void(const Value*)> follow = [&](const Value* value) {
    if (value->is_constant || value->type != kInt || !seen.insert(value).second) return;
    const Op* op = value->producer;
    if (op != nullptr && is_elementwise(op->opcode)) std::ranges::for_each(op->operands, follow);
    if (function.parameter_of(value) == nullptr && made_by(value, Extent) == nullptr) return;
    if (++scalars > kMostGuessedScalars) return;
    for (std::int64_t number = 1; number <= kGreatestGuess; ++number) {
      const Interval exact = Interval::exactly(number);
      guess({Claim::Kind::Range, value->id, graph_.node_of(value), exact});
    }
  };
  const auto is_fixed = [&](const Value* value) {
    return !varies[value->id] && (value->producer != nullptr || value->region == nullptr);
  };
  walk(*function.body, [&](const Op& op) {
    if (op.is(For) && op.loop_kind() == LoopKind::Sequential) {
      follow(op.start());
      follow(op.stop());
    }
    if ((!op.is(Mul) && !op.has(kDivides)) || !varies[op.result()->id]) return;
    if (is_fixed(op.operands[1])) follow(op.operands[1]);
    if (op.is(Mul) && is_fixed(op.operands[0])) follow(op.operands[0]);
  });
}

void ClaimList::guess_tables(const Function& function) {
  std::vector<bool> is_data(function.value_count());
  std::unordered_set<const Value*> seen;
  walk(*function.body, [&](const Op& op) {
    const auto of_data = [&](const Value* value) { return is_data[value->id]; };
    const bool gives_data =
        op.is(Load) || !op.regions.empty() || std::ranges::any_of(op.operands, of_data);
    for (const Value* result : op.results) is_data[result->id] = gives_data;
    for (const Region* region : op.regions) {
      for (const Value* carried : region->carried()) is_data[carried->id] = true;
    }
    const Parameter* tensor = op.is(Load) ? function.parameter_of(op.buffer()) : nullptr;
    if (tensor == nullptr || tensor->strided || !of_data(op.index()) ||
        !seen.insert(op.buffer()).second)
      return;
    const RangeGraph::NodeId size = graph_.size_node(tensor - function.parameters.data());
    for (std::int64_t bytes = kLongestTableBytes; bytes >= kShortestTableBytes; bytes /= 2) {
      const Interval sizes{1, bytes / byte_size(op.buffer()->type.scalar)};
      guess({Claim::Kind::Table, op.buffer()->id, size, sizes});
    }
  });
}

void ClaimList::guess(const Claim& claim) {
  guesses_.resize(claims_.size() / 64 + 1);
  guesses_.back() |= std::uint64_t{1} << (claims_.size() % 64);
  claims_.push_back(claim);
}

ClaimList::Bits ClaimList::prove(const std::vector<Interval>& ranges) const {
  Bits bits((claims_.size() + 63) / 64);
  for (std::size_t at = 0; at < claims_.size(); ++at) {
    if (claims_[at].holds(ranges)) bits[at / 64] |= std::uint64_t{1} << (at % 64);
  }
  return bits;
}

Facts ClaimList::assume(const Bits& proved) const {
  Facts facts = always_;
  std::vector<Interval> limits(graph_.nodes().size());
  for (std::size_t at = 0; at < claims_.size() && at / 64 < proved.size(); ++at) {
    if ((proved[at / 64] >> (at % 64) & 1) == 0) continue;
    const Claim& claim = claims_[at];
    const auto id = static_cast<std::uint32_t>(claim.subject);
    switch (claim.kind) {
      case Claim::Kind::InBounds: facts.sites_[claim.subject] = Facts::Proved::AtLaunch; break;
      case Claim::Kind::Range: limits[claim.node] = limits[claim.node].meet(claim.range); break;
      case Claim::Kind::Table:
        facts.table_indices_[id] = facts.table_indices_[id].meet({0, claim.range.high - 1});
        break;
      case Claim::Kind::SmallTensor: facts.small_tensors_.insert(id); break;
    }
  }
  const std::vector<Interval> ranges = graph_.within(limits);
  for (const auto& [id, node] : value_nodes_) facts.ranges_[id] = ranges[node];
  return facts;
}

}  // namespace lanewise::analysis
