#pragma once

#include <array>
#include <unordered_map>

#include "analysis/affine.h"
#include "analysis/interval.h"
#include "ir/builder.h"

namespace lanewise::passes::cpu {

/// Builds a thread's integer arithmetic with each sum in one order, and folds the comparisons and
/// divisions that the ranges of its position and of its loops' indices decide.
class ThreadArithmetic {
 public:
  ThreadArithmetic(ir::Builder& build, std::array<int, 3> threads)
      : build(build), threads(threads) {}

  ir::Builder& build;
  const std::array<int, 3> threads;

  analysis::Affine form(ir::Value* value) { return forms_.of(value); }
  /// An unknown of a form that `form` gave.
  ir::Value* unknown(int number) const { return forms_.value(number); }
  analysis::Interval range(ir::Value* value);
  analysis::Interval range(const analysis::Affine& form);

  ir::Value* sum(const analysis::Affine& form);
  /// The pure op `like`, on other operands.
  ir::Value* make(const ir::Op& like, ir::Values operands);
  /// A `q` that is right wherever `dividend - q * divisor` can be from 0 to `greatest_rest`, if the
  /// ranges leave only one.
  std::optional<analysis::Affine> sole_quotient(const analysis::Affine& dividend,
                                                std::int64_t divisor, std::int64_t greatest_rest);
  analysis::Affine floor_div(const analysis::Affine& dividend, std::int64_t divisor);

 private:
  analysis::Interval range_of_unknown(ir::Value* value);
  ir::Value* decide(ir::Opcode comparison, ir::Value* left, ir::Value* right);

  analysis::AffineValues forms_;
  std::unordered_map<const ir::Value*, analysis::Interval> ranges_;
  int depth_ = 0;
};

/// The positive constant by which an op divides, or of which it takes the remainder. Otherwise 0.
std::int64_t constant_divisor(const ir::Op& op);
inline bool takes_remainder(const ir::Op& op) {
  return op.is(ir::Opcode::Mod) || op.is(ir::Opcode::And);
}

}  // namespace lanewise::passes::cpu
