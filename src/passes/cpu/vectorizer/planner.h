#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "ir/simplifier.h"
#include "passes/common/pass.h"
#include "passes/cpu/vectorizer/cost.h"
#include "passes/cpu/vectorizer/vector_loop.h"

namespace lanewise::passes::cpu::vectorizer {

/// How one loop is to run.
struct LoopPlan {
  std::optional<VectorForm> form;  ///< Empty if it stays scalar, though loops within it may not.
  std::string obstacle;            ///< Why it stays scalar.
  double trips = 0;
  double cost = 0;
  double scalar_cost = 0;  ///< If it stays scalar, with the best plans for the loops within it.
  double vector_cost = 0;  ///< Of the cheapest vector form that was tried, or 0 if none was.
  bool gathers = false;
  /// A grid of fewer programs than this is quicker without the vector form.
  std::int64_t fewest_programs = 0;
};

/// Chooses, in each nest of loops, the one to vectorise and its shape. It widens each candidate on
/// trial and counts the instructions, so that the choice rests on the code that would really
/// result.
class Planner {
 public:
  using Loops = std::unordered_set<const ir::Op*>;

  /// `edges` run seldom, and so should be small rather than fast.
  Planner(ir::Function& function, const Context& context, const analysis::Facts& facts,
          const analysis::Uses& uses, Loops edges);

  const LoopPlan& plan(const ir::Op& loop);

 private:
  struct Trial {
    double cost = 0;
    bool gathers = false;
    bool looks_up = false;        ///< Whether it reads a table in a register.
    double masked_vector = 0;     ///< The cost of one, however few of its lanes run.
    bool mostly_gathers = false;  ///< Whether an innermost loop does.
    bool stages = false;          ///< Whether it copies the lanes' rows to arrays.
  };

  std::optional<bool> hint_of(const ir::Op& loop) const;
  LoopPlan make_plan(const ir::Op& loop);
  std::string find_obstacle(const ir::Op& loop, VectorForm& form, std::int64_t& safe_width);
  int most_pieces(const ir::Op& loop, const analysis::Uniformity& uniformity, int lanes) const;
  void try_shapes(const ir::Op& loop, VectorForm form, std::int64_t safe_width, LoopPlan& plan);
  void try_uniform_factors(const ir::Op& loop, LoopPlan& plan);
  std::int64_t fewest_programs(const ir::Op& loop, const Trial& trial, int lanes);
  Trial try_form(const ir::Op& loop, const analysis::Uniformity& uniformity, const VectorForm& form,
                 double trips);

  ir::Function& function_;
  const Target& target_;
  const analysis::Facts& facts_;
  const analysis::Uses& uses_;
  ir::WrittenBuffers written_;
  const LoopHints& hints_;
  int threads_;
  Loops edges_;
  ir::Simplifier trial_builder_;
  std::unordered_map<const ir::Op*, LoopPlan> plans_;
};

}  // namespace lanewise::passes::cpu::vectorizer
