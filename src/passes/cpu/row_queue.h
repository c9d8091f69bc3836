// The rows that a task has found to be its own, and has yet to add.
#pragma once

#include <unordered_set>

#include "ir/rewriter.h"
#include "passes/cpu/row_loop.h"

namespace lanewise::passes::cpu {

/// A row joins it without a branch, which would be mispredicted as often as not, and is prefetched
/// while those before it are added.
class RowQueue {
 public:
  /// Gives the new form of a value that the row's loop does not change.
  using Source = std::function<ir::Value*(ir::Value*)>;

  /// The builder is at the start of a new body for `old_body`, whose values come from `outer`.
  RowQueue(ir::Builder& build, RowLoop row, const ir::Region& old_body, Source outer);

  const RowLoop& row() const { return row_; }
  /// Keeps the row that `source` describes if it is `wanted`. If enough are waiting, the
  /// oldest few are then added.
  void push(ir::Value* wanted, const Source& source);
  /// Adds all that are left.
  void drain();

 private:
  void find_inputs(ir::Value* value, std::unordered_set<const ir::Value*>& seen);
  ir::Bindings read_entry(ir::Value* position);
  ir::Value* compute(ir::Bindings& known, ir::Value* old);
  ir::Values distances_to(const ir::Bindings& row, ir::Bindings later);
  void add_rows(ir::Value* begin, ir::Value* end, ir::Value* last);
  void add_row(const ir::Bindings& entry, const ir::Values& distances);

  ir::Builder& build_;
  RowLoop row_;
  const ir::Region& old_body_;
  Source outer_;
  /// What differs from row to row, each with the array that holds it.
  std::vector<std::pair<ir::Value*, ir::Value*>> inputs_;
  /// Arrays of one, which count rows. The queue is a ring.
  ir::Value* pushed_;
  ir::Value* added_;
};

}  // namespace lanewise::passes::cpu
