// The loop IR: structured SSA, in which `if`, `for` and `while` own regions that yield values.
//
// A function's body is what one thread does. The function owns every value, op and region, so plain
// pointers to them stay good for its whole life, moves included. A pass builds a new body from the
// old one, and only dead ops are ever dropped in place, so there are no use lists to maintain.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/opcode.h"
#include "ir/type.h"
#include "support/error.h"

namespace lanewise::ir {

struct Op;
struct Region;

/// A `SourceSpan` whose file is an index into `Function::files`.
struct Location {
  std::int32_t file = 0;
  std::int32_t line = 0;
  std::int32_t column = 0;
  std::int32_t end_column = 0;

  friend bool operator==(const Location&, const Location&) = default;
};

/// A constant, a parameter, a region's argument or an op's result.
struct Value {
  Type type;
  std::uint32_t id = 0;  ///< Below `Function::value_count()`.
  bool is_constant = false;
  std::uint64_t bits = 0;    ///< Of a constant, in every lane. See ir/constant.h.
  Op* producer = nullptr;    ///< Only for a result.
  Region* region = nullptr;  ///< Where a result or argument is defined.
};

using Values = std::vector<Value*>;
using Types = std::vector<Type>;
using Numbers = std::vector<std::int64_t>;

/// What a `for` loop's maker knows about it. Running it in order is right for all but `SimdGroups`.
enum class LoopKind : std::uint8_t {
  Sequential,   ///< Every loop that a user writes.
  Independent,  ///< No iteration touches memory that another writes, or the order is immaterial.
  Programs,     ///< Independent, and over programs.
  Threads,      ///< Over a program's threads. Iterations fewer than that apart are independent.
  SimdGroups,   ///< Over threads, which must run in lock step 32 at a time.
};

inline constexpr std::string_view kOwned = "owned";
inline constexpr std::string_view kLikely = "likely";

struct Op {
  Opcode opcode = Opcode::Exit;
  Location location;
  Values operands;
  Values results;
  std::vector<Region*> regions;
  Numbers numbers;
  std::string text;

  bool is(Opcode other) const { return opcode == other; }
  bool has(Traits traits) const { return ir::has(opcode, traits); }
  Form form() const { return info(opcode).form; }
  Value* result() const { return results.front(); }

  // The parts of an access.
  Value* buffer() const { return operands[0]; }
  Value* mask() const { return operands[1]; }
  Value* value() const { return operands[2]; }
  std::span<Value* const> indices() const {
    return std::span(operands).subspan(is(Opcode::AtomicCas) || is(Opcode::Update) ? 4 : 3);
  }
  Value* index() const { return operands.back(); }
  /// Whether it is an atomic, and not one that an augmented assignment became.
  bool orders_memory() const { return has(kAtomic) && text.empty(); }
  /// Whether it is a reduction into an element that no other CPU thread touches.
  bool is_owned() const {
    return has(kReduces) && (buffer()->producer != nullptr || text == kOwned);
  }

  bool is_check() const { return is(Opcode::Check) || is(Opcode::CheckIndex); }
  bool is_likely() const { return is(Opcode::If) && text == kLikely; }

  // The parts of a loop.
  bool is_loop() const { return is(Opcode::For) || is(Opcode::While); }
  Value* start() const { return operands[0]; }
  Value* stop() const { return operands[1]; }
  Value* step() const { return operands[2]; }
  LoopKind loop_kind() const { return static_cast<LoopKind>(numbers[0]); }
  bool is_over_threads() const {
    return is(Opcode::For) &&
           (loop_kind() == LoopKind::Threads || loop_kind() == LoopKind::SimdGroups);
  }
  Region& body() const { return *regions.back(); }
  std::span<Value* const> initial() const { return std::span(operands).last(results.size()); }
  /// The operands, less a loop's initial values.
  std::span<Value* const> controls() const {
    return std::span(operands).first(operands.size() - (is_loop() ? results.size() : 0));
  }
  /// What a result may come from: the two sides of an `if`, or a loop's initial and next values.
  std::array<Value*, 2> incoming(std::size_t at) const;
};

struct Region {
  Values arguments;
  std::vector<Op*> ops;
  Values yields;
  Op* owner = nullptr;       ///< Null for the function's body.
  Region* parent = nullptr;  ///< The region that holds the owner.

  /// The arguments of a loop's region, less a `for` loop's index.
  std::span<Value* const> carried() const {
    return std::span(arguments).subspan(owner->is(Opcode::For) ? 1 : 0);
  }
  /// Whether it yields the condition of a `while`, and not the values of its owner's results.
  bool is_test() const { return owner->is(Opcode::While) && this != &owner->body(); }
};

/// A tensor (of buffer type) or a run-time scalar (bool, i64, f32 or f64).
struct Parameter {
  std::string name;
  Value* value = nullptr;
  /// A tensor's number of axes, or -1 if the function never asks for an axis.
  int rank = -1;
  /// Whether a tensor's elements lie anywhere but in row-major order. Set by `apply_layouts`.
  bool strided = false;
  /// Whether a tensor is known to have fewer than `kLeastUncachedBytes`.
  bool fits_cache = false;
  /// Tensors in different groups share no memory that either writes. Set by `apply_layouts`; until
  /// then any two may overlap.
  int overlap_group = 0;
  /// Whether tensors of the group may overlap in any way but by being the very same elements.
  bool overlap_shifted = true;
};

enum class MathMode : std::uint8_t { Fast, Strict };
enum class BoundsMode : std::uint8_t { Check, Zero, Off };

class Function {
 public:
  explicit Function(std::string name);
  Function(Function&&) noexcept;
  Function& operator=(Function&&) noexcept;
  ~Function();

  std::string name;
  MathMode math = MathMode::Fast;
  /// Of a fused function. Its grid has one axis. Its maker has chosen which products fuse, but for
  /// the terms of reductions, and has seen to it that no sum is written twice.
  bool is_stage = false;
  BoundsMode bounds = BoundsMode::Check;
  std::vector<std::string> files;
  std::vector<Parameter> parameters;
  Region* body = nullptr;

  Value* add_parameter(std::string parameter_name, Type type);
  /// Null unless `value` is a parameter.
  const Parameter* parameter_of(const Value* value) const;
  /// The user's name for a tensor or an array.
  const std::string& name_of(const Value* buffer) const;
  SourceSpan span(Location location) const;

  /// Equal constants are one value, and belong to no region.
  Value* constant(Type type, std::uint64_t bits);
  Value* new_value(Type type, Region* region);
  Op* new_op(Opcode opcode, Location location);
  /// A region with fresh arguments. It is added to `owner`'s regions, if there is an owner.
  Region* new_region(Op* owner, Region* parent, const Types& arguments = {});
  std::size_t value_count() const;

 private:
  struct Storage;
  std::unique_ptr<Storage> storage_;
};

/// The path in an entry of `Function::files`, without the label that may follow it.
std::string path_in(std::string_view entry);

Types types_of(std::span<Value* const> values);

/// The op that made `value` if it has this opcode, or else null.
inline const Op* made_by(const Value* value, Opcode opcode) {
  return value->producer != nullptr && value->producer->is(opcode) ? value->producer : nullptr;
}

/// The size of `values` if it is not among them.
std::size_t position_in(std::span<Value* const> values, const Value* value);

/// The `for` loop whose index `value` is, or else null.
const Op* loop_of_index(const Value* value);

/// The two values from which a `select` or an `if` chose this one.
std::array<Value*, 2> sides_of(const Value* value);

inline bool is_array(const Op& op) {
  return op.form() == Form::Array;
}

/// Whether any of the op's own operands or results is a matrix.
bool touches_matrices(const Op& op);

/// Whether `inner`, which may be null, is `outer` or lies within it.
bool encloses(const Region& outer, const Region* inner);

/// Whether every thread that runs the region returns from the kernel there.
bool always_exits(const Region& region);

/// Whether `value` is defined in `region` or in a region within it.
bool is_defined_in(const Value* value, const Region& region);

/// Calls `visit` on every op in the region, each before the ops that it holds.
template <typename Visit>
void walk(const Region& region, const Visit& visit) {
  for (const Op* op : region.ops) {
    visit(*op);
    for (const Region* inner : op->regions) walk(*inner, visit);
  }
}

/// Whether `test` holds for `op` or for any op within it.
template <typename Test>
bool contains(const Op& op, const Test& test) {
  if (test(op)) return true;
  for (const Region* region : op.regions) {
    for (const Op* inner : region->ops) {
      if (contains(*inner, test)) return true;
    }
  }
  return false;
}

template <typename Test>
bool contains(const Region& region, const Test& test) {
  return std::ranges::any_of(region.ops, [&](const Op* op) { return contains(*op, test); });
}

/// A test for `contains`: whether an op has any of `traits`, or that opcode.
inline auto having(Traits traits) {
  return [traits](const Op& op) { return op.has(traits); };
}
inline auto having(Opcode opcode) {
  return [opcode](const Op& op) { return op.is(opcode); };
}

}  // namespace lanewise::ir
