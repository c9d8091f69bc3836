#include "autograd/backward.h"

#include <algorithm>
#include <array>
#include <map>
#include <unordered_set>
#include <utility>

#include "autograd/escapes.h"
#include "runtime/recording.h"
#include "support/lists.h"
#include "support/scopes.h"

namespace lanewise::autograd {
namespace {

using runtime::Tensor;

struct Seed {
  Edge tensor;
  Tensor gradient;
};

/// Adds the gradient of a view to that of its base.
void accumulate(std::optional<Tensor>& total, const Place& place, const Tensor& part) {
  const std::array flat{place.length};
  if (place.is_whole()) {
    if (total) return arithmetic.add_in_place(*total, reshaped(part, flat));
    total = reshaped(part, flat);
    return;
  }
  if (!total)
    total = Tensor::allocate(part.device(), place.view.dtype, flat, runtime::Contents::Zero);
  if (place.view.size == 0) return;
  Tensor target = place.within(*total);
  Tensor value = reshaped(part, place.view.extents());
  for (int axis = place.view.rank - 1; axis >= 0; --axis) {
    if (place.view.strides[axis] != 0 || place.view.shape[axis] == 1) continue;
    target = target.slice(axis, 0, 1, 1).squeeze(axis);
    value = arithmetic.sum(value, axis);
  }
  arithmetic.add_in_place(target, value);
}

std::vector<const Edge*> edges_behind(std::vector<const Step*> steps) {
  std::unordered_set<const Step*> seen(steps.begin(), steps.end());
  std::vector<const Edge*> edges;
  for (std::size_t at = 0; at < steps.size(); ++at) {
    for (const Edge& edge : steps[at]->inputs) {
      edges.push_back(&edge);
      if (seen.insert(edge.step.get()).second) steps.push_back(edge.step.get());
    }
  }
  return edges;
}

std::uint64_t oldest_of(std::span<Leaf* const> leaves) {
  std::uint64_t oldest = UINT64_MAX;
  for (const Leaf* leaf : leaves) oldest = std::min(oldest, leaf->order);
  return oldest;
}

/// Whether it stands for an argument of a derivative that was taken within this one, and has ended.
bool is_inner_argument(const Leaf& leaf, std::uint64_t oldest) {
  return leaf.is_argument() && leaf.order > oldest;
}

class Pass : Immovable {
 public:
  struct Pending {
    std::shared_ptr<Step> step;
    Gradients seeds;
  };

  /// It leaves the steps before `oldest` alone.
  explicit Pass(std::uint64_t oldest, bool is_on_tape = false)
      : oldest_(oldest), is_on_tape_(is_on_tape), recording_(is_on_tape) {
    runtime::refuse_while_recording("a backward pass");
  }

  /// Gives the leaves that were reached, each with its flat gradient.
  std::vector<Pending> run(std::span<const Seed> seeds, std::span<Leaf* const> arguments,
                           bool retains) {
    const std::vector<Edge> roots = mapped(seeds, &Seed::tensor);
    check_escapes(check_all(roots), arguments);
    for (const Seed& seed : seeds) borrowed_.insert(seed.gradient.owner().get());
    for (std::size_t at = 0; at < seeds.size(); ++at) deliver(roots[at], seeds[at].gradient);
    std::vector<Pending> leaves;
    while (!pending_.empty()) {
      Pending next = std::move(pending_.extract(std::prev(pending_.end())).mapped());
      if (!next.step->only_reads_seeds()) {
        for (std::optional<Tensor>& seed : next.seeds) take_over(seed);
      }
      const Leaf* leaf = dynamic_cast<Leaf*>(next.step.get());
      if (leaf != nullptr && (leaf->inputs.empty() || std::ranges::count(arguments, leaf) != 0)) {
        leaves.push_back(std::move(next));
      } else {
        go_through(*next.step, std::move(next.seeds), retains);
      }
    }
    return leaves;
  }

  bool met_older_steps() const { return met_older_steps_; }

 private:
  static void check(const Step& step) {
    if (step.is_freed) {
      refuse("this part of the tape has been freed by an earlier backward pass",
             "Compute the loss again, or pass retain_graph=True to the first backward(). To carry "
             "a result into the next pass as a constant, detach() it.");
    }
    step.check();
  }

  /// So that a refusal comes before anything has been freed. Gives the steps.
  std::vector<const Step*> check_all(const std::vector<Edge>& roots) {
    std::unordered_set<const Step*> seen;
    std::vector<const Step*> stack;
    const auto follow = [&](const Edge& edge) {
      met_older_steps_ |= edge.step->order < oldest_;
      if (edge.step->order >= oldest_ && seen.insert(edge.step.get()).second) {
        stack.push_back(edge.step.get());
      }
    };
    std::ranges::for_each(roots, follow);
    while (!stack.empty()) {
      const Step* step = stack.back();
      stack.pop_back();
      check(*step);
      std::ranges::for_each(step->inputs, follow);
    }
    return {seen.begin(), seen.end()};
  }

  void go_through(Step& step, Gradients seeds, bool retains) {
    check(step);
    // Another thread may go through the same step whenever a launch lets go of the lock.
    const std::vector<Edge> inputs = step.inputs;
    Gradients parts =
        is_on_tape_ ? step.pull_back_on_tape(std::move(seeds)) : step.pull_back(std::move(seeds));
    if (!retains) {
      step.is_freed = true;
      step.release();
      step.inputs.clear();
    }
    for (std::size_t at = 0; at < inputs.size(); ++at) {
      if (const std::optional<Tensor> part = std::exchange(parts[at], {}))
        deliver(inputs[at], *part);
    }
  }

  /// The caller's gradients are copied only once one would be changed or kept.
  void take_over(std::optional<Tensor>& gradient) const {
    if (!gradient || !borrowed_.contains(gradient->owner().get())) return;
    gradient = arithmetic.copy(*gradient);
  }

  void deliver(const Edge& edge, const Tensor& part) {
    if (edge.step->order < oldest_) return;
    Pending& pending = pending_[edge.step->order];
    pending.step = edge.step;
    pending.seeds.resize(edge.step->output_count);
    take_over(pending.seeds[edge.output]);
    accumulate(pending.seeds[edge.output], edge.place, part);
  }

  std::uint64_t oldest_;
  bool is_on_tape_;
  RecordingScope recording_;
  bool met_older_steps_ = false;
  std::unordered_set<const void*> borrowed_;
  std::map<std::uint64_t, Pending> pending_;
};

}  // namespace

void backward(const std::vector<std::pair<Tensor, Tensor>>& pairs, bool retains) {
  std::vector<Seed> seeds;
  seeds.reserve(pairs.size());
  for (const auto& [tensor, gradient] : pairs) {
    seeds.push_back({edge_to(tensor, tensor.view()), gradient});
  }
  Pass pass(0);
  for (const Pass::Pending& reached : pass.run(seeds, {}, retains)) {
    Leaf& leaf = dynamic_cast<Leaf&>(*reached.step);
    const Tensor gradient = leaf.place.within(reached.seeds[0].value());
    // Another thread may leave a gradient here while this one adds.
    while (const auto earlier = std::exchange(leaf.gradient, {}))
      arithmetic.add_in_place(gradient, *earlier);
    leaf.gradient = gradient;
  }
}

Derivation::Derivation(const std::vector<Tensor>& results, const std::vector<Tensor>& arguments) {
  for (const Tensor& result : results) {
    std::optional<Edge>& root = roots_.emplace_back();
    if (is_tracked(&result)) root = edge_to(result, result.view());
  }
  for (const Tensor& argument : arguments) {
    leaves_.push_back(own_leaf(argument));
    if (leaves_.back() == nullptr) refuse("an argument no longer requires a gradient");
    owners_.push_back(maker_of(argument));
  }
}

std::pair<Gradients, bool> Derivation::run(const Gradients& gradients, bool retains,
                                           bool is_on_tape) const {
  std::vector<Seed> seeds;
  for (std::size_t at = 0; at < roots_.size(); ++at) {
    const std::optional<Edge>& root = roots_[at];
    const std::optional<Tensor>& gradient = gradients.at(at);
    if (!root || !gradient) continue;
    const runtime::View& view = gradient->view();
    ensure(view.contiguous && view.size == root->place.view.size &&
               view.dtype == root->place.view.dtype,
           "a gradient is unlike its result");
    seeds.push_back({*root, *gradient});
  }
  std::map<const Step*, std::size_t> positions;
  for (std::size_t at = 0; at < leaves_.size(); ++at) positions[leaves_[at]] = at;
  const std::uint64_t oldest = oldest_of(leaves_);
  Gradients found(leaves_.size());
  bool met_other_leaves = false;
  Pass pass(oldest, is_on_tape);
  for (const Pass::Pending& reached : pass.run(seeds, leaves_, retains || is_on_tape)) {
    if (const auto known = positions.find(reached.step.get()); known != positions.end()) {
      found[known->second] = leaves_[known->second]->place.within(reached.seeds[0].value());
    } else {
      met_other_leaves |= !is_inner_argument(dynamic_cast<Leaf&>(*reached.step), oldest);
    }
  }
  return {is_on_tape ? found : detached(found), met_other_leaves || pass.met_older_steps()};
}

bool Derivation::has_other_sources() const {
  std::vector<const Step*> steps;
  for (const std::optional<Edge>& root : roots_) {
    if (root) steps.push_back(root->step.get());
  }
  for (const Edge* edge : edges_behind(steps)) steps.push_back(edge->step.get());
  return std::ranges::any_of(steps, [&](const Step* step) {
    const auto* leaf = dynamic_cast<const Leaf*>(step);
    return leaf != nullptr && std::ranges::count(leaves_, leaf) == 0 &&
           !is_inner_argument(*leaf, oldest_of(leaves_));
  });
}

std::vector<std::vector<std::size_t>> Derivation::find_links() const {
  return mapped(roots_, [&](const std::optional<Edge>& root) {
    std::vector<std::size_t> sources;
    if (!root || roots_.size() == 1) return sources;
    const std::vector<const Edge*> edges = edges_behind({root->step.get()});
    for (std::size_t at = 0; at < roots_.size(); ++at) {
      const std::optional<Edge>& other = roots_[at];
      const auto leads_there = [&](const Edge* edge) {
        return other && edge->step == other->step && edge->output == other->output;
      };
      const bool is_viewed = leads_there(&*root) && other->place.is_whole() &&
                             (!root->place.is_whole() || &other < &root);
      if (is_viewed || std::ranges::any_of(edges, leads_there)) sources.push_back(at);
    }
    return sources;
  });
}

}  // namespace lanewise::autograd
