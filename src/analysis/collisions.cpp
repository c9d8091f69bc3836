#include "analysis/collisions.h"

#include <algorithm>
#include <list>
#include <map>
#include <tuple>
#include <utility>

#include "analysis/collision_proof.h"
#include "analysis/memory.h"
#include "analysis/uniformity.h"
#include "ir/rewriter.h"

namespace lanewise::analysis {

using namespace ir;
using enum Opcode;

namespace {

/// An update that is not proved within these is atomic.
constexpr std::int64_t kStepsOfAProof = 4'000;
constexpr std::int64_t kStepsOfALaunch = 200'000;
constexpr std::int64_t kMostPairs = 1'000'000;
constexpr std::size_t kVerdictsKept = 16;

/// Where an access lies in one of the regions around it.
struct Stop {
  const Region* region;
  int barriers_before;
  int barriers_after;
};

struct Contender {
  const Op* op;
  int update;  ///< Its position among the updates, or -1 for an atomic.
  IndexedAccess access;
  /// Equal for accesses that differ only in `offsets`, as in unrolled code.
  std::size_t shape;
  std::vector<Polynomial> offsets;  ///< The part of each index that follows from the launch.
  std::vector<Stop> path;           ///< From the outermost region in. Empty if it spans a barrier.
  Polynomial room;                  ///< Of its indices.
};

struct Verdict {
  Colliding colliding;
  LaunchTests tests;
};

Function with_layouts(const Function& kernel, const Specialization& specialization) {
  Function function = clone(kernel);
  apply_layouts(function, specialization);
  return function;
}

bool passes_barrier(std::span<const Stop> path, int Stop::* side) {
  return std::ranges::any_of(path, [&](const Stop& stop) { return stop.*side > 0; });
}

/// `first` does not come after `second`.
Concurrency concurrency_of(const Contender& first, const Contender& second) {
  if (first.path.empty() || second.path.empty()) return {};
  const auto parting =
      std::ranges::mismatch(first.path, second.path, {}, &Stop::region, &Stop::region);
  const auto shared = static_cast<std::size_t>(parting.in1 - first.path.begin());
  // Whether a barrier lies on the way from one, through the end of the region at `level` and its
  // start again, to the other.
  const auto wraps_through_barrier = [&](const Contender& from, const Contender& to, auto level) {
    return passes_barrier(std::span(from.path).subspan(level), &Stop::barriers_after) ||
           passes_barrier(std::span(to.path).subspan(level), &Stop::barriers_before);
  };
  Concurrency concurrency;
  int loops = 0;
  for (std::size_t level = 1; level < shared; ++level) {
    if (!first.path[level].region->owner->is_loop()) continue;
    ++loops;
    // A barrier in a branch need not be passed in the iterations between the two.
    const Stop& stop = first.path[level];
    if (stop.barriers_before + stop.barriers_after > 0 &&
        wraps_through_barrier(first, second, level) &&
        wraps_through_barrier(second, first, level)) {
      concurrency.common_loops = loops;
    }
  }
  const bool is_one_iteration =
      concurrency.common_loops == loop_depth(first.path[shared - 1].region);
  concurrency.is_possible = !is_one_iteration || first.path[shared - 1].barriers_before ==
                                                     second.path[shared - 1].barriers_before;
  return concurrency;
}

}  // namespace

class Collisions::State {
 public:
  State(const Function& kernel, const Specialization& specialization, bool implicit_barriers)
      : function_(with_layouts(kernel, specialization)),
        indices_(function_, specialization.threads, IndexPolynomials::Arguments::Tested),
        word_count_(ArgumentWords(function_).count()),
        // No barrier is added where a thread may hold a lock.
        in_lock_step_(implicit_barriers && !contains(*function_.body, may_spin)) {
    visit(*function_.body, {});
    for (int number = 0; number < indices_.symbol_count(); ++number) {
      const Symbol& symbol = indices_.symbol(number);
      if (symbol.kind == Symbol::Kind::Word) last_words_.emplace_back(symbol.position, 0);
    }
  }

  const Colliding& for_launch(std::span<const std::int64_t> words) {
    bool is_repeat = !verdicts_.empty();
    for (auto& [position, value] : last_words_) {
      is_repeat &= std::exchange(value, words[position]) == words[position];
    }
    if (is_repeat) return verdicts_.front().colliding;

    std::vector<Interval> ranges(words.size());
    std::ranges::transform(words, ranges.begin(), Interval::exactly);
    LaunchValues values(indices_, std::move(ranges));
    const auto known = std::ranges::find_if(verdicts_, [&](const Verdict& verdict) {
      return std::ranges::all_of(verdict.tests, [&](const auto& test) {
        return values.is_natural(test.first) == test.second.passed;
      });
    });
    if (known != verdicts_.end()) {
      verdicts_.splice(verdicts_.begin(), verdicts_, known);
    } else {
      verdicts_.push_front(prove(std::move(values)));
      if (verdicts_.size() > kVerdictsKept) verdicts_.pop_back();
    }
    return verdicts_.front().colliding;
  }

  Colliding for_all_launches(std::vector<Interval> words) {
    words.resize(word_count_);
    return prove({indices_, std::move(words)}).colliding;
  }

  std::vector<RangeGraph::NodeId> add_tests(RangeGraph& graph) const {
    std::vector<RangeGraph::NodeId> nodes;
    std::map<int, RangeGraph::NodeId> symbol_nodes;
    for (const auto& [polynomial, test] : verdicts_.front().tests) {
      if (!test.passed || !test.is_needed) continue;
      nodes.push_back(add_nodes(graph, indices_, polynomial, symbol_nodes));
    }
    return nodes;
  }

 private:
  static bool contends(const Op& op) { return op.is(Update) || op.has(kAtomic | kReduces); }

  void visit(const Region& region, Conditions known) {
    const auto is_barrier = [](const Op* op) { return op->has(kProgramWide); };
    path_.push_back({&region, 0, static_cast<int>(std::ranges::count_if(region.ops, is_barrier))});
    for (const Op* op : region.ops) {
      if (is_barrier(op)) {
        ++path_.back().barriers_before;
        --path_.back().barriers_after;
        ++barriers_seen_;
      }
      if (op->is(Load)) barriers_at_load_[op->result()] = barriers_seen_;
      if (contends(*op)) record(*op, known);
      if (!op->regions.empty()) visit_control(*op, known);
    }
    path_.pop_back();
  }

  void visit_control(const Op& op, Conditions& known) {
    const bool matters = contains(op, contends);
    for (std::size_t side = 0; side < op.regions.size(); ++side) {
      Conditions inside = matters ? known : Conditions{};
      if (matters && op.is(If)) indices_.assume(op.operands[0], side == 0, inside);
      if (matters && op.is_loop() && op.regions[side] == &op.body()) indices_.enter(op, inside);
      visit(*op.regions[side], std::move(inside));
    }
    for (const int side : {0, 1}) {
      if (op.is(If) && always_exits(*op.regions[side])) {
        indices_.assume(op.operands[0], side != 0, known);
      }
    }
  }

  void record(const Op& op, const Conditions& known) {
    Contender contender{&op, op.is(Update) ? update_count_++ : -1, {.conditions = known}};
    IndexedAccess shape = contender.access;
    for (const Value* index : op.indices()) {
      const Polynomial& form = contender.access.indices.emplace_back(indices_.of(index));
      Polynomial& offset = contender.offsets.emplace_back(form);
      std::erase_if(offset.terms, [&](const auto& term) {
        return std::ranges::any_of(
            term.first, [&](int number) { return !indices_.symbol(number).follows_from_launch; });
      });
      shape.indices.push_back(form - offset);
    }
    contender.room = indices_.room(contender.access.indices, false);
    contender.shape = shapes_.try_emplace(std::move(shape), shapes_.size()).first->second;
    if (!op.is(Update) || barriers_at_load_.at(op.operands[3]) == barriers_seen_) {
      contender.path = path_;
    }
    contenders_.push_back(std::move(contender));
  }

  /// Whether equal indices are the only way for the two to meet.
  bool indices_decide(const Op& first, const Op& second) const {
    // Two tensors of the same elements may differ in shape.
    return overlap(function_, first.buffer(), second.buffer()) == Overlap::Same &&
           first.indices().size() == second.indices().size() &&
           (first.indices().size() == 1 || first.buffer() == second.buffer());
  }

  /// One launch's proofs.
  class Prover {
   public:
    Prover(State& state, LaunchValues values)
        : state_(state), context_{state.indices_, std::move(values)} {}

    LaunchTests take_tests() { return std::move(context_.tests); }

    bool lanes_collide(const Contender& update) {
      const int lanes = update.op->value()->type.lanes;
      if (lanes == 1) return false;
      return !state_.indices_decide(*update.op, *update.op) || !context_.test(update.room) ||
             within_budget([&] { return lanes_may_collide(context_, update.access, lanes); });
    }

    bool threads_collide(const Contender& first, const Contender& second) {
      const Value* buffer = first.op->buffer();
      Concurrency concurrency = concurrency_of(first, second);
      concurrency.is_one_program = made_by(buffer, SharedArray) != nullptr;
      if (concurrency.is_one_program && state_.in_lock_step_) {
        if (&first != &second) return false;
        concurrency.common_loops = loop_depth(first.op->operands[3]->region);
      }
      const bool by_index = state_.indices_decide(*first.op, *second.op) &&
                            context_.test(first.room) && context_.test(second.room);
      // Unrolled code asks the same of many pairs, whose indices differ by the same amounts.
      std::vector<Polynomial> shifts;
      for (std::size_t axis = 0; by_index && axis < first.access.indices.size(); ++axis) {
        shifts.push_back(first.offsets[axis] - second.offsets[axis]);
      }
      const auto [entry, is_new] =
          answers_.try_emplace({first.shape, second.shape, std::move(shifts), concurrency});
      if (!is_new) return entry->second;
      const IndexedAccess blind{.conditions = first.access.conditions};
      return entry->second = within_budget([&] {
               return threads_may_collide(context_, by_index ? first.access : blind, second.access,
                                          concurrency);
             });
    }

   private:
    template <typename Proof>
    bool within_budget(const Proof& may_collide) {
      if (steps_left_ <= 0) return true;
      context_.steps = kStepsOfAProof;
      const bool result = may_collide();
      steps_left_ -= kStepsOfAProof - context_.steps + 1;
      return result;
    }

    State& state_;
    ProofContext context_;
    std::int64_t steps_left_ = kStepsOfALaunch;
    std::map<std::tuple<std::size_t, std::size_t, std::vector<Polynomial>, Concurrency>, bool>
        answers_;
  };

  Verdict prove(LaunchValues values) {
    Prover prover(*this, std::move(values));
    Colliding colliding(update_count_);
    const auto is_open = [&](const Contender& each) {
      return each.update >= 0 && !colliding[each.update];
    };
    std::int64_t pairs = 0;
    for (auto first = contenders_.begin(); first != contenders_.end(); ++first) {
      if (is_open(*first)) colliding[first->update] = prover.lanes_collide(*first);
      if (made_by(first->op->buffer(), LocalArray) != nullptr) continue;
      for (auto second = first; second != contenders_.end(); ++second) {
        if (!is_open(*first) && !is_open(*second)) continue;
        if (overlap(function_, first->op->buffer(), second->op->buffer()) == Overlap::None)
          continue;
        if (++pairs <= kMostPairs && !prover.threads_collide(*first, *second)) continue;
        for (const int update : {first->update, second->update}) {
          if (update >= 0) colliding[update] = true;
        }
      }
    }
    return {std::move(colliding), prover.take_tests()};
  }

  Function function_;
  IndexPolynomials indices_;
  std::size_t word_count_;
  bool in_lock_step_;

  std::vector<Stop> path_;
  int barriers_seen_ = 0;
  std::unordered_map<const Value*, int> barriers_at_load_;
  std::map<IndexedAccess, std::size_t> shapes_;
  std::vector<Contender> contenders_;
  int update_count_ = 0;

  std::vector<std::pair<int, std::int64_t>> last_words_;
  std::list<Verdict> verdicts_;  ///< The last one that was used comes first.
};

bool has_updates(const Function& function) {
  return contains(*function.body, having(Update));
}

Collisions::Collisions(const Function& function, const Specialization& specialization,
                       bool implicit_barriers)
    : state_(std::make_unique<State>(function, specialization, implicit_barriers)) {}

Collisions::~Collisions() = default;

const Colliding& Collisions::for_launch(std::span<const std::int64_t> words) {
  return state_->for_launch(words);
}

Colliding Collisions::for_all_launches(std::vector<Interval> words) {
  return state_->for_all_launches(std::move(words));
}

std::vector<RangeGraph::NodeId> Collisions::add_tests(RangeGraph& graph) const {
  return state_->add_tests(graph);
}

}  // namespace lanewise::analysis
