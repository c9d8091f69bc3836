// What a number becomes where paths join, such that the join changes no path's value.
//
// The result has the promoted type, for arithmetic's sake. If that is Float32 and a path may bring
// more digits than it holds, a weak float passes through the join, and the result is a marked cast
// of it. A use that could tell the difference takes the weak float instead. Where there is no such
// use, the weak float itself becomes a Float32, and nothing is left of all this.
//
// If it is unsigned and a path may bring an int, the mark also holds a flag that says which came.
#pragma once

#include <optional>

#include "front/marks.h"
#include "ir/builder.h"

namespace lanewise::front {

/// What is known of the numbers that some paths bring.
class Paths {
 public:
  /// A path that may bring any value of the type.
  Paths(ir::Type type);  // NOLINT(google-explicit-constructor)
  explicit Paths(const ir::Value* value);

  /// The paths of both, unless they are blocks of two lengths or only one is a matrix.
  std::optional<Paths> join(const Paths& other) const;
  /// The type of the result.
  ir::Type type() const;
  /// The type in which each path's value passes through the join.
  ir::Type carrier() const;

  /// One path's value as a `carrier`. Where `is_taken` holds, or always if it is null, the launch
  /// fails for an int that an unsigned type would wrap.
  ir::Value* pack(ir::Builder& build, ir::Value* value, ir::Value* is_taken = nullptr) const;
  /// The result, from the carrier that has passed through. Without `is_int`, the branch or loop
  /// that carried it will carry that flag too, if need be.
  ir::Value* unpack(ir::Builder& build, ir::Value* carried, ir::Value* is_int = nullptr) const;
  /// Whether the result is unsigned, but an int on some path. A block has one type throughout.
  bool may_be_int() const;
  /// Whether a path may bring an int that a Float64 would round.
  bool may_exceed_double() const { return (facts_ & kBeyondDouble) != 0; }

  friend bool operator==(const Paths&, const Paths&) = default;

 private:
  ir::Type widest_;
  Facts facts_;
};

/// `if_true` where `mask` holds, and otherwise `if_false`.
ir::Value* select_exactly(ir::Builder& build, const Paths& paths, ir::Value* mask,
                          ir::Value* if_true, ir::Value* if_false);

}  // namespace lanewise::front
