// A kernel's integers as polynomials, in a launch's sizes and in what varies within the launch.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "analysis/polynomial.h"
#include "analysis/uniformity.h"
#include "ir/signature.h"
#include "ir/written_buffers.h"

namespace lanewise::analysis {

struct Symbol {
  enum class Kind : std::uint8_t {
    Word,      ///< The launch's word at `position`
    Function,  ///< `opcode` of `arguments`. For `load`, they are the indices into a constant
               ///< tensor.
    Free,      ///< Anything else, such as a position, a count of iterations or a loaded value
  };
  /// Of a free symbol. All but `Other` take every value that their bounds and conditions allow.
  enum class Role : std::uint8_t { Other, Thread, Iteration, Lane };

  Kind kind = Kind::Free;
  Role role = Role::Other;
  const ir::Op* loop = nullptr;  ///< Whose iterations it counts.
  ir::Opcode opcode = ir::Opcode::Add;
  ir::Scalar scalar = ir::Scalar::Int64;
  int position = 0;
  std::vector<Polynomial> arguments;
  std::vector<Polynomial> at_least;
  std::vector<Polynomial> at_most;

  bool is_data = false;       ///< It may have all 64 bits, as a hash or a sentinel has.
  bool has_argument = false;  ///< An `int` argument has a part in it.
  bool follows_from_launch = false;
  bool differs_by_lane = false;
  /// Of a free symbol: whether the threads of a program that run in lock step may disagree on it,
  /// and how many loops around it may change it.
  bool differs_by_thread = true;
  int depth = 0;
};

struct Condition {
  Polynomial not_negative;
  Polynomial proviso;  ///< The condition holds if this is not negative.
  Polynomial room;     ///< Nor may this be, which follows from the launch.

  friend auto operator<=>(const Condition&, const Condition&) = default;
};
using Conditions = std::vector<Condition>;

/// A polynomial equals its value modulo 2**64. Positions and sizes are too small to wrap, but data
/// is not, and neither are `int` arguments: a proof either has each launch test their `room`, or
/// counts them as data.
class IndexPolynomials {
 public:
  enum class Arguments : std::uint8_t { Tested, Data };

  /// The function comes from a front end.
  IndexPolynomials(const ir::Function& function, std::array<int, 3> threads, Arguments arguments);

  /// A symbol's arguments and bounds hold only symbols that come before it.
  const Symbol& symbol(int number) const { return symbols_[number]; }
  int symbol_count() const { return static_cast<int>(symbols_.size()); }
  const std::array<Polynomial, 3>& program() const { return program_; }
  const std::array<Polynomial, 3>& thread() const { return thread_; }
  const Polynomial& thread_index() const { return thread_index_; }
  const Uniformity& uniformity() const { return uniformity_; }
  /// How many iterations of a loop came before this one.
  Polynomial iteration(const ir::Op& loop);
  /// The position of an element in a block of that length.
  Polynomial lane(int lanes);

  /// Of an integer, or of one element of a block of them.
  Polynomial of(const ir::Value* value, int depth = 0);
  /// The same for a use to which it matters whether data has wrapped, such as a comparison.
  Polynomial compared(const ir::Value* value, int depth = 0);
  /// The index in the body of a `for`, for such a use.
  Polynomial compared_index(const ir::Op& loop);
  /// It is negative in a launch whose arguments may wrap one of them. A plain offset, which does
  /// not bring two indices together, counts only if they are compared.
  Polynomial room(const std::vector<Polynomial>& polynomials, bool are_compared);
  /// An op on two integers. Equal ops share a symbol.
  Polynomial apply(ir::Opcode opcode, const Polynomial& left, const Polynomial& right);
  /// Adds what follows from a bool's having this value.
  void assume(const ir::Value* condition, bool holds, Conditions& known);
  /// Adds what holds in the body of a loop.
  void enter(const ir::Op& loop, Conditions& known);

 private:
  using Key = std::tuple<ir::Opcode, ir::Scalar, int, std::vector<Polynomial>>;

  Polynomial add(Symbol symbol);
  Polynomial word(int position, std::optional<std::int64_t> least);
  Polynomial function_of(Symbol symbol);
  Polynomial counter(const Polynomial& count, Symbol::Role role);
  Polynomial unknown(const ir::Value* value, std::vector<Polynomial> at_least = {});
  std::optional<Polynomial> derive(const ir::Op& op, int depth);
  std::optional<Polynomial> derive_carried(const ir::Value* value, int depth);
  void require(const Condition& condition, Conditions& known, int depth = 0) const;

  const ir::Function& function_;
  std::array<int, 3> threads_;
  Arguments arguments_;
  ir::ArgumentWords words_;
  ir::WrittenBuffers written_;
  Uniformity uniformity_;
  std::deque<Symbol> symbols_;
  std::unordered_map<const ir::Value*, Polynomial> values_;
  std::unordered_map<const ir::Value*, Polynomial> wrapped_;
  std::unordered_map<const ir::Op*, Polynomial> iterations_;
  std::map<Key, Polynomial> functions_;
  std::map<int, Polynomial> lanes_;
  std::map<int, Polynomial> rooms_;  ///< Of the operands of function symbols.
  std::map<int, Polynomial> word_symbols_;
  std::array<Polynomial, 3> program_;
  std::array<Polynomial, 3> thread_;
  Polynomial thread_index_;
};

/// How many loops hold the region, itself included.
int loop_depth(const ir::Region* region);

}  // namespace lanewise::analysis
