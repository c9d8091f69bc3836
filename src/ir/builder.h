// Appends ops to a region, folding those whose operands are all constant.
#pragma once

#include <functional>

#include "ir/function.h"
#include "support/scopes.h"

namespace lanewise::ir {

class Builder : Immovable {
 public:
  /// Starts at the end of the function's body.
  explicit Builder(Function& function) : function(function), region(function.body) {}
  virtual ~Builder() = default;

  Function& function;
  Region* region;     ///< New ops go to its end.
  Location location;  ///< New ops carry it.

  /// Gives the function an empty body, moves there, and returns the old one.
  const Region& begin_body();

  /// A constant of any number type, in every lane.
  Value* integer(Type type, std::int64_t value);
  Value* integer(std::int64_t value) { return integer(kInt, value); }
  Value* floating(Type type, double value);
  Value* boolean(bool value, int lanes = 1);
  Value* zero(Type type) { return function.constant(type, 0); }
  /// The operand of a commuting op that leaves the other unchanged.
  Value* identity(Opcode opcode, Type type);

  /// A region-free op with one result, or an existing value that equals it.
  virtual Value* make(Opcode opcode, Type type, Values operands, Numbers numbers);
  Value* make(Opcode opcode, Type type, Values operands = {}) {
    return make(opcode, type, std::move(operands), {});
  }
  /// An element-wise op whose result type follows from its operands.
  Value* apply(Opcode opcode, Values operands);
  /// A region-free op, exactly as given.
  Op* append(Opcode opcode, Values operands, const Types& results = {}, Numbers numbers = {},
             std::string text = {});

  Value* add(Value* a, Value* b) { return apply(Opcode::Add, {a, b}); }
  Value* sub(Value* a, Value* b) { return apply(Opcode::Sub, {a, b}); }
  Value* mul(Value* a, Value* b) { return apply(Opcode::Mul, {a, b}); }
  Value* floor_div(Value* a, Value* b) { return apply(Opcode::FloorDiv, {a, b}); }
  Value* mod(Value* a, Value* b) { return apply(Opcode::Mod, {a, b}); }
  Value* min(Value* a, Value* b) { return apply(Opcode::Min, {a, b}); }
  Value* max(Value* a, Value* b) { return apply(Opcode::Max, {a, b}); }
  Value* bit_and(Value* a, Value* b) { return apply(Opcode::And, {a, b}); }
  Value* bit_or(Value* a, Value* b) { return apply(Opcode::Or, {a, b}); }
  Value* bit_not(Value* a) { return apply(Opcode::Not, {a}); }
  Value* equal(Value* a, Value* b) { return apply(Opcode::Eq, {a, b}); }
  Value* not_equal(Value* a, Value* b) { return apply(Opcode::Ne, {a, b}); }
  Value* less(Value* a, Value* b) { return apply(Opcode::Lt, {a, b}); }
  Value* less_equal(Value* a, Value* b) { return apply(Opcode::Le, {a, b}); }
  /// `sum + a * b`, fused in fast math.
  Value* add_product(Value* sum, Value* a, Value* b);
  Value* select(Value* condition, Value* if_true, Value* if_false);
  Value* cast(Value* value, Scalar to);
  Value* bitcast(Value* value, Scalar to);
  /// As an unsigned integer of the same size.
  Value* bits_of(Value* value);
  /// `value` in that many lanes; one that has them already is returned as it is.
  Value* splat(Value* value, int lanes);
  Value* any(Value* mask) { return make(Opcode::Any, kBool, {mask}); }
  Value* all(Value* mask) { return make(Opcode::All, kBool, {mask}); }
  Value* extract(Value* vector, Value* lane);
  Value* shuffle(Value* first, Value* second, Numbers lanes);
  Value* query(Opcode opcode, int axis) { return make(opcode, kInt, {}, {axis}); }

  /// A `shared_array` or `local_array`.
  Value* array(Opcode opcode, Scalar element, std::int64_t length, std::string name = {});
  /// The same, declared outside all the branches and loops that are being built.
  Value* outer_array(Opcode opcode, Scalar element, std::int64_t length, std::string name = {});
  Value* size(Value* buffer);
  /// Without a mask it always happens; without `other`, a masked-off lane is zero.
  Value* load(Value* buffer, Value* index, Value* mask = nullptr, Value* other = nullptr);
  void store(Value* buffer, Value* index, Value* value, Value* mask = nullptr);

  // Control flow. Each callback builds a region and returns its yields.
  using Branch = std::function<Values()>;
  using ForBody = std::function<Values(Value* index, const Values& carried)>;
  using WhileTest = std::function<Value*(const Values& carried)>;
  using WhileBody = std::function<Values(const Values& carried)>;
  /// With a constant condition, only the branch taken is built, in the current region.
  Values branch(Value* condition, const Branch& if_true, const Branch& if_false,
                std::string_view text = {});
  Values for_loop(Value* start, Value* stop, Value* step, const Values& initial,
                  const ForBody& body, LoopKind kind = LoopKind::Sequential);
  Values while_loop(const Values& initial, const WhileTest& test, const WhileBody& body);

  // The same without results.
  using Action = std::function<void()>;
  void when(Value* condition, const Action& if_true, const Action& if_false = {},
            std::string_view text = {});
  void for_each(Value* start, Value* stop, Value* step, const std::function<void(Value*)>& body,
                LoopKind kind = LoopKind::Sequential);

  // The same in steps, for a caller that cannot be called back. `begin_control` makes the op with
  // empty regions; the caller points `region` at each in turn, fills it and sets its yields;
  // `end_control` returns to the outer region, appends the op and gives its results. An op that is
  // never ended is simply dropped.
  Op* begin_control(Opcode opcode, Values operands, LoopKind kind = LoopKind::Sequential);
  const Values& end_control(Op* op);

 private:
  void add_results(Op* op, const Types& types);
};

}  // namespace lanewise::ir
