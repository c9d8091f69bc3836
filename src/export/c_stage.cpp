#include "export/c_stage.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "analysis/facts.h"
#include "analysis/work.h"
#include "compile/cpu.h"
#include "compile/device_function.h"
#include "compile/traits.h"
#include "compile/variants.h"
#include "export/formulas.h"
#include "export/messages.h"
#include "export/names.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::exporting {
namespace {

using analysis::Interval;
using analysis::RangeGraph;
using Rows = std::vector<std::string>;

std::string c_range(RtRange range) {
  return concat('{', c_integer(range.low), ", ", c_integer(range.high), '}');
}

/// The part of a range graph that is asked for, with equal nodes merged.
class NodeTable {
 public:
  explicit NodeTable(const RangeGraph& graph)
      : graph_(graph), positions_(graph.nodes().size(), RangeGraph::kNoNode) {}

  int add(Interval fixed) { return add_row({.rule = kRtFixed, .fixed = fixed}); }

  int add(RangeGraph::NodeId wanted) {
    // A graph may be deeper than the stack.
    for (std::vector pending{wanted}; !pending.empty();) {
      const RangeGraph::NodeId id = pending.back();
      const RtNode& node = graph_.nodes()[id];
      const std::size_t waiting = pending.size();
      if (graph_.depends_on_launch(id) && node.rule != kRtWord) {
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
    RtNode node = graph_.nodes()[id];
    if (node.rule == kRtWord) {
      words_.insert(node.a);
      return add_row({.rule = kRtWord, .a = node.a});
    }
    for (int* input : {&node.a, &node.b, &node.c}) {
      if (*input != RangeGraph::kNoNode) *input = positions_[*input];
    }
    return add_row(node);
  }

  int add_row(const RtNode& node) {
    const std::string row = concat('{', node.rule, ", ", node.a, ", ", node.b, ", ", node.c, ", ",
                                   c_range(node.fixed), ", ", c_bool(node.is_uint64), '}');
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

Rows claim_rows(const compile::PreparedCpuKernel& prepared, const compile::Claims& proved,
                NodeTable& nodes) {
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

Rows loop_rows(const compile::PreparedCpuKernel& prepared, NodeTable& nodes) {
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

Rows site_rows(const compile::PreparedCpuKernel& prepared) {
  Rows rows;
  for (const ir::Site& site : prepared.sites()) {
    const Message message = message_of(prepared.function(), site);
    rows.push_back(concat('{', message.status, ", ", c_string(message.text), '}'));
  }
  return rows;
}

std::string c_variant(compile::Variant variant, Modules& modules) {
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
  const compile::PreparedCpuKernel prepared(function, stage.specialization, target);
  ensure(std::ssize(stage.words) == prepared.words().count(), "an export has the wrong words");
  const auto [none, claims] = compile::claims_ahead_of_time(prepared.prove(stage.example));
  const std::string checked = c_variant(prepared.lower(none), modules);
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
  const Rows words = mapped(nodes.words(), concat<int>);

  std::string text;
  const Rows tables{add_c_table(text, "RtNode", name + "_nodes", nodes.rows()),
                    add_c_table(text, "Claim", name + "_claims", claimed),
                    add_c_table(text, "Loop", name + "_loops", loops),
                    add_c_table(text, "Site", name + "_sites", site_rows(prepared)),
                    add_c_table(text, "int", name + "_words", words)};
  const auto [outer, middle, inner] = prepared.axis_order();
  const auto [prints, unbounded, waits] = compile::traits_of(function);
  return concat(text, "static int64_t ", name, "_memo[", words.size() + 1, "];\nstatic History ",
                name, "_history;\nstatic const Stage ", name, " = {\n    {", checked, ", ", proved,
                "},\n    {", outer, ", ", middle, ", ", inner, "}, {",
                joined(mapped(prepared.slices(), concat<int>), ", "), "}, ",
                c_bool(prepared.runs_by_columns()), ", {", c_bool(prints), ", ", c_bool(unbounded),
                ", ", c_bool(waits), "}, ", nodes.rows().size(), ", ", claimed.size(), ", ",
                loops.size(), ", ", words.size(), ",\n    ", joined(tables, ", "), ",\n    ", name,
                "_memo, &", name, "_history, ", tests.size(), ", ", fallback.stage, "};\n\n");
}

}  // namespace

std::string c_stage(const std::string& name, Stage stage, const Target& target, Modules& modules) {
  // What an empty grid proves says nothing of other launches.
  for (int axis = 0; axis < 3; ++axis) {
    stage.example[axis] = std::max<std::int64_t>(stage.example[axis], 1);
  }
  const auto function_for = [&](const analysis::Colliding& colliding) {
    return compile::device_function(stage.kernel, stage.specialization.threads, colliding);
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
