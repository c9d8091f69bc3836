#include "analysis/range_graph.h"

#include <deque>
#include <unordered_map>

#include "analysis/edge_tests.h"
#include "analysis/evident_ranges.h"
#include "analysis/recurrence.h"
#include "analysis/running_sums.h"
#include "ir/constant.h"

namespace lanewise::analysis {

using namespace ir;
using enum Opcode;
using Node = RangeGraph::Node;
using NodeId = RangeGraph::NodeId;
using Rule = RangeGraph::Rule;

namespace {

/// How many ops deep a value is derived again under a new condition.
constexpr int kRederivedDepth = 10;
/// Each loop that is tried within the trial of another multiplies the work.
constexpr int kDeepestTrial = 2;

RtNode lower_node(const Node& node) {
  RtNode lowered = node.rule == Rule::Compute
                       ? operation_node(node.opcode, node.scalar)
                       : RtNode{.rule = static_cast<int>(node.rule), .fixed = node.fixed};
  lowered.a = node.a;
  lowered.b = node.b;
  lowered.c = node.c;
  return lowered;
}

Interval evaluate(const RtNode& node, const std::vector<Interval>& ranges,
                  const std::int64_t* words) {
  static_assert(sizeof(Interval) == sizeof(RtRange));
  return Interval::of(rt_node_range(&node, reinterpret_cast<const RtRange*>(ranges.data()), words));
}

bool is_tracked(const Value* value) {
  return is_integer(value->type.scalar) && value->type == value->type.element();
}

/// Whether a loop only ever divides what it carries, as it does a tree reduction's stride.
bool only_shrinks(const Value* carried, const Value* next) {
  const Op* op = next->producer;
  return op != nullptr && carried->type == kInt &&
         (op->is(Shr) || op->is(FloorDiv) || op->is(TruncDiv)) && op->operands[0] == carried &&
         constant_integer(op->operands[1]) > 0;
}

/// The `c` of a value that goes back and forth, as by `c - side` or `side ^ c`. Or null.
const Value* pivot_of_flip(const Value* carried, const Value* next) {
  const Op* op = next->producer;
  if (op == nullptr || carried->type != kInt || !(op->is(Sub) || op->is(Xor))) return nullptr;
  const Value* pivot = op->operands[op->is(Sub) ? 0 : 1];
  return pivot->is_constant && op->operands[op->is(Sub) ? 1 : 0] == carried ? pivot : nullptr;
}

/// What a `while` loop's test keeps a counter below, if each iteration adds one to it. Or null.
const Value* limit_of_counter(const Op& loop, std::size_t position, const Value* condition,
                              int depth = kRederivedDepth) {
  const Op* next = made_by(loop.body().yields[position], Add);
  const Op* test = condition->producer;
  if (next == nullptr || next->operands[0] != loop.body().carried()[position] ||
      next->result()->type != kInt || constant_integer(next->operands[1]) != 1 || test == nullptr ||
      depth == 0) {
    return nullptr;
  }
  if (test->is(And)) {
    const Value* first = limit_of_counter(loop, position, test->operands[0], depth - 1);
    return first != nullptr ? first
                            : limit_of_counter(loop, position, test->operands[1], depth - 1);
  }
  const bool bounds = test->is(Lt) && test->operands[0] == loop.regions[0]->arguments[position] &&
                      !is_defined_in(test->operands[1], *loop.regions[0]);
  return bounds ? test->operands[1] : nullptr;
}

/// Whether `next` is always the carried value, one that it swaps with, the loop's index or
/// something from outside the loop. Adds the others to `choices`.
bool collect_choices(const Value* next, const Value* carried, std::vector<const Value*>& choices,
                     int depth = kRederivedDepth) {
  const Region& body = *carried->region;
  if (next == carried) return true;
  // Two buffers that swap their roles.
  if (const std::size_t at = position_in(body.carried(), next); at < body.carried().size()) {
    choices.push_back(body.owner->initial()[at]);
    return body.yields[at] == carried;
  }
  if (!is_defined_in(next, body) || loop_of_index(next) == body.owner) {
    choices.push_back(next);
    return true;
  }
  const Op* op = next->producer;
  if (op == nullptr || depth == 0 || !(op->is(Select) || op->is(If))) return false;
  return std::ranges::all_of(sides_of(next), [&](const Value* side) {
    return collect_choices(side, carried, choices, depth - 1);
  });
}

}  // namespace

class RangeGraphBuilder {
 public:
  RangeGraphBuilder(RangeGraph& graph, const Function& function, const ArgumentWords& words)
      : graph_(graph), function_(function), words_(words), homes_(function.value_count()) {}

  void run() {
    for (std::size_t at = 0; at < function_.parameters.size(); ++at) {
      const Value* value = function_.parameters[at].value;
      const bool is_tensor = value->type.is_buffer();
      graph_.size_nodes_.push_back(is_tensor ? word(words_.size(at), 0) : RangeGraph::kNoNode);
      if (is_tracked(value)) define(value, word(words_.value(at), Interval{}.low), nullptr);
    }
    visit(*function_.body, nullptr);
  }

 private:
  /// One condition that is known to hold, within those of its parent. Null stands for none.
  struct Context {
    Context* parent;
    std::uint32_t first_refined;  ///< No value with a lower id can be affected.
    std::unordered_map<const Value*, NodeId> nodes;
  };

  NodeId fixed(Interval range) { return graph_.add({.fixed = range}); }
  NodeId word(int position, std::int64_t least) {
    return graph_.add({.rule = Rule::Word, .a = position, .fixed = Interval::from(least)});
  }
  NodeId combine(Rule rule, NodeId a, NodeId b, std::int64_t offset = 0) {
    return graph_.add({.rule = rule, .a = a, .b = b, .fixed = Interval::exactly(offset)});
  }
  NodeId compute(Opcode opcode, Scalar scalar, NodeId a, NodeId b) {
    return graph_.add({.rule = Rule::Compute, .a = a, .b = b, .opcode = opcode, .scalar = scalar});
  }

  NodeId provided(NodeId range, NodeId inner, NodeId outer) {
    return graph_.add({.rule = Rule::Provided, .a = range, .b = inner, .c = outer});
  }

  void define(const Value* value, NodeId node, Context* context) {
    graph_.value_nodes_[value->id] = node;
    homes_[value->id] = context;
  }

  NodeId node_in(const Value* value, Context* context, int depth = kRederivedDepth) {
    if (const auto constant = constant_integer(value)) {
      const auto [entry, is_new] = constants_.try_emplace(*constant);
      if (is_new) entry->second = fixed(Interval::exactly(*constant));
      return entry->second;
    }
    if (context != nullptr) {
      const auto known = context->nodes.find(value);
      if (known != context->nodes.end()) return known->second;
    }
    if (context == nullptr || context == homes_[value->id]) return graph_.node_of(value);
    NodeId node = node_in(value, context->parent, depth);
    const Op* op = value->producer;
    if (depth > 0 && value->id > context->first_refined && op != nullptr && is_arithmetic(*op)) {
      const bool refined = std::ranges::any_of(op->operands, [&](const Value* operand) {
        return is_tracked(operand) &&
               node_in(operand, context, depth - 1) != node_in(operand, context->parent, depth - 1);
      });
      if (refined) node = combine(Rule::Meet, node, arithmetic(*op, context, depth - 1));
    }
    return context->nodes[value] = node;
  }

  static bool is_arithmetic(const Op& op) {
    return is_elementwise(op.opcode) && !op.is(Bitcast) && is_tracked(op.operands.back());
  }

  NodeId arithmetic(const Op& op, Context* context, int depth) {
    const NodeId last = node_in(op.operands.back(), context, depth);
    if (op.is(Select)) return combine(Rule::Hull, node_in(op.operands[1], context, depth), last);
    return compute(op.opcode, op.result()->type.scalar, node_in(op.operands[0], context, depth),
                   last);
  }

  /// The context in which `condition` is known to equal `holds`.
  Context* assume(const Value* condition, bool holds, Context* context,
                  int depth = kRederivedDepth) {
    const Op* op = condition->producer;
    if (op == nullptr || depth == 0) return context;
    if (op->is(Not)) return assume(op->operands[0], !holds, context, depth - 1);
    if (op->is(holds ? And : Or)) {
      return assume(op->operands[1], holds, assume(op->operands[0], holds, context, depth - 1),
                    depth - 1);
    }
    if (op->is(If) && op->results.size() == 1) {
      // An `and` or an `or` whose second part loads. What that part compares has ended with it.
      for (const std::size_t side : {0, 1}) {
        if (constant_integer(op->regions[1 - side]->yields[0]) == (holds ? 0 : 1))
          return assume(op->operands[0], side == 0, context, depth - 1);
      }
    }
    if (op->form() != Form::Compare) return context;
    const Value* left = op->operands[holds ? 0 : 1];
    const Value* right = op->operands[holds ? 1 : 0];
    if (!is_tracked(left) || left->type.scalar == Scalar::UInt64) return context;

    const NodeId a = node_in(left, context);
    const NodeId b = node_in(right, context);
    Context* inner = &contexts_.emplace_back(Context{context, ~std::uint32_t{0}, {}});
    if (op->is(Eq) || op->is(Ne)) {
      const Rule rule = op->is(Eq) == holds ? Rule::Meet : Rule::Except;
      refine(left, combine(rule, a, b), inner);
      refine(right, combine(rule, b, a), inner);
    } else {
      const std::int64_t gap = op->is(Lt) == holds ? 1 : 0;
      refine(left, combine(Rule::AtMost, a, b, -gap), inner);
      refine(right, combine(Rule::AtLeast, b, a, gap), inner);
    }
    return inner;
  }

  void refine(const Value* value, NodeId node, Context* context) {
    if (value->is_constant) return;
    context->nodes[value] = node;
    context->first_refined = std::min(context->first_refined, value->id);
    // Constants move to the outside of sums, so an address may hold `x` where the test has `x + c`.
    const Op* sum = made_by(value, Add);
    if (sum == nullptr || !sum->operands[1]->is_constant || value->type != kInt) return;
    const NodeId rest = compute(Sub, kInt.scalar, node, node_in(sum->operands[1], nullptr));
    refine(sum->operands[0], combine(Rule::Meet, node_in(sum->operands[0], context->parent), rest),
           context);
  }

  NodeId result_node(const Op& op, Context* context) {
    const Value* result = op.result();
    if (const auto position = words_.find(function_, result)) {
      return word(*position, op.is(Stride) ? Interval{}.low : op.is(NumGroups) ? 1 : 0);
    }
    if (op.is(TaskBegin) || op.is(TaskEnd)) return fixed(Interval::from(0));
    if (op.is(Select)) {
      return combine(Rule::Hull, node_in(op.operands[1], assume(op.operands[0], true, context)),
                     node_in(op.operands[2], assume(op.operands[0], false, context)));
    }
    if (const auto ends = ends_of_midpoint(op)) {
      const NodeId low = node_in((*ends)[0], context);
      const NodeId high = node_in((*ends)[1], context);
      const NodeId mean = compute(Shr, kInt.scalar, compute(Add, kInt.scalar, low, high),
                                  fixed(Interval::exactly(1)));
      const NodeId unwrapped = fixed({INT64_MIN / 2, INT64_MAX / 2});
      return combine(Rule::Meet, arithmetic(op, context, kRederivedDepth),
                     provided(mean, combine(Rule::Hull, low, high), unwrapped));
    }
    if (is_arithmetic(op)) return arithmetic(op, context, kRederivedDepth);
    // These give some value that a thread in the same place has.
    if (op.is(SimdMax) || op.is(SimdMin) || op.form() == Form::Exchange)
      return node_in(op.operands[0], context);
    const bool from_bool = op.is(Cast) && op.operands[0]->type == kBool;
    return fixed(Interval::of(from_bool ? Scalar::Bool : result->type.scalar));
  }

  void define_unknown(std::span<Value* const> values, Context* context) {
    for (const Value* value : values) {
      if (is_tracked(value)) define(value, fixed(Interval::of(value->type.scalar)), context);
    }
  }

  void visit_if(const Op& op, Context* context) {
    const std::array branches{assume(op.operands[0], true, context),
                              assume(op.operands[0], false, context)};
    visit(*op.regions[0], branches[0]);
    visit(*op.regions[1], branches[1]);
    for (std::size_t at = 0; at < op.results.size(); ++at) {
      if (!is_tracked(op.results[at])) continue;
      const NodeId if_true = node_in(op.regions[0]->yields[at], branches[0]);
      const NodeId if_false = node_in(op.regions[1]->yields[at], branches[1]);
      define(op.results[at], combine(Rule::Hull, if_true, if_false), context);
    }
  }

  void visit_loop(const Op& op, Context* context) {
    if (op.is(For)) {
      const Node index{.rule = Rule::Index,
                       .a = node_in(op.start(), context),
                       .b = node_in(op.stop(), context),
                       .c = node_in(op.step(), context)};
      define(op.body().arguments[0], graph_.add(index), context);
    }
    define_unknown(op.results, context);
    for (const Region* region : op.regions) define_unknown(region->carried(), context);
    std::vector<std::size_t> unbounded;
    for (std::size_t at = 0; at < op.results.size(); ++at) {
      if (is_tracked(op.results[at]) && !bound_carried(op, at, context)) unbounded.push_back(at);
    }
    if (trials_ < kDeepestTrial) bound_by_induction(op, unbounded, context);
    visit_iteration(op, context);
    for (std::size_t at = 0; at < op.results.size(); ++at) {
      if (is_tracked(op.results[at]) && is_signed(op.results[at]->type.scalar))
        bound_sum(op, at, context);
    }
  }

  void visit_iteration(const Op& loop, Context* context) {
    if (loop.is(While)) {
      const Region& test = *loop.regions[0];
      visit(test, context);
      Context* passed = assume(test.yields[0], true, context);
      for (std::size_t at = 0; at < test.arguments.size(); ++at) {
        if (is_tracked(test.arguments[at]))
          define(loop.body().arguments[at], node_in(test.arguments[at], passed), context);
      }
    }
    visit(loop.body(), context);
  }

  void define_carried(const Op& loop, std::size_t position, NodeId node, Context* context) {
    define(loop.results[position], node, context);
    for (const Region* region : loop.regions) define(region->carried()[position], node, context);
  }

  /// The ranges of all next values, if the carried ones are as they have been defined.
  std::vector<NodeId> try_iteration(const Op& loop, Context* context) {
    const std::size_t checks = graph_.checks_.size();
    ++trials_;
    visit_iteration(loop, context);
    --trials_;
    graph_.checks_.resize(checks);
    std::vector<NodeId> next;
    for (const Value* value : loop.body().yields)
      next.push_back(is_tracked(value) ? node_in(value, context) : RangeGraph::kNoNode);
    return next;
  }

  /// Guesses that each value stays among the first of those that flow into it, as a search's two
  /// ends do, or within what one iteration makes of that. Another iteration tests the guesses.
  void bound_by_induction(const Op& loop, std::span<const std::size_t> positions,
                          Context* context) {
    const auto first = [&](std::size_t at) { return node_in(loop.initial()[at], context); };
    std::vector<std::size_t> wrapping;
    std::vector<std::pair<std::size_t, NodeId>> guesses;
    for (const std::size_t at : positions) {
      if (!is_signed(loop.results[at]->type.scalar)) continue;
      const Recurrence recurrence = find_recurrence(loop, at);
      if (recurrence.grows && recurrence.wraps) wrapping.push_back(at);
      if (recurrence.grows) continue;
      NodeId guess = combine(Rule::Hull, first(at), fixed(Interval::exactly(0)));
      for (const std::size_t source : recurrence.sources) {
        if (loop.results[source]->type == loop.results[at]->type)
          guess = combine(Rule::Hull, guess, first(source));
      }
      guesses.emplace_back(at, guess);
    }
    if (!wrapping.empty()) {
      const std::vector<NodeId> next = try_iteration(loop, context);
      for (const std::size_t at : wrapping)
        define_carried(loop, at, combine(Rule::Hull, first(at), next[at]), context);
    }
    if (guesses.empty()) return;
    const auto try_guesses = [&] {
      for (const auto& [at, guess] : guesses) define_carried(loop, at, guess, context);
      return try_iteration(loop, context);
    };
    std::vector<NodeId> next = try_guesses();
    for (auto& [at, guess] : guesses) guess = combine(Rule::Hull, guess, next[at]);
    next = try_guesses();
    const NodeId zero = fixed(Interval::exactly(0));
    NodeId verdict = zero;
    for (const auto& [at, guess] : guesses) verdict = provided(verdict, next[at], guess);
    for (const auto& [at, guess] : guesses) {
      const NodeId type = fixed(Interval::of(loop.results[at]->type.scalar));
      define_carried(loop, at, combine(Rule::Meet, provided(guess, verdict, zero), type), context);
    }
  }

  /// It needs the terms' ranges, and so comes too late for what the loop makes of the sum itself.
  void bound_sum(const Op& loop, std::size_t position, Context* context) {
    const std::optional<RunningSum> sum = find_running_sum(loop, position);
    if (!sum) return;
    const NodeId zero = fixed(Interval::exactly(0));
    const auto own = [&](const Value* value) { return node_in(value, nullptr); };
    NodeId total = node_in(loop.initial()[position], context);
    // A vector of partial sums starts from 0.
    if (!sum->terms.empty()) total = combine(Rule::Hull, total, zero);
    for (const Value* choice : sum->choices) total = combine(Rule::Hull, total, own(choice));
    for (const auto& [value, loops] : sum->terms) {
      NodeId term = own(value);
      for (const Op* each : loops) {
        const NodeId trips = compute(Sub, kInt.scalar, own(each->stop()), own(each->start()));
        term = compute(Mul, kInt.scalar, term, compute(Max, kInt.scalar, trips, zero));
      }
      total = compute(Add, kInt.scalar, total, combine(Rule::Hull, term, zero));
    }
    total = compute(Cast, loop.results[position]->type.scalar, total, total);
    for (const Value* partial : sum->partial_sums)
      graph_.value_nodes_[partial->id] = combine(Rule::Meet, own(partial), total);
  }

  /// Of a state that masks or loads keep within 32 bits, as a hash's or an automaton's.
  std::optional<Interval> state_in_a_word(const Value* carried, const Value* next, NodeId first) {
    if (carried->type != kInt) return std::nullopt;
    const Interval word = Interval::of(Scalar::UInt32);
    EvidentRanges ranges;
    if (const Interval range = EvidentRanges().of(next); range.fits_int32()) return range;
    if (graph_.for_any_launch()[first].within(word)) ranges.assume(carried, word);
    const Interval range = ranges.of(next);
    return range.within(word) ? std::optional(range) : std::nullopt;
  }

  /// By the forms that need no trial. Gives whether the loop has one of them.
  bool bound_carried(const Op& loop, std::size_t position, Context* context) {
    const Value* carried = loop.body().carried()[position];
    const Value* next = loop.body().yields[position];
    const Value* limit =
        loop.is(While) ? limit_of_counter(loop, position, loop.regions[0]->yields[0]) : nullptr;
    std::vector<const Value*> others{limit};
    if (limit == nullptr) others.clear();
    const bool shrinks = only_shrinks(carried, next);
    const Value* pivot = pivot_of_flip(carried, next);
    const NodeId first = node_in(loop.initial()[position], context);
    NodeId node = shrinks ? combine(Rule::Hull, first, fixed(Interval::exactly(0))) : first;
    if (limit == nullptr && !shrinks && pivot == nullptr &&
        !collect_choices(next, carried, others)) {
      const std::optional<Interval> state = state_in_a_word(carried, next, first);
      if (!state) return false;
      others.clear();
      node = combine(Rule::Hull, first, fixed(*state));
    }
    if (pivot != nullptr) {
      node = combine(Rule::Hull, first,
                     compute(next->producer->opcode, kInt.scalar, node_in(pivot, context), first));
    }
    for (const Value* other : others) node = combine(Rule::Hull, node, node_in(other, context));
    define_carried(loop, position, node, context);
    return true;
  }

  void record_edge_tests(const Op& op, Context* context) {
    const EdgeTests found = find_edge_tests(function_, op);
    if (found.tests.empty()) return;
    for (const Value* condition : found.others) context = assume(condition, true, context);
    for (const auto& [site, index, limit] : found.tests) {
      graph_.checks_.push_back({site, node_in(index, context), node_in(limit, context)});
    }
  }

  void visit(const Region& region, Context* context) {
    for (const Op* op : region.ops) {
      record_edge_tests(*op, context);
      if (op->is(If)) {
        visit_if(*op, context);
      } else if (op->is_loop()) {
        visit_loop(*op, context);
      } else if (op->is(CheckIndex)) {
        const NodeId index = node_in(op->operands[1], assume(op->operands[0], true, context));
        graph_.checks_.push_back({op->numbers[0], index, node_in(op->operands[2], context)});
      } else if (!op->results.empty() && is_tracked(op->result())) {
        define(op->result(), result_node(*op, context), context);
      }
    }
  }

  RangeGraph& graph_;
  const Function& function_;
  const ArgumentWords& words_;
  std::deque<Context> contexts_;
  int trials_ = 0;
  std::vector<Context*> homes_;
  std::unordered_map<std::int64_t, NodeId> constants_;
};

RangeGraph::RangeGraph(const Function& function, const ArgumentWords& words)
    : value_nodes_(function.value_count(), kNoNode) {
  RangeGraphBuilder(*this, function, words).run();
}

NodeId RangeGraph::add(const Node& node) {
  const auto id = static_cast<NodeId>(nodes_.size());
  const auto varies = [&](NodeId input) { return input != kNoNode && depends_on_launch_[input]; };
  nodes_.push_back(lower_node(node));
  static_ranges_.push_back(evaluate(nodes_.back(), static_ranges_, nullptr));
  depends_on_launch_.push_back(node.rule == Rule::Word || varies(node.a) || varies(node.b) ||
                               varies(node.c));
  if (depends_on_launch_.back()) launch_nodes_.push_back(id);
  return id;
}

std::vector<Interval> RangeGraph::within(std::span<const Interval> limits) const {
  std::vector<Interval> ranges = static_ranges_;
  for (const NodeId id : launch_nodes_) {
    // That a wide guess holds says nothing of a narrower one.
    const Interval before = nodes_[id].rule == kRtProvided ? Interval{} : ranges[id];
    ranges[id] = evaluate(nodes_[id], ranges, nullptr).meet(before).meet(limits[id]);
  }
  return ranges;
}

std::vector<Interval> RangeGraph::for_launch(std::span<const std::int64_t> arguments) const {
  std::vector<Interval> ranges = static_ranges_;
  for (const NodeId id : launch_nodes_) ranges[id] = evaluate(nodes_[id], ranges, arguments.data());
  return ranges;
}

}  // namespace lanewise::analysis
