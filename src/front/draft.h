// A function under construction, for a front end that has numbers of its own. Whatever folds to a
// constant bool, int or weak float is such a number, and so a compile-time value.
#pragma once

#include <tuple>
#include <variant>

#include "front/control.h"
#include "front/folding.h"
#include "front/tiles.h"

namespace lanewise::front {

/// It keeps a copy of the type, so that looking at it is safe after its function has gone.
struct Handle {
  ir::Value* value;
  ir::Type type;
  Shape shape;  ///< A block of one element is a scalar that has one.
};

/// An int that Int64 does not hold, by its low bits.
struct WideInt {
  std::uint64_t bits;
  bool is_unsigned;  ///< Whether UInt64 does.
};

/// The first alternative is a null value.
using Operand = std::variant<std::monostate, bool, std::int64_t, WideInt, double, Handle>;
using Operands = std::vector<Operand>;
using Outcome = std::variant<std::monostate, bool, std::int64_t, std::uint64_t, double, Handle>;
using Outcomes = std::vector<Outcome>;

Outcome out(ir::Value* value);
Outcomes out(const ir::Values& values);
/// With a shape, if it has that many lanes.
Outcome out(ir::Value* value, const Shape& shape);

class Draft {
 public:
  Draft(std::string name, ir::MathMode math, ir::BoundsMode bounds);

  /// An int wraps to 64 bits.
  ir::Value* in(const Operand& operand);
  ir::Values in(const Operands& operands);
  /// For a join, in which an int does not wrap.
  ir::Value* path_in(const Operand& operand);
  ir::Values paths_in(const Operands& operands);

  /// The shape that they broadcast to.
  Shape common_shape(const Operands& operands) const;
  /// A block is broadcast to the shape, and a scalar left as it is.
  ir::Value* in(const Operand& operand, const Shape& shape);
  ir::Values in(const Operands& operands, const Shape& shape);
  Outcome reshape(const Operand& operand, const Shape& shape);

  void add_file(const std::string& path) { function.files.push_back(path); }
  void locate(int file, int line, int column, int end) {
    build.location = {file, line, column, end};
  }
  Outcome size_of(const Operand& buffer) { return out(build.size(in(buffer))); }
  Outcome add_parameter(std::string name, ir::Scalar dtype, bool is_tensor);
  Outcome apply(ir::Opcode opcode, const Operands& operands);
  Outcome where(const Operand& mask, const Operand& if_true, const Operand& if_false);
  void effect(ir::Opcode opcode, const Operands& operands, const std::string& message);
  /// An op that gives an int.
  Outcome query(ir::Opcode opcode, const Operands& operands, ir::Numbers axis);
  /// A constant of any scalar type as a number, and otherwise null.
  Outcome constant_of(const Operand& operand);
  /// An int that no type holds stands as 0.
  Paths paths_of(const Operand& operand);
  /// Each pair has the members of a `Retyping`.
  std::optional<std::pair<std::int64_t, std::int64_t>> find_range_like_constants(
      const std::vector<std::pair<Operands, bool>>& retypings);

  ir::Function function;
  ir::Builder build{function};
};

/// How the front end passes a parameter of this type.
template <typename Type>
using Passed = std::conditional_t<std::is_convertible_v<Type, const ir::Value*>, Operand,
                                  std::conditional_t<std::is_same_v<std::decay_t<Type>, ir::Values>,
                                                     Operands, std::decay_t<Type>>>;

template <typename Type, typename... Shapes>
auto taken(Draft& draft, const Type& passed, const Shapes&... shape) {
  if constexpr (std::is_same_v<Type, Operand> || std::is_same_v<Type, Operands>) {
    return draft.in(passed, shape...);
  } else {
    return passed;
  }
}

/// A function of the builder and its values, as one of the draft and its operands.
template <typename Result, typename Builder, typename... Types>
auto lifted(Result (*function)(Builder&, Types...)) {
  return [function](Draft& self, const Passed<Types>&... passed) {
    if constexpr (std::is_void_v<Result>) {
      function(self.build, taken(self, passed)...);
    } else {
      return out(function(self.build, taken(self, passed)...));
    }
  };
}

/// The same for a function that works on each element, whose blocks are first broadcast together.
template <typename Result, typename Builder, typename... Types>
auto broadcasting(Result (*function)(Builder&, Types...)) {
  return [function](Draft& self, const Passed<Types>&... passed) {
    Operands all;
    const auto gather = [&]<typename Type>(const Type& each) {
      if constexpr (std::is_same_v<Type, Operand>) all.push_back(each);
      if constexpr (std::is_same_v<Type, Operands>) all.insert(all.end(), each.begin(), each.end());
    };
    (gather(passed), ...);
    const Shape shape = self.common_shape(all);
    // Braces evaluate in order, so the ops come out the same under every compiler.
    const std::tuple arguments{std::ref(self.build), taken(self, passed, shape)...};
    if constexpr (std::is_void_v<Result>) {
      std::apply(function, arguments);
    } else {
      return out(std::apply(function, arguments), shape);
    }
  };
}

struct DraftBranch : Branch {
  DraftBranch(Draft& draft, const Operand& condition)
      : Branch(draft.build, draft.in(condition)), draft(draft) {}
  Outcomes join_all(const Operands& if_true, const Operands& if_false);

  Draft& draft;
};

struct DraftLoop : Loop {
  DraftLoop(Draft& draft, const Operands& range, std::vector<Paths> carried)
      : Loop(draft.build, draft.in(range), std::move(carried)), draft(draft) {}
  Outcomes close_with(const Operands& initial, const Operands& next);
  static auto behind_handle(const Handle& value, const std::vector<DraftLoop*>& loops) {
    return behind(value.value, {loops.begin(), loops.end()});
  }

  Draft& draft;
};

}  // namespace lanewise::front
