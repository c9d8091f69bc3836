// Which values follow from the scalar arguments alone.
#pragma once

#include <limits>
#include <vector>

#include "ir/function.h"

namespace lanewise::front {

/// Literals, scalar arguments and sizes are scalar, and so is what is made of them alone. A loop's
/// index, or an int that it carries, is not scalar until that loop has ended.
class ScalarValues {
 public:
  explicit ScalarValues(const ir::Function& function);

  bool is_scalar(const ir::Value* value) const;
  /// Whether it is made of scalars, although other values may have chosen which, or how many.
  bool is_made_of_scalars(const ir::Value* value) const;

 private:
  static constexpr int kNoLoop = std::numeric_limits<int>::max();

  struct Origin {
    /// The depth of the outermost loop whose index it follows. Threads and memory count as 0.
    int depth = kNoLoop;
    bool is_chosen = false;
    friend bool operator==(const Origin&, const Origin&) = default;
  };
  struct Edge {
    const ir::Value* into;
    bool only_chooses;
    int ended_depth;  ///< That of a loop which the edge leaves.
  };

  void connect(const ir::Region& region, int depth);
  void connect_loop(const ir::Op& loop, int depth);
  void add_edge(const ir::Value* source, const Edge& edge);
  void merge(const ir::Value* value, Origin origin);

  std::vector<Origin> origins_;
  std::vector<std::vector<Edge>> edges_;
  std::vector<const ir::Value*> pending_;
};

}  // namespace lanewise::front
