// The form between a graph and the loop IR: a list of definitions, each of which fills part of one
// memory, an element at a time.
#pragma once

#include <span>

#include "fusion/plan.h"
#include "fusion/term.h"

namespace lanewise::array {

/// The graph's buffers, under the same numbers, and then what lowering adds.
struct Memory {
  enum class Role : std::uint8_t {
    Argument,
    Result,
    Variable,      ///< Its elements may be written many times.
    Intermediate,  ///< Each element is written once, before it is read.
  };
  Role role = Role::Intermediate;
  int position = 0;  ///< Among the arguments, or among the results.
  std::string name;
  ir::Scalar dtype = ir::Scalar::Float32;
  /// An index into it has a coordinate for each axis, or just one, which counts in row-major order.
  Shape shape;
  bool contiguous = true;

  bool is_internal() const { return role == Role::Variable || role == Role::Intermediate; }
};

/// A loop that stays one: `symbol` takes the values `first + step * i` for `i` below `count`.
struct Repeat {
  Size symbol;
  Size first;
  std::int64_t step = 1;
  Size count;
  bool independent = false;
};

/// For all `variables`, in any order: `memory[target] = value`.
struct Definition {
  enum class Form : std::uint8_t {
    Map,
    Fold,     ///< `value` may use `operands[0]`, combined by `combiner` over all of `reduced`.
    Product,  ///< It may use the sum over `reduced[0]` of `operands[0] * operands[1]`.
  };
  Index variables;
  int memory = kNone;
  Index target;
  const Term* value = nullptr;

  Form form = Form::Map;
  ir::Opcode combiner = ir::Opcode::Add;
  Index reduced;
  std::vector<const Term*> operands;

  std::vector<int> repeats;  ///< Those around it, outermost first.
  ir::Location location;

  /// The operands, and then the value.
  std::vector<const Term*> roots() const;
  /// The variables, and then those reduced.
  Index all_variables() const;
  /// Drops the reduction or product, which the value must no longer use.
  void make_map();
};

struct Access {
  int memory = kNone;
  Index index;
  bool writes = false;
};

/// The loads, and then the store.
std::vector<Access> accesses(const Definition& definition);
/// Every size that says which element is meant, or how many there are to reduce.
Index indices(const Definition& definition);

inline const Size& extent_of(const Size& variable) {
  return variable.atom()->left;
}
Size space_of(const Index& variables);
/// Less the constants, which stand for variables of extent 1.
Index only_variables(Index index);
/// Calls `visit` with each set of values of `variables`, whose extents multiply to a constant.
void for_each_point(const Index& variables, const std::function<void(const Replacer&)>& visit);

/// Where CPUs and GPUs want different things of the steps that they share. The defaults suit a CPU.
struct Policy {
  bool widens_sums = true;
  bool unrolls_tiny_loops = true;
  /// A row that may be longer has no fast memory to wait in, so it is computed again more readily.
  std::optional<std::int64_t> longest_kept_row;
};

class Program {
 public:
  Program(const Graph& graph, std::span<const Overlap> overlaps);

  Policy policy;
  Terms terms;
  std::vector<Memory> memories;
  std::vector<Repeat> repeats;
  std::vector<Definition> definitions;
  std::vector<Overlap> overlaps;  ///< Between memories.

  Size new_variable(const Size& extent) { return Size::variable(variable_count_++, extent); }
  Size new_symbol(bool may_be_negative = false);
  int add_memory(Memory::Role role, ir::Scalar dtype, const Size& length);
  /// A definition of new memory with one element for each value of `variables`, but no value yet.
  Definition define_new(Memory::Role role, ir::Scalar dtype, const Index& variables);
  /// What `definition` has just stored.
  const Term* stored_by(const Definition& definition);

  /// In every part of the definition. A variable that is replaced leaves its list.
  void substitute(Definition& definition, const Replacer& replace);
  void rewrite_accesses(Definition& definition, const std::function<void(Access&)>& edit);
  /// Puts `parts` in the place of one of the variables, which is `value` in terms of them.
  /// `variable` must not refer into the definition, whose lists change.
  void replace_variable(Definition& definition, const Size& variable, const Size& value,
                        const Index& parts);

  /// A guess at a size, for choices that affect only speed. It is at least 1.
  double estimate(const Size& size) const;
  /// Rough scalar instructions for the whole definition, and its repeats.
  double work(const Definition& definition) const;
  bool mentions_repeat(const Size& size) const;
  /// A bound on `size` over all iterations of all repeats. Throws a Compile error if none is found.
  Size allocation(Size size) const;

 private:
  int variable_count_ = 0;
  SymbolValues guesses_;
};

}  // namespace lanewise::array
