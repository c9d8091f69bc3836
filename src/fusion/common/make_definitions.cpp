#include <algorithm>
#include <deque>

#include "fusion/common/node_facts.h"
#include "fusion/common/passes.h"
#include "fusion/common/reductions.h"
#include "fusion/common/rounding.h"
#include "graph/elements.h"
#include "graph/type_rules.h"
#include "support/lists.h"

namespace lanewise::fusion::inline common {
namespace {

using ir::Opcode;

/// A product packs its operands, which spreads their cost over a tile. It covers dequantisation.
constexpr int kCheapCostInProduct = 24;
constexpr int kMaxIndexWeight = 64;
constexpr std::size_t kMaxInlinedCopies = 64;

/// How a definition uses an element.
struct Use {
  int definition = kNone;
  Index scope;  ///< The variables that run around it.
  bool in_product = false;
  /// It is under a reduction, a choice or a gather, where no loop of its own can stand.
  bool is_nested = false;
};

/// One element of one node, as one definition needs it.
struct Demand {
  Use use;
  Index index;
  graph::Needs needs;
  std::vector<Demand*> operands;
  const Term* term = nullptr;
};

/// A definition while it is being made.
struct Draft {
  Definition definition;
  NodeId node = kNone;
  NodeId place = 0;  ///< It runs just before this node does.
  Demand root;
  bool has_loop = false;
  Size scattered;  ///< The variable that a scatter's indices set.
};

class Definer {
 public:
  Definer(Graph graph, MiddleForm& form)
      : graph_(std::move(graph)),
        form_(form),
        terms_(form.terms),
        modes_(plan_chunk_loops(graph_, form.overlaps)),
        facts_(find_node_facts(graph_, form, modes_)),
        demands_(graph_.nodes.size()),
        draft_of_(graph_.nodes.size(), kNone) {}

  void run() {
    open_bodies();
    const auto count = static_cast<NodeId>(graph_.nodes.size());
    for (NodeId id = count - 1; id >= 0; --id) decide(id);
    for (NodeId id = 0; id < count; ++id) build(id);
    std::ranges::sort(drafts_, {}, [](const Draft& draft) {
      return std::tuple(draft.place, draft.place == draft.node, draft.node);
    });
    for (Draft& draft : drafts_) add_without_hazard(std::move(draft.definition));
  }

 private:
  /// The batched axes and the repeats around the nodes of a body.
  struct Surroundings {
    Index axes;
    std::vector<int> repeats;
  };

  const Surroundings& around(int body) const { return surroundings_[body + 1]; }

  void open_bodies() {
    surroundings_.resize(graph_.bodies.size() + 1);
    for (int index = 0; index < std::ssize(graph_.bodies); ++index) {
      if (modes_[index] == graph::BodyMode::Skipped) continue;
      const graph::Body body = graph_.bodies[index];
      Surroundings& inner = surroundings_[index + 1] = around(graph_.parent_of(index));
      if (modes_[index] == graph::BodyMode::Batched) {
        const Size chunk = form_.new_variable(body.count);
        substitute_sizes(graph_, replacing(body.start, body.first + chunk * body.size));
        if (chunk != 0) inner.axes.push_back(chunk);
        continue;
      }
      // A repeat stands outside the loops over batched axes, so its bounds cannot mention them.
      const Size first = has_variable(body.first) ? Size(0) : body.first;
      if (first != body.first)
        substitute_sizes(graph_, replacing(body.start, body.first + body.start));
      inner.repeats.push_back(static_cast<int>(form_.repeats.size()));
      form_.repeats.push_back(
          {body.start, first, body.size, body.count, modes_[index] == graph::BodyMode::Irregular});
    }
    for (std::size_t at = 0; at < graph_.buffers.size(); ++at) {
      const graph::Buffer& buffer = graph_.buffers[at];
      form_.memories[at].shape = batched_shape(buffer.body, buffer.shape);
    }
  }

  // From the last node to the first: who needs which elements, and what is stored.

  void decide(NodeId id) {
    const Node& node = graph_.nodes[id];
    if (node.kind == NodeKind::Write ? facts_[id].is_live : should_store(id)) {
      pass_down(id, open_draft(id).root);
      return;
    }
    for (Demand& demand : demands_[id].list) pass_down(id, demand);
  }

  /// Whether the definition would compute one element of the node many times.
  bool repeats_elements(NodeId id, const Demand& demand) const {
    const Surroundings& own = around(facts_[id].varies_with);
    const auto is_shared = [&](const Size& variable) {
      return !mentions(demand.index, variable) && std::ranges::count(own.axes, variable) == 0;
    };
    const auto is_repeated = [&](int repeat) {
      return !mentions(demand.index, form_.repeats[repeat].symbol) &&
             std::ranges::count(own.repeats, repeat) == 0;
    };
    return std::ranges::any_of(demand.use.scope, is_shared) ||
           std::ranges::any_of(drafts_[demand.use.definition].definition.repeats, is_repeated);
  }

  bool should_store(NodeId id) const {
    const Node& node = graph_.nodes[id];
    const NodeFacts& facts = facts_[id];
    const std::deque<Demand>& demands = demands_[id].list;
    const bool is_free = node.kind == NodeKind::View || node.kind == NodeKind::Constant ||
                         node.kind == NodeKind::Scalar || node.kind == NodeKind::Position;
    if (demands.empty() || is_free || facts.is_fused) return false;
    const auto any = [&](const auto& test) { return std::ranges::any_of(demands, test); };
    // If it has expired before its own place, what it is computed from is stored instead.
    const auto is_late = [&](const Demand& it) {
      return drafts_[it.use.definition].place > facts.expires;
    };
    if ((facts.expires >= id || node.kind == NodeKind::Read) && any(is_late)) return true;
    if (node.kind == NodeKind::Read) return false;
    if (facts.ends_chain || demands.size() > kMaxInlinedCopies ||
        any([](const Demand& it) { return weight(it.index) > kMaxIndexWeight; })) {
      return true;
    }
    const Demand& first = demands.front();
    if (needs_loop(graph_, node)) {
      return demands.size() > 1 || first.use.is_nested || drafts_[first.use.definition].has_loop ||
             repeats_elements(id, first);
    }
    if (facts.cost <= kCheapCost) return false;
    // Stored in a repeat, a mask that lacks some axes would keep cores from sharing it along those.
    const bool is_mask_in_repeat =
        !ir::is_float(node.dtype) && !around(facts.varies_with).repeats.empty();
    if (is_mask_in_repeat && facts.cost <= kCheapCostInProduct) return false;
    if (demands.size() > 1 && facts.cost > cost_worth_repeating(form_, node)) return true;
    return any([&](const Demand& it) {
      return (!it.use.in_product || facts.cost > kCheapCostInProduct) && repeats_elements(id, it);
    });
  }

  /// A half that has been rounded loses nothing by being stored as one.
  static ir::Scalar stored_as(const Node& node) {
    const bool is_rounded = node.kind == NodeKind::Elementwise && node.opcode == Opcode::Cast;
    return is_rounded ? node.dtype : graph::computed_as(node.dtype);
  }

  Draft& open_draft(NodeId id) {
    const Node& node = graph_.nodes[id];
    const int varies_with = facts_[id].varies_with;
    Draft draft{.node = id, .place = id};
    for (int body = node.body; body != varies_with; body = graph_.parent_of(body)) {
      draft.place = graph_.bodies[body].begin;
    }
    for (const Size& extent : node.shape) draft.root.index.push_back(form_.new_variable(extent));
    const Index variables = only_variables(batched(varies_with, draft.root.index));
    if (node.kind == NodeKind::Write) {
      Index index = draft.root.index;
      if (node.is_scatter()) {
        index[node.axes[0]] = draft.scattered = form_.new_variable(node.map.shape[node.axes[0]]);
      }
      draft.definition = {
          .variables = variables, .memory = node.buffer, .target = index_in_buffer(node, index)};
    } else {
      draft.definition = form_.define_new(stored_as(node), variables);
    }
    draft.definition.repeats = around(varies_with).repeats;
    draft.definition.location = node.location;
    draft_of_[id] = static_cast<int>(drafts_.size());
    draft.root.use = {
        .definition = draft_of_[id], .scope = variables, .is_nested = node.is_scatter()};
    return drafts_.emplace_back(std::move(draft));
  }

  Index batched(int body, const Index& index) const { return chained(around(body).axes, index); }

  graph::Shape batched_shape(int body, const graph::Shape& shape) const {
    return chained(extents_of(around(body).axes), shape);
  }

  Index index_in_buffer(const Node& node, const Index& index) const {
    return batched(graph_.buffers[node.buffer].body, node.map.at(index));
  }

  void pass_down(NodeId id, Demand& demand) {
    const Node& node = graph_.nodes[id];
    const auto new_variable = [&](const Size& extent) { return form_.new_variable(extent); };
    demand.needs = find_needs(graph_, node, demand.index, new_variable);
    const Index bound = only_variables(demand.needs.bound);
    Use use = demand.use;
    use.scope.insert(use.scope.end(), bound.begin(), bound.end());
    use.is_nested |= !bound.empty() || node.kind == NodeKind::Concat || node.kind == NodeKind::Take;
    if (needs_loop(graph_, node)) {
      drafts_[use.definition].has_loop = true;
      use.in_product = node.kind == NodeKind::Matmul;
    }
    for (std::size_t at = 0; at < node.operands.size(); ++at) {
      Use operand_use = use;
      // The indices of a `take` are read before its variable has a value.
      if (node.kind == NodeKind::Take && at == 1) operand_use.scope = demand.use.scope;
      demand.operands.push_back(ask(node.operands[at], operand_use, demand.needs.indices[at]));
    }
  }

  Demand* ask(NodeId id, const Use& use, const Index& index) {
    Demands& demands = demands_[id];
    Demand*& demand = demands.by_element[{use.definition, index}];
    if (demand == nullptr) return demand = &demands.list.emplace_back(Demand{use, index});
    if (use.scope.size() > demand->use.scope.size()) demand->use.scope = use.scope;
    demand->use.is_nested |= use.is_nested;
    return demand;
  }

  // From the first node to the last: the terms.

  void build(NodeId id) {
    const Node& node = graph_.nodes[id];
    if (draft_of_[id] == kNone) {
      for (Demand& demand : demands_[id].list) demand.term = compute(id, demand);
      return;
    }
    Draft& draft = drafts_[draft_of_[id]];
    const int memory = draft.definition.memory;
    const Term* value = compute(id, draft.root);
    const bool is_narrowed = stored_as(node) != graph::computed_as(node.dtype);
    draft.definition.value = is_narrowed ? terms_.cast(value, node.dtype, node.location) : value;
    if (node.is_scatter()) {
      draft.definition.value =
          terms_.make({.kind = TermKind::Gather,
                       .type = node.dtype,
                       .index = {draft.scattered, node.map.shape[node.axes[0]]},
                       .operands = {draft.root.operands[1]->term, draft.definition.value},
                       .location = node.location});
    }
    const graph::Shape shape = batched_shape(facts_[id].varies_with, node.shape);
    for (Demand& demand : demands_[id].list) {
      const Size position = flatten(batched(facts_[id].varies_with, demand.index), shape);
      const Term* element = terms_.load(memory, stored_as(node), {position}, node.location);
      demand.term = terms_.cast(element, graph::computed_as(node.dtype), node.location);
    }
  }

  const Term* compute(NodeId id, const Demand& demand) {
    const Node& node = graph_.nodes[id];
    const std::optional<int> fused = facts_[id].fused_operand;
    if (node.kind == NodeKind::Read) {
      const Term* element = terms_.load(node.buffer, graph_.buffers[node.buffer].dtype,
                                        index_in_buffer(node, demand.index), node.location);
      return terms_.cast(element, graph::computed_as(node.dtype), node.location);
    }
    std::vector<const Term*> operands = mapped(demand.operands, &Demand::term);
    const Adder adder(terms_, node.location);
    if (needs_loop(graph_, node)) return accumulate(node, demand, operands);
    if (node.kind == NodeKind::Reduce || node.kind == NodeKind::Matmul) {
      const bool is_product = node.kind == NodeKind::Matmul;
      const Term* element =
          is_product ? terms_.apply(Opcode::Mul, operands, node.location) : operands[0];
      const bool is_fast = graph_.math == ir::MathMode::Fast && ir::is_float(node.dtype);
      return adder.unroll(combiner_of(node), element, only_variables(demand.needs.bound),
                          is_product ? is_fast : fused.has_value());
    }
    if (fused) return adder.combine(node.opcode, operands[0], operands[1], fused);
    return make_element(terms_, graph_, node, demand.index, demand.needs, operands);
  }

  const Term* accumulate(const Node& node, const Demand& demand,
                         std::vector<const Term*> operands) {
    Definition& definition = drafts_[demand.use.definition].definition;
    const auto is_side = [&](const Size& variable) { return definition.is_side(variable); };
    definition.operands = operands;
    const ir::Scalar type = operands[0]->type;
    definition.combiner = combiner_of(node);
    definition.reduced = only_variables(demand.needs.bound);
    if (node.kind == NodeKind::Matmul && std::ranges::none_of(definition.variables, is_side)) {
      operands = {terms_.apply(Opcode::Mul, operands, node.location)};
    }
    if (operands.size() == 1) {
      operands = {terms_.cast(operands[0], accumulator_type(form_, definition.combiner, type),
                              node.location)};
    }
    definition.operands = operands;
    const Term* total = terms_.make({.kind = TermKind::Accumulated, .type = operands[0]->type});
    return terms_.cast(total, type, node.location);
  }

  /// Whether a scatter's element gathers it from its own line, which no other element writes.
  static bool is_in_own_line(const Definition& scatter, const Index& index) {
    bool is_found = false;
    graph::search(scatter.roots(), [&](const Term& term) {
      if (term.kind != TermKind::Gather || term.index[1] != scatter.value->index[1]) return true;
      is_found |=
          substitute(scatter.target, replacing(scatter.value->index[0], term.index[0])) == index;
      return true;
    });
    return is_found;
  }

  /// Stores a part of a definition's value first, and gives what was stored.
  const Term* stage(const Definition& definition, const Term* part) {
    const Definition copy = form_.define_new(part->type, definition.variables);
    Definition& staged = form_.definitions.emplace_back(definition);
    staged.memory = copy.memory;
    staged.target = copy.target;
    staged.value = part;
    return form_.stored_by(staged);
  }

  /// A definition may not overwrite an element that it has yet to read, so it goes by way of a
  /// copy.
  void add_without_hazard(Definition definition) {
    if (space_of(definition.variables) == 0) return;
    const bool scatters = definition.is_scatter();
    const std::vector<Access> all = accesses(definition);
    const bool has_hazard = std::ranges::any_of(all, [&](const Access& access) {
      const graph::Sharing shared = form_.sharing(access.memory, definition.memory);
      if (shared != graph::Sharing::SameElements) return shared == graph::Sharing::Unknown;
      return access.index != definition.target && !are_disjoint(access.index, definition.target) &&
             !(scatters && is_in_own_line(definition, access.index));
    });
    if (has_hazard && scatters) {
      Term gather = *definition.value;
      for (const Term*& operand : gather.operands) operand = stage(definition, operand);
      definition.value = terms_.make(std::move(gather));
    } else if (has_hazard) {
      definition.value = stage(definition, definition.value);
      definition.make_map();
    }
    form_.definitions.push_back(std::move(definition));
  }

  struct Demands {
    std::deque<Demand> list;
    std::map<std::pair<int, Index>, Demand*> by_element;
  };

  Graph graph_;
  MiddleForm& form_;
  graph::Terms& terms_;
  std::vector<graph::BodyMode> modes_;
  std::vector<NodeFacts> facts_;
  std::vector<Surroundings> surroundings_;
  std::vector<Demands> demands_;
  std::vector<int> draft_of_;
  std::deque<Draft> drafts_;
};

}  // namespace

void make_definitions(MiddleForm& form) {
  Graph graph = form.graph;
  share_equal_reductions(graph, form);
  Definer(std::move(graph), form).run();
}

}  // namespace lanewise::fusion::inline common
