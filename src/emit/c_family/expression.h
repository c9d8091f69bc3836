// Pieces of C that know how tightly they bind, and which integers they may be.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/interval.h"

namespace lanewise::emit::c_family {

/// From the tightest. Operators that readers mix up share a level, and get parentheses.
enum class Binding : std::uint8_t { Atom, Unary, Product, Sum, Bits, Comparison, Logic, Choice };

struct Expression {
  std::string text;
  /// In C. An Int64 that is known to fit may be held as an Int32.
  ir::Scalar type = ir::Scalar::Bool;
  Binding binding = Binding::Atom;
  analysis::Interval range;

  /// The text, in parentheses if it binds less tightly than `loosest`.
  std::string within(Binding loosest) const;
};

using Expressions = std::vector<Expression>;

Expression prefix(std::string_view sign, const Expression& operand, ir::Scalar type);
/// Any of C's binary operators.
Expression infix(const Expression& left, std::string_view sign, const Expression& right,
                 ir::Scalar type);
Expression choice(const Expression& condition, const Expression& if_true,
                  const Expression& if_false);
Expression call(const std::string& function, const Expressions& arguments, ir::Scalar type);

/// Whether the text holds that identifier.
bool mentions(std::string_view text, std::string_view name);

}  // namespace lanewise::emit::c_family
