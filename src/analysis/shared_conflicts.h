// Whether two threads of a program may meet at one element of a shared array.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

#include "analysis/affine_indices.h"

namespace lanewise::analysis {

bool is_shared_access(const ir::Op& op);

/// How two accesses follow each other, if the threads run in lock step.
struct Succession {
  /// They are in the same iteration of this many of the loops around them, from the outermost in.
  int depth = 0;
  /// If not null, the next loop in: the second access is in a later iteration of it.
  const ir::Op* loop = nullptr;
  bool is_next_iteration = false;

  friend auto operator<=>(const Succession&, const Succession&) = default;
};

/// Which threads a question is about.
enum class Apart : std::uint8_t { Threads, SimdGroups };

class SharedConflicts {
 public:
  /// The function comes straight from a front end.
  SharedConflicts(const ir::Function& function, std::array<int, 3> threads);

  bool diverges(const ir::Op& op) const { return forms_.uniformity().diverges(op); }
  /// False only if the order of the two accesses cannot matter to threads that are so far apart.
  /// After a fixed amount of work it answers true once, since a barrier then ends the questions.
  bool may_conflict(const ir::Op& first, const ir::Op& second, Succession succession, Apart apart);

 private:
  struct Access {
    Affine index;
    const Constraints* known;  ///< One of `conditions_`.
  };
  /// Unrolled code asks the same of many pairs, whose indices differ by the same constant.
  using Question =
      std::tuple<const Constraints*, const Constraints*, Affine, Affine, Succession, Apart>;

  void visit(const ir::Region& region, Constraints known);
  void visit_control(const ir::Op& op, Constraints& known);
  void record(const ir::Op& op, Constraints known);
  bool answer(const Question& question);

  AffineIndices forms_;
  std::set<Constraints> conditions_;
  std::unordered_map<const ir::Op*, Access> accesses_;
  std::map<Question, bool> answers_;
  std::int64_t work_ = 0;  ///< Since it last gave up.
};

}  // namespace lanewise::analysis
