// Branches and loops for a front end that learns what they yield only by reading them.
//
// Throughout, a null value is one that nothing will look at, such as a variable on a path that has
// returned. Whatever is cheapest stands in for it.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "front/joins.h"
#include "ir/builder.h"

namespace lanewise::front {

/// An `if`. Enter and fill each side, close it, and then join the values that differ.
class Branch {
 public:
  Branch(ir::Builder& build, ir::Value* condition);

  /// Side 0 runs where the condition holds.
  void enter(int side);
  /// Sides that are empty become selects. With `speculate`, so do those that are cheap and safe.
  void close(bool speculate);
  /// Leaves the branch out of the function.
  void abandon();
  /// The two must have `Paths` that join.
  ir::Value* join(ir::Value* if_true, ir::Value* if_false);

 private:
  ir::Value* select(ir::Value* if_true, ir::Value* if_false, const Paths& paths);
  ir::Value* add_result(ir::Value* if_true, ir::Value* if_false, const Paths& paths);

  ir::Builder& build_;
  ir::Op* op_;
  bool is_flat_ = false;
  std::map<std::pair<ir::Value*, ir::Value*>, ir::Value*> joined_;
};

/// A `for` if it has a range, or else a `while`. One that is never closed is left out.
class Loop {
 public:
  /// `range` is start, stop and step, or empty.
  Loop(ir::Builder& build, ir::Values range, std::vector<Paths> carried);

  /// Both give the region's arguments: the index of a `for`, and then the carried values.
  ir::Values enter_test();
  ir::Values enter_body();
  void continue_if(ir::Value* condition);
  /// Converts both lists to the carried types, and gives the results.
  ir::Values close(const ir::Values& initial, const ir::Values& next);
  void abandon();

  /// The ones among `loops` that would have to be unrolled to make `value` a constant, by position.
  /// Empty if that would not be enough.
  static std::vector<std::size_t> behind(const ir::Value* value,
                                         const std::vector<const Loop*>& loops);

 private:
  ir::Values pack(const ir::Values& values);
  /// The last of `values` are the carried ones.
  ir::Values unpack(ir::Values values);

  ir::Builder& build_;
  ir::Op* op_;
  std::vector<Paths> carried_;
};

}  // namespace lanewise::front
