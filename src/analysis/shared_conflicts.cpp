#include "analysis/shared_conflicts.h"

#include <utility>

#include "analysis/two_threads.h"
#include "ir/renewal.h"
#include "support/limits.h"

namespace lanewise::analysis {

using namespace ir;
using enum Opcode;

namespace {

/// In pairs of accesses looked at. Solving a system takes as long as many of those.
constexpr std::int64_t kMostWork = 100'000;
constexpr std::int64_t kWorkOfSolving = 40;
constexpr std::size_t kMostConditions = 24;

}  // namespace

bool is_shared_access(const Op& op) {
  return op.has(kReads | kWrites) && made_by(op.buffer(), SharedArray) != nullptr &&
         !is_renewal(op);
}

SharedConflicts::SharedConflicts(const Function& function, std::array<int, 3> threads)
    : forms_(function, threads) {
  visit(*function.body, {});
}

void SharedConflicts::visit(const Region& region, Constraints known) {
  for (const Op* op : region.ops) {
    if (known.size() > kMostConditions) known.resize(kMostConditions);
    if (is_shared_access(*op)) record(*op, known);
    if (!op->regions.empty()) visit_control(*op, known);
  }
}

void SharedConflicts::visit_control(const Op& op, Constraints& known) {
  if (op.is(If)) {
    std::array sides{known, known};
    for (const int side : {0, 1}) {
      forms_.assume(op.operands[0], side == 0, sides.at(side));
      visit(*op.regions[side], sides.at(side));
    }
    for (const int side : {0, 1}) {
      if (always_exits(*op.regions[side])) known = sides.at(1 - side);
    }
    return;
  }
  Constraints inside = known;
  if (op.is(While)) visit(*op.regions[0], known);
  forms_.enter(op, inside);
  visit(op.body(), inside);
}

void SharedConflicts::record(const Op& op, Constraints known) {
  const Affine index = forms_.index_of(op);
  if (op.form() == Form::Access) forms_.assume(op.mask(), true, known);
  accesses_[&op] = {index, &*conditions_.insert(std::move(known)).first};
}

bool SharedConflicts::may_conflict(const Op& first, const Op& second, Succession succession,
                                   Apart apart) {
  if (first.buffer() != second.buffer() || !(first.has(kWrites) || second.has(kWrites))) {
    return false;
  }
  // The text of an augmented assignment tells `+=` from `*=`, whose order matters.
  const bool are_atomic = first.has(kAtomic | kReduces) && second.has(kAtomic | kReduces);
  if (are_atomic && first.text == second.text) return false;
  if (++work_ > kMostWork) {
    work_ = 0;
    return true;
  }
  const Access& earlier = accesses_.at(&first);
  const Access& later = accesses_.at(&second);
  const Bounds earlier_range = forms_.bounds(earlier.index);
  const Bounds later_range = forms_.bounds(later.index);
  if (earlier_range.high < later_range.low || later_range.high < earlier_range.low) return false;

  const std::int64_t shift = -earlier.index.constant;
  Question question{earlier.known,       later.known, earlier.index + shift,
                    later.index + shift, succession,  apart};
  if (const auto known = answers_.find(question); known != answers_.end()) return known->second;
  work_ += kWorkOfSolving;
  const bool result = answer(question);
  answers_.emplace(std::move(question), result);
  return result;
}

bool SharedConflicts::answer(const Question& question) {
  const auto& [first_known, second_known, first_index, second_index, succession, apart] = question;
  TwoThreads pair(forms_, succession.depth);
  const auto difference = [&](const Affine& first, const Affine& second) {
    const Affine seen_first = pair.seen_by(0, first);
    return pair.seen_by(1, second) - seen_first;
  };
  const Affine& position = apart == Apart::Threads ? forms_.thread() : forms_.simd_group();
  const Affine distance = difference(position, position);
  pair.require(difference(first_index, second_index), true);
  for (const int thread : {0, 1}) {
    for (const Constraint& each : thread == 0 ? *first_known : *second_known) {
      pair.require(pair.seen_by(thread, each.form), each.is_equality);
    }
  }
  if (succession.loop != nullptr) {
    const Affine iteration = forms_.iteration(*succession.loop);
    pair.require(difference(iteration, iteration) + -1, succession.is_next_iteration);
  }
  return pair.allows(distance + -1) || pair.allows(distance * -1 + -1);
}

}  // namespace lanewise::analysis
