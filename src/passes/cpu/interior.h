// Loop partitioning: the iterations of a loop that lie away from its edges.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "analysis/affine.h"
#include "analysis/facts.h"
#include "ir/rewriter.h"

namespace lanewise::passes::cpu {

/// The `if` that holds all that a region does, or null.
const ir::Op* find_sole_guard(const ir::Region& region);

/// Builds the arithmetic within `body` that leads to a value, once for each op that `copies` lacks.
ir::Value* compute_ahead(ir::Builder& build, ir::Rewriter& copies, const ir::Region& body,
                         ir::Value* old);

/// Finds the guards and clamps in a `for` loop that compare something linear in its index with an
/// edge, and the run of iterations in which all have their usual outcome: a guard lets the work
/// through, and a clamp changes nothing. A wrong guess at what is usual only shortens that run.
class Interior {
 public:
  /// What one iteration adds to each value that the caller counts itself, such as the loop's index.
  using Slopes = std::unordered_map<const ir::Value*, std::int64_t>;
  /// Gives a value of the loop as it is in the first iteration.
  using AtStart = std::function<ir::Value*(ir::Value*)>;
  /// Iterations, counted from the first. `begin` is not above `end`.
  struct Run {
    ir::Value* begin;
    ir::Value* end;
  };

  /// A loop that `is_short` is all edges, so only a guard around all its work is looked for.
  Interior(const ir::Op& loop, Slopes slopes, const analysis::Facts& facts, bool is_short);

  /// For a loop over a program's threads: the edges of the grid, which few programs touch.
  static Interior of_program(const ir::Op& threads, const analysis::Facts& facts);

  bool has_edges() const { return !tests_.empty(); }
  bool has_first_edge() const {
    return std::ranges::any_of(tests_, [](const Test& test) { return test.slope > 0; });
  }
  const std::map<int, ir::Value*>& unknowns() const { return unknowns_; }
  bool settles(const ir::Op& op) const { return outcomes_.contains(&op); }
  /// What the op gives in the interior: a constant, or one of its operands. Null for any other op.
  ir::Value* outcome(ir::Function& function, const ir::Op& op) const;
  Run interior(ir::Builder& build, const AtStart& at_start, ir::Value* count) const;
  /// Outside this run, a guard keeps the iterations from doing anything.
  Run active(ir::Builder& build, const AtStart& at_start, ir::Value* count) const;
  /// Whether the program that `of_program` describes touches no edge.
  ir::Value* is_inside(ir::Builder& build, const AtStart& at_start) const;

 private:
  /// In iteration `t`, a value lies from `low + slope * t` to `high + slope * t`.
  struct Line {
    std::int64_t slope = 0;
    analysis::Affine low;
    analysis::Affine high;
    bool is_clamped = false;  ///< Whether that holds only in the interior.
    bool is_fixed() const { return slope == 0 && low == high; }
  };
  /// That `margin + slope * t` is not negative.
  struct Test {
    analysis::Affine margin;
    std::int64_t slope;
    bool is_required = false;
  };

  Interior(const ir::Op& loop, const analysis::Facts& facts)
      : loop_(loop), facts_(facts), is_program_(true) {}

  void visit(const ir::Region& region);
  bool crosses(const Line& moving, const Line& edge) const;
  ir::Value* margin_of(ir::Builder& build, const AtStart& at_start, const Test& test) const;
  ir::Value* are_unknowns_near(ir::Builder& build, const AtStart& at_start) const;
  void expect(const ir::Value* condition, bool holds, bool is_required, int depth = 0);
  void expect_inner_row(const ir::Value* mask, int depth = 0);
  void expect_away_from_edge(const ir::Value* condition);
  void expect_less(const Line& less, const Line& greater, std::int64_t gap, bool is_required);
  void rest_on(const Line& line);
  bool is_invariant(const ir::Value* value, int depth = 0);
  std::optional<Line> line_of(ir::Value* value, int depth = 0);
  std::optional<Line> derive(ir::Value* value, int depth);
  std::optional<Line> pass_clamp(const ir::Op& op, const Line& first, const Line& second);
  Run solve(ir::Builder& build, const AtStart& at_start, ir::Value* count,
            bool only_required) const;

  const ir::Op& loop_;
  const analysis::Facts& facts_;
  bool is_program_ = false;  ///< If so, all slopes are 0, and a line spans all the threads.
  Slopes slopes_;
  std::vector<Test> tests_;
  std::map<int, ir::Value*> unknowns_;
  std::set<int> compared_;  ///< The unknowns that must be small for the tests to be right.
  std::unordered_map<const ir::Value*, std::optional<Line>> lines_;
  std::unordered_map<const ir::Value*, bool> invariant_;
  /// For a comparison, whether it holds; for a clamp, the position of the operand that it gives.
  std::unordered_map<const ir::Op*, int> outcomes_;
};

}  // namespace lanewise::passes::cpu
