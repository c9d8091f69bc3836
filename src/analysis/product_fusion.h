// Which products may fuse with their sums, such that equal expressions still round alike.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "ir/opcode.h"

namespace lanewise::analysis {

/// The flow of floats through a kernel or an array graph, told in program order.
///
/// Values that may be equal form a class: those made by one op from the same classes, whatever the
/// indices, and those that memory, a choice or a loop passes on. A product fuses only if nothing
/// sees any product of its class rounded. A difference may be meant to cancel against a value from
/// elsewhere, so it fuses only with a constant, an accumulator or an unrelated product. A
/// product with a power of two is exact, and always fuses.
class ProductFusion {
 public:
  using Id = int;
  /// Stands for every integer and bool.
  static constexpr Id kWhole = 0;

  ProductFusion() { input(); }

  /// An argument, or the contents of a tensor.
  Id input();
  Id constant(double value);
  /// A value that equals one of those which `flow` into it.
  Id junction();
  void flow(Id source, Id into);
  Id apply(ir::Opcode opcode, std::vector<Id> operands);
  /// An add or a sub whose operand `accumulator` is a reduction's running total.
  Id accumulate(ir::Opcode opcode, std::vector<Id> operands, int accumulator);
  /// Records any other use.
  void observe(Id value);

  /// Call it once, when all has been told.
  void decide();
  /// The operand of an add or a sub that fuses with it.
  std::optional<int> fused_operand(Id sum) const;

 private:
  enum class Kind : std::uint8_t { Input, Constant, Junction, Operation };
  struct Node {
    Kind kind = Kind::Input;
    ir::Opcode opcode = ir::Opcode::Add;
    std::vector<Id> operands;
    bool is_negated = false;  ///< As far as its text shows.
    bool is_exact = false;    ///< A power of two, or a product with one, which nothing rounds.
    bool is_observed = false;
    std::optional<int> accumulator;
  };

  Id add(Node node);
  bool is(Id value, ir::Opcode opcode) const;
  Id class_of(Id value) const;
  bool unite(Id first, Id second);
  void unite_recurrences();
  bool unite_equal_operations();
  bool may_fuse(const Node& sum, int side) const;

  std::vector<Node> nodes_;
  mutable std::vector<Id> parents_;
  std::map<double, Id> constants_;
  std::map<float, Id> sizes_;
  std::vector<bool> is_seen_rounded_;  ///< For each class.
};

}  // namespace lanewise::analysis
