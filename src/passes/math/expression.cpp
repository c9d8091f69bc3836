#include "passes/math/expression.h"

#include <bit>

#include "support/lists.h"

namespace lanewise::passes::math {
namespace {

using enum ir::Opcode;

Expr first_expression(std::initializer_list<ExprOrNumber> operands) {
  for (const ExprOrNumber& operand : operands) {
    if (const Expr* expression = std::get_if<Expr>(&operand)) return *expression;
  }
  throw InternalError("a formula has only literals to take a type from");
}

ir::Value* value_like(Expr model, const ExprOrNumber& operand) {
  if (const Expr* expression = std::get_if<Expr>(&operand)) return expression->value();
  if (const double* number = std::get_if<double>(&operand)) return model.constant(*number).value();
  if (const int* number = std::get_if<int>(&operand)) {
    return model.build().integer(model.type(), *number);
  }
  const auto bits = static_cast<std::int64_t>(std::get<std::uint64_t>(operand));
  return model.build().integer(model.type(), bits);
}

ir::Values values_of(const Exprs& expressions) {
  return mapped(expressions, &Expr::value);
}

Exprs wrap_all(Expr model, const ir::Values& values) {
  Exprs expressions;
  for (ir::Value* value : values) expressions.push_back(model.wrap(value));
  return expressions;
}

}  // namespace

Expr Expr::bits() const {
  return bitcast(ir::integer_of_size(ir::byte_size(type().scalar), false));
}

Expr Expr::as_float() const {
  return bitcast(ir::byte_size(type().scalar) == 4 ? ir::Scalar::Float32 : ir::Scalar::Float64);
}

Expr apply(ir::Opcode opcode, std::initializer_list<ExprOrNumber> operands) {
  const Expr model = first_expression(operands);
  ir::Values values;
  for (const ExprOrNumber& operand : operands) values.push_back(value_like(model, operand));
  return model.wrap(model.build().apply(opcode, std::move(values)));
}

Expr operator+(const ExprOrNumber& left, const ExprOrNumber& right) {
  return apply(Add, {left, right});
}
Expr operator-(const ExprOrNumber& left, const ExprOrNumber& right) {
  return apply(Sub, {left, right});
}
Expr operator*(const ExprOrNumber& left, const ExprOrNumber& right) {
  return apply(Mul, {left, right});
}
Expr operator/(const ExprOrNumber& left, const ExprOrNumber& right) {
  return apply(Div, {left, right});
}
Expr operator&(const ExprOrNumber& left, const ExprOrNumber& right) {
  return apply(And, {left, right});
}
Expr operator|(const ExprOrNumber& left, const ExprOrNumber& right) {
  return apply(Or, {left, right});
}
Expr operator^(const ExprOrNumber& left, const ExprOrNumber& right) {
  return apply(Xor, {left, right});
}
Expr operator<<(Expr bits, int distance) {
  return apply(Shl, {bits, distance});
}
Expr operator>>(Expr bits, int distance) {
  return apply(Shr, {bits, distance});
}
Expr operator<(const ExprOrNumber& left, const ExprOrNumber& right) {
  return apply(Lt, {left, right});
}
Expr operator<=(const ExprOrNumber& left, const ExprOrNumber& right) {
  return apply(Le, {left, right});
}
Expr operator>(const ExprOrNumber& left, const ExprOrNumber& right) {
  return apply(Lt, {right, left});
}
Expr operator>=(const ExprOrNumber& left, const ExprOrNumber& right) {
  return apply(Le, {right, left});
}
Expr operator-(Expr x) {
  return apply(Neg, {x});
}
Expr operator~(Expr x) {
  return apply(Not, {x});
}
Expr equal(const ExprOrNumber& left, const ExprOrNumber& right) {
  return apply(Eq, {left, right});
}
Expr not_equal(const ExprOrNumber& left, const ExprOrNumber& right) {
  return apply(Ne, {left, right});
}

Expr abs(Expr x) {
  return apply(Abs, {x});
}
Expr sqrt(Expr x) {
  return apply(Sqrt, {x});
}
Expr round(Expr x) {
  return apply(Round, {x});
}
Expr floor(Expr x) {
  return apply(Floor, {x});
}
Expr trunc(Expr x) {
  return apply(Trunc, {x});
}
Expr copysign(const ExprOrNumber& magnitude, Expr sign) {
  return apply(CopySign, {magnitude, sign});
}
Expr at_most(Expr x, double limit) {
  return apply(Min, {x, limit});
}
Expr at_least(Expr x, double limit) {
  return apply(Max, {x, limit});
}
Expr clamp(Expr x, double low, double high) {
  return at_most(at_least(x, low), high);
}
Expr mul_add(const ExprOrNumber& a, const ExprOrNumber& b, const ExprOrNumber& c) {
  return apply(MulAdd, {a, b, c});
}

Expr select(Expr condition, const ExprOrNumber& if_true, const ExprOrNumber& if_false) {
  const Expr model = first_expression({if_true, if_false});
  return model.wrap(model.build().select(condition.value(), value_like(model, if_true),
                                         value_like(model, if_false)));
}

Exprs mend_if_any(Expr is_rare, const Exprs& usual, const std::function<Exprs()>& mend) {
  ir::Builder& build = is_rare.build();
  const ir::Values results = build.branch(
      build.any(is_rare.value()), [&] { return values_of(mend()); },
      [&] { return values_of(usual); });
  return wrap_all(is_rare, results);
}

Exprs repeat_while_any(const Exprs& initial, const std::function<Expr(const Exprs&)>& is_pending,
                       const std::function<Exprs(const Exprs&)>& step) {
  const Expr model = initial.front();
  ir::Builder& build = model.build();
  const auto test = [&](const ir::Values& carried) {
    return build.any(is_pending(wrap_all(model, carried)).value());
  };
  const auto body = [&](const ir::Values& carried) {
    return values_of(step(wrap_all(model, carried)));
  };
  return wrap_all(model, build.while_loop(values_of(initial), test, body));
}

Exprs fold_table(std::span<const double> table, const Exprs& initial,
                 const std::function<Exprs(Expr entry, const Exprs&)>& step) {
  const Expr model = initial.front();
  ir::Builder& build = model.build();
  ir::Numbers bits;
  for (const double entry : table) bits.push_back(std::bit_cast<std::int64_t>(entry));
  ir::Value* buffer = build.make(Table, ir::Type::buffer(ir::Scalar::Float64), {}, bits);
  const auto body = [&](ir::Value* index, const ir::Values& carried) {
    const Expr entry = model.wrap(build.splat(build.load(buffer, index), model.type().lanes));
    return values_of(step(entry, wrap_all(model, carried)));
  };
  return wrap_all(model, build.for_loop(build.integer(0), build.integer(std::ssize(table)),
                                        build.integer(1), values_of(initial), body));
}

}  // namespace lanewise::passes::math
