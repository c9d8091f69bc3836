#include "analysis/unwritten_reads.h"

#include <algorithm>
#include <deque>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "analysis/two_threads.h"
#include "analysis/witness.h"
#include "ir/renewal.h"

namespace lanewise::analysis {

using namespace ir;
using enum Opcode;

namespace {

/// Systems solved, for one read and for all. An array that is not proved within them is cleared.
constexpr int kSystemsOfARead = 400;
constexpr int kSystemsOfAKernel = 20'000;
constexpr std::size_t kMostWritesTried = 64;
constexpr std::size_t kMostGates = 48;

/// A branch, a loop or an early return that a thread must pass to reach an access.
struct Gate {
  Constraints constraints;
  bool is_exact = false;  ///< Whether the constraints are enough to pass it.
  bool diverges = true;
  bool is_loop = false;
};
using Gates = std::vector<const Gate*>;

struct ArrayAccess {
  const Op* op;
  Affine index;
  Bounds range;
  Gates gates;
  int meetings_before;
};

bool reads_zeros(const Op& op) {
  return op.form() == Form::Array && op.numbers.size() == 2;
}

class ReadChecker {
 public:
  ReadChecker(const Function& function, std::array<int, 3> threads) : forms_(function, threads) {
    visit(*function.body, {});
  }

  std::vector<const Op*> take() { return std::move(unwritten_); }

 private:
  void visit(const Region& region, Gates gates) {
    for (const Op* op : region.ops) {
      if (op->has(kProgramWide | kSimdWide)) ++meetings_;
      if (op->has(kReads | kWrites)) visit_access(*op, gates);
      if (!op->regions.empty()) visit_control(*op, gates);
    }
  }

  const Gate* gate_of(const Value* condition, bool holds) {
    Gate& gate = gates_.emplace_back(Gate{.diverges = forms_.uniformity().varies(condition)});
    gate.is_exact = forms_.assume(condition, holds, gate.constraints);
    return &gate;
  }

  void visit_control(const Op& op, Gates& gates) {
    const auto visit_behind = [&](const Region& region, const Gate* gate) {
      Gates inside = gates;
      inside.push_back(gate);
      visit(region, std::move(inside));
    };
    const bool exits = contains(op, having(Exit));
    if (op.is_loop()) {
      if (exits) gates.push_back(&gates_.emplace_back());
      const Gate blind{.diverges = forms_.uniformity().diverges(op), .is_loop = true};
      if (op.is(While)) visit_behind(*op.regions[0], &gates_.emplace_back(blind));
      Gate& gate = gates_.emplace_back(blind);
      gate.is_exact = forms_.enter(op, gate.constraints);
      return visit_behind(op.body(), &gate);
    }
    const std::array sides{gate_of(op.operands[0], true), gate_of(op.operands[0], false)};
    for (const int side : {0, 1}) visit_behind(*op.regions[side], sides.at(side));
    if (!exits) return;
    const int leaving = always_exits(*op.regions[0]) ? 0 : 1;
    const bool is_plain =
        always_exits(*op.regions[leaving]) && !contains(*op.regions[1 - leaving], having(Exit));
    gates.push_back(is_plain ? sides.at(1 - leaving) : &gates_.emplace_back());
  }

  void visit_access(const Op& op, const Gates& gates) {
    const Op* array = op.buffer()->producer;
    if (array == nullptr || !reads_zeros(*array) || cleared_.contains(array)) return;
    if (is_renewal(op)) {
      renewals_[array] = gates;
      return writes_[array].clear();
    }
    ArrayAccess access{&op, forms_.index_of(op), {}, gates, meetings_};
    access.range = forms_.bounds(access.index);
    if (op.form() == Form::Access) access.gates.push_back(gate_of(op.mask(), true));
    if (!op.has(kReads)) {
      writes_[array].push_back(std::move(access));
    } else if (gates.size() > kMostGates || !is_covered(access, *array)) {
      cleared_.insert(array);
      unwritten_.push_back(&op);
    }
  }

  /// What must hold at the read for the write to have met its element, in this thread or another.
  std::optional<Constraints> cover(const ArrayAccess& write, const ArrayAccess& read,
                                   bool is_same_thread) {
    Constraints conditions;
    int common_loops = 0;
    const auto parting = std::ranges::mismatch(write.gates, read.gates).in1;
    for (auto at = write.gates.begin(); at != write.gates.end(); ++at) {
      const Gate& gate = **at;
      if (at < parting && (is_same_thread || !gate.diverges)) {
        common_loops += gate.is_loop ? 1 : 0;
        continue;
      }
      if (!gate.is_exact || (at < parting && gate.is_loop)) return {};
      conditions.insert(conditions.end(), gate.constraints.begin(), gate.constraints.end());
    }
    const bool is_matrix = write.op->form() == Form::MatrixAccess;
    const bool has_lanes = is_matrix || write.op->value()->type.is_vector();
    const auto is_own = [&](const Unknown& unknown) {
      const bool by_lane = has_lanes && unknown.role != Symbol::Role::Thread;
      return unknown.depth > common_loops || (unknown.varies && (!is_same_thread || by_lane));
    };
    return find_witness(forms_, write.index, conditions, read.index, is_own, is_matrix ? 2 : 1);
  }

  bool is_covered(const ArrayAccess& read, const Op& array) {
    // Past the loop that renews an array, a write of any iteration would pass for one of the last.
    const Gates& renewal = renewals_[&array];
    if (std::ranges::mismatch(renewal, read.gates).in1 != renewal.end()) return false;
    Constraints known{{read.index}, {read.index * -1 + (array.numbers[0] - 1)}};
    for (const Gate* gate : read.gates) {
      known.insert(known.end(), gate->constraints.begin(), gate->constraints.end());
    }
    std::vector<Constraints> covers;
    std::size_t tried = 0;
    const std::vector<ArrayAccess>& writes = writes_[&array];
    for (const ArrayAccess& write : std::views::reverse(writes)) {
      if (write.range.high < read.range.low || read.range.high < write.range.low) continue;
      if (++tried > kMostWritesTried) break;
      const bool is_seen = array.is(SharedArray) && write.meetings_before < read.meetings_before;
      for (const bool is_same_thread : {false, true}) {
        auto found = is_same_thread || is_seen ? cover(write, read, is_same_thread) : std::nullopt;
        if (!found) continue;
        std::erase_if(*found, [&](const Constraint& each) { return always_holds(each); });
        if (found->empty()) return true;
        covers.push_back(std::move(*found));
      }
    }
    systems_left_ = std::min(kSystemsOfARead, kSystemsOfAKernel - systems_solved_);
    return std::ranges::any_of(covers, [&](auto& one) { return any_holds({&one, 1}, known); }) ||
           (covers.size() > 1 && any_holds(covers, known));
  }

  bool always_holds(const Constraint& constraint) const {
    const Bounds range = forms_.bounds(constraint.form);
    return range.low >= 0 && (!constraint.is_equality || range.high <= 0);
  }

  /// Whether one of `covers` holds wherever `known` does. Where the first fails, it asks the rest.
  bool any_holds(std::span<const Constraints> covers, Constraints known) {
    if (covers.empty()) return false;
    for (const auto& [form, is_equality] : covers.front()) {
      for (const int sign : {-1, 1}) {
        if (sign > 0 && !is_equality) continue;
        known.push_back({form * sign + -1});
        if (systems_left_ <= 0) return false;
        if (is_possible(known) && !any_holds(covers.subspan(1), known)) return false;
        known.pop_back();
      }
      known.push_back({form, is_equality});
    }
    return true;
  }

  bool is_possible(const Constraints& constraints) {
    --systems_left_;
    ++systems_solved_;
    TwoThreads system(forms_, 0);
    for (const auto& [form, is_equality] : constraints) {
      system.require(system.seen_by(0, form), is_equality);
    }
    return system.allows({});
  }

  AffineIndices forms_;
  std::deque<Gate> gates_;
  std::unordered_map<const Op*, std::vector<ArrayAccess>> writes_;
  std::unordered_map<const Op*, Gates> renewals_;
  std::unordered_set<const Op*> cleared_;
  std::vector<const Op*> unwritten_;
  int meetings_ = 0;
  int systems_left_ = 0;
  int systems_solved_ = 0;
};

}  // namespace

std::vector<const Op*> find_unwritten_reads(const Function& function, std::array<int, 3> threads) {
  if (!contains(*function.body, reads_zeros)) return {};
  return ReadChecker(function, threads).take();
}

}  // namespace lanewise::analysis
