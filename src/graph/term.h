// How one element is computed: an expression over loads at symbolic indices.
#pragma once

#include <deque>
#include <set>

#include "graph/graph.h"

namespace lanewise::graph {

enum class TermKind : std::uint8_t {
  Constant,     ///< `bits`.
  Scalar,       ///< The run-time scalar that is argument `source`.
  Position,     ///< `index[0]`, as an Int64.
  Load,         ///< The element `index` of memory `source`.
  Apply,        ///< `opcode` on the operands.
  Choose,       ///< The first operand if `index[0]` is negative, or else the second. Only one runs.
  Gather,       ///< The second operand, with the variable `index[0]` set to the first, which must
                ///< lie within the extent `index[1]`.
  Accumulated,  ///< What the reduction or product of the enclosing definition came to.
};

struct Term {
  TermKind kind = TermKind::Constant;
  ir::Scalar type = ir::Scalar::Float32;
  ir::Opcode opcode = ir::Opcode::Add;
  std::uint64_t bits = 0;
  int source = kNone;
  Index index;
  std::vector<const Term*> operands;
  ir::Location location;  ///< Of the first operation that needed it.
};

/// Owns terms, so that equal ones are the same object.
class Terms {
 public:
  const Term* make(Term term);
  const Term* constant(ir::Scalar type, std::uint64_t bits);
  const Term* load(int memory, ir::Scalar type, Index index, ir::Location location);
  /// An op whose result has the type of its last operand.
  const Term* apply(ir::Opcode opcode, std::vector<const Term*> operands, ir::Location location);
  const Term* cast(const Term* term, ir::Scalar type, ir::Location location);

  /// Changes a copy of a term, whose operands have been rewritten already.
  using Edit = std::function<void(Term&)>;
  const Term* rewrite(const Term* root, const Edit& edit);
  const Term* substitute(const Term* root, const Replacer& replace);

 private:
  struct Order {
    bool operator()(const Term* a, const Term* b) const;
  };
  std::deque<Term> terms_;
  std::set<const Term*, Order> known_;
};

/// Calls `visit` once on each term within `roots`, in an order that is the same on every run. It
/// skips the operands of a term for which `visit` returns false.
void search(std::span<const Term* const> roots, const std::function<bool(const Term&)>& visit);
bool mentions(const Term* root, const Size& leaf);
/// Rough instructions for one vector of it.
int cost(std::span<const Term* const> roots);

}  // namespace lanewise::graph
