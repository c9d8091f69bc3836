#include "export/c_stage.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <set>

#include "analysis/facts.h"
#include "analysis/work.h"
#include "compile/cpu.h"
#include "compile/habits.h"
#include "export/formulas.h"
#include "export/messages.h"
#include "export/names.h"
#include "passes/common/order_threads.h"
#include "support/text.h"

namespace lanewise::exporting {
namespace {

using analysis::Interval;
using analysis::RangeGraph;
using Rule = RangeGraph::Rule;
using Rows = std::vector<std::string>;

std::string c_range(Interval range) {
  return concat('{', c_integer(range.low), ", ", c_integer(range.high), '}');
}

std::string_view c_operation(ir::Opcode opcode) {
  using enum ir::Opcode;
  static const std::map<ir::Opcode, std::string_view> kNames{
      {Add, "kAdd"}, {Sub, "kSub"},           {Mul, "kMul"},
      {Neg, "kNeg"}, {Abs, "kAbs"},           {Shl, "kShl"},
      {Shr, "kShr"}, {FloorDiv, "kFloorDiv"}, {TruncDiv, "kTruncDiv"},
      {Mod, "kMod"}, {TruncRem, "kTruncRem"}, {Min, "kMin"},
      {Max, "kMax"}, {And, "kAnd"},           {Or, "kOr"},
      {Xor, "kXor"}, {Cast, "kCast"}};
  const auto found = kNames.find(opcode);
  return found != kNames.end() ? found->second : "kOther";
}

std::string_view c_rule(const RangeGraph::Node& node) {
  switch (node.rule) {
    case Rule::Fixed: return "kFixed";
    case Rule::Word: return "kWord";
    case Rule::Compute: return c_operation(node.opcode);
    case Rule::Index: return "kIndex";
    case Rule::Hull: return "kHull";
    case Rule::Meet: return "kMeet";
    case Rule::AtMost: return "kAtMost";
    case Rule::AtLeast: return "kAtLeast";
    case Rule::Except: return "kExcept";
  }
  throw InternalError("a range has no rule");
}

/// The part of a range graph that is asked for, with equal nodes merged.
class NodeTable {
 public:
  explicit NodeTable(const RangeGraph& graph)
      : graph_(graph), positions_(graph.nodes().size(), RangeGraph::kNoNode) {}

  int add(Interval fixed) {
    return add_row(concat("{kFixed, 0, 0, 0, ", c_range(fixed), ", false}"));
  }

  int add(RangeGraph::NodeId wanted) {
    // A graph may be deeper than the stack.
    for (std::vector pending{wanted}; !pending.empty();) {
      const RangeGraph::NodeId id = pending.back();
      const RangeGraph::Node& node = graph_.nodes()[id];
      const std::size_t waiting = pending.size();
      if (graph_.depends_on_launch(id) && node.rule != Rule::Word) {
        for (const RangeGraph::NodeId input : {node.a, node.b, node.c}) {
          if (input != RangeGraph::kNoNode && !is_added(input)) pending.push_back(input);
        }
      }
      if (pending.size() != waiting) continue;
      if (!is_added(id)) positions_[id] = add_node(id);
      pending.pop_back();
    }
    return positions_[wanted];
  }

  const Rows& rows() const { return rows_; }
  const std::set<int>& words() const { return words_; }

 private:
  bool is_added(RangeGraph::NodeId id) const { return positions_[id] != RangeGraph::kNoNode; }

  int add_node(RangeGraph::NodeId id) {
    if (!graph_.depends_on_launch(id)) return add(graph_.for_any_launch()[id]);
    const RangeGraph::Node& node = graph_.nodes()[id];
    if (node.rule == Rule::Word) {
      words_.insert(node.a);
      return add_row(concat("{kWord, ", node.a, ", 0, 0, {0, 0}, false}"));
    }
    const bool computes = node.rule == Rule::Compute;
    return add_row(concat('{', c_rule(node), ", ", positions_[node.a], ", ", positions_[node.b],
                          ", ", node.rule == Rule::Index ? positions_[node.c] : 0, ", ",
                          c_range(computes ? Interval::of(node.scalar) : node.fixed), ", ",
                          computes && node.scalar == ir::Scalar::UInt64 ? "true" : "false", '}'));
  }

  int add_row(const std::string& row) {
    const auto [entry, is_new] = known_.try_emplace(row, static_cast<int>(rows_.size()));
    if (is_new) rows_.push_back(row);
    return entry->second;
  }

  const RangeGraph& graph_;
  std::vector<int> positions_;
  std::map<std::string, int> known_;
  Rows rows_;
  std::set<int> words_;
};

Rows claim_rows(const cpu::PreparedKernel& prepared, const cpu::Claims& proved, NodeTable& nodes) {
  using Claim = analysis::ClaimList::Claim;
  std::set<std::string> rows;
  const std::vector<Claim>& claims = prepared.claims().claims();
  for (std::size_t at = 0; at < claims.size(); ++at) {
    if ((proved[at / 64] >> (at % 64) & 1) == 0) continue;
    const Claim& claim = claims[at];
    const int node = nodes.add(claim.node);
    const int limit = claim.kind == Claim::Kind::InBounds ? nodes.add(claim.limit) : -1;
    rows.insert(concat('{', node, ", ", limit, ", ", c_range(claim.range), '}'));
  }
  return {rows.begin(), rows.end()};
}

Rows loop_rows(const cpu::PreparedKernel& prepared, NodeTable& nodes) {
  Rows rows;
  for (const analysis::WorkModel::Loop& loop : prepared.work().loops()) {
    std::string row = concat('{', loop.parent, ", ");
    for (const auto& [node, fixed] : loop.bounds) {
      row += concat(node != RangeGraph::kNoNode ? nodes.add(node) : nodes.add(fixed), ", ");
    }
    rows.push_back(concat(row, static_cast<std::int64_t>(loop.operations), '}'));
  }
  return rows;
}

Rows site_rows(const cpu::PreparedKernel& prepared) {
  Rows rows;
  for (const ir::Site& site : prepared.sites()) {
    const Message message = message_of(prepared.function(), site);
    rows.push_back(concat('{', message.status, ", ", c_string(message.text), '}'));
  }
  return rows;
}

std::string c_variant(cpu::Variant variant, Modules& modules) {
  const auto same = std::ranges::find(modules, variant.llvm);
  const auto number = same - modules.begin();
  if (same == modules.end()) modules.push_back(std::move(variant.llvm));
  const auto [scratch_bytes, granule, width] = variant.plan;
  return concat("{SYMBOL(kernel", number, "), ", scratch_bytes, ", ", granule, ", ", width, '}');
}

/// The proof that a launch's augmented assignments collide no more than the example's did.
struct Fallback {
  const analysis::Collisions* collisions = nullptr;
  std::string stage = "NULL";  ///< For a launch that fails it.
};

std::string define_stage(const std::string& name, const ir::Function& function, const Stage& stage,
                         const Fallback& fallback, const Target& target, Modules& modules) {
  const cpu::PreparedKernel prepared(function, stage.specialization, target);
  ensure(std::ssize(stage.words) == prepared.words().count(), "an export has the wrong words");
  const cpu::Claims claims = prepared.prove(stage.example).claims;
  const std::string checked = c_variant(prepared.lower(cpu::Claims(claims.size())), modules);
  const std::string proved = c_variant(prepared.lower(claims), modules);

  RangeGraph graph = prepared.ranges();
  std::vector<RangeGraph::NodeId> tests;
  if (fallback.collisions != nullptr) tests = fallback.collisions->add_tests(graph);
  NodeTable nodes(graph);
  Rows claimed;
  for (const RangeGraph::NodeId test : tests) {
    claimed.push_back(concat('{', nodes.add(test), ", -1, ", c_range(Interval::from(0)), '}'));
  }
  std::ranges::copy(claim_rows(prepared, claims, nodes), std::back_inserter(claimed));
  const Rows loops = loop_rows(prepared, nodes);
  Rows words;
  for (const int word : nodes.words()) words.push_back(concat(word));

  std::string text;
  Rows tables;
  const auto add_table = [&](std::string_view type, std::string_view label, const Rows& rows) {
    tables.push_back(rows.empty() ? "NULL" : concat(name, '_', label));
    if (rows.empty()) return;
    text += concat("static const ", type, ' ', tables.back(), "[] = {\n    ", join(rows, ",\n    "),
                   "};\n");
  };
  add_table("Node", "nodes", nodes.rows());
  add_table("Claim", "claims", claimed);
  add_table("Loop", "loops", loops);
  add_table("Site", "sites", site_rows(prepared));
  add_table("int", "words", words);
  const auto [outer, middle, inner] = prepared.axis_order();
  return concat(text, "static int64_t ", name, "_memo[", words.size() + 1, "];\nstatic History ",
                name, "_history;\nstatic const Stage ", name, " = {\n    {", checked, ", ", proved,
                "},\n    {", outer, ", ", middle, ", ", inner, "}, ",
                cpu::habits_of(function).prints ? "true" : "false", ", ", nodes.rows().size(), ", ",
                claimed.size(), ", ", loops.size(), ", ", words.size(), ",\n    ",
                join(tables, ", "), ",\n    ", name, "_memo, &", name, "_history, ", tests.size(),
                ", ", fallback.stage, "};\n\n");
}

}  // namespace

std::string c_stage(const std::string& name, Stage stage, const Target& target, Modules& modules) {
  // What an empty grid proves says nothing of other launches.
  for (int axis = 0; axis < 3; ++axis) {
    stage.example[axis] = std::max<std::int64_t>(stage.example[axis], 1);
  }
  const auto function_for = [&](const analysis::Colliding& colliding) {
    return passes::order_threads(stage.kernel, stage.specialization.threads, colliding);
  };
  analysis::Collisions collisions(*stage.kernel.function, stage.specialization,
                                  stage.kernel.implicit_barriers);
  const analysis::Colliding always = collisions.for_all_launches(stage.known_words());
  const analysis::Colliding in_example = collisions.for_launch(stage.example);
  if (in_example == always)
    return define_stage(name, *function_for(always), stage, {}, target, modules);
  const std::string general = name + "_colliding";
  const std::string text = define_stage(general, *function_for(always), stage, {}, target, modules);
  return text + define_stage(name, *function_for(in_example), stage, {&collisions, '&' + general},
                             target, modules);
}

}  // namespace lanewise::exporting
