#include "emit/c_family/expression.h"

#include <algorithm>
#include <cctype>

#include "support/text.h"

namespace lanewise::emit::c_family {
namespace {

using ir::Scalar;

Binding binding_of(std::string_view sign) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> signs) {
    return std::ranges::find(signs, sign) != signs.end();
  };
  if (is_one_of({"*", "/", "%"})) return Binding::Product;
  if (is_one_of({"+", "-"})) return Binding::Sum;
  if (is_one_of({"&", "|", "^", "<<", ">>"})) return Binding::Bits;
  return is_one_of({"&&", "||"}) ? Binding::Logic : Binding::Comparison;
}

}  // namespace

std::string Expression::within(Binding loosest) const {
  return binding > loosest ? concat('(', text, ')') : text;
}

Expression prefix(std::string_view sign, const Expression& operand, Scalar type) {
  // Two minus signs in a row would be a decrement.
  const Binding loosest =
      sign == "-" && operand.text.starts_with('-') ? Binding::Atom : Binding::Unary;
  return {concat(sign, operand.within(loosest)), type, Binding::Unary};
}

Expression infix(const Expression& left, std::string_view sign, const Expression& right,
                 Scalar type) {
  const Binding binding = binding_of(sign);
  Binding left_limit = binding;
  Binding right_limit = binding == Binding::Sum ? Binding::Product : Binding::Unary;
  if (binding == Binding::Bits) left_limit = Binding::Unary;
  if (binding == Binding::Comparison) left_limit = right_limit = Binding::Sum;
  if (binding == Binding::Logic) left_limit = right_limit = Binding::Comparison;
  return {concat(left.within(left_limit), ' ', sign, ' ', right.within(right_limit)), type,
          binding};
}

Expression choice(const Expression& condition, const Expression& if_true,
                  const Expression& if_false) {
  return {concat(condition.within(Binding::Logic), " ? ", if_true.within(Binding::Logic), " : ",
                 if_false.within(Binding::Logic)),
          if_false.type == Scalar::Int64 ? if_false.type : if_true.type, Binding::Choice};
}

Expression call(const std::string& function, const Expressions& arguments, Scalar type) {
  return {concat(function, '(', joined(arguments, ", ", &Expression::text), ')'), type};
}

bool mentions(std::string_view text, std::string_view name) {
  const auto is_part = [&](std::size_t at) {
    return at < text.size() &&
           (std::isalnum(static_cast<unsigned char>(text[at])) || text[at] == '_');
  };
  for (std::size_t at = text.find(name); at != text.npos; at = text.find(name, at + 1)) {
    if ((at == 0 || !is_part(at - 1)) && !is_part(at + name.size())) return true;
  }
  return false;
}

}  // namespace lanewise::emit::c_family
