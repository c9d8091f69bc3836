// IR values with operators, so that a formula reads as one.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <span>
#include <variant>
#include <vector>

#include "ir/builder.h"
#include "support/target.h"

namespace lanewise::passes::math {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// A scalar or vector of floats, integers or bools. Operating on it appends ops to its builder.
class Expr {
 public:
  Expr(ir::Builder& build, const Target& target, ir::Value* value)
      : build_(&build), target_(&target), value_(value) {}

  ir::Builder& build() const { return *build_; }
  const Target& target() const { return *target_; }
  ir::Value* value() const { return value_; }
  ir::Type type() const { return value_->type; }
  bool is_float32() const { return type().scalar == ir::Scalar::Float32; }
  /// The number that suits this float's precision.
  template <typename Number>
  Number pick(Number for_float32, Number for_float64) const {
    return is_float32() ? for_float32 : for_float64;
  }

  /// Another value of the same builder.
  Expr wrap(ir::Value* other) const { return {*build_, *target_, other}; }
  /// A float of the same type.
  Expr constant(double number) const { return wrap(build_->floating(type(), number)); }
  Expr cast(ir::Scalar to) const { return wrap(build_->cast(value_, to)); }
  Expr bitcast(ir::Scalar to) const { return wrap(build_->bitcast(value_, to)); }
  /// As an unsigned integer of the same size.
  Expr bits() const;
  /// As a float of the same size.
  Expr as_float() const;

 private:
  ir::Builder* build_;
  const Target* target_;
  ir::Value* value_;
};

using Exprs = std::vector<Expr>;

/// An expression, or a literal that takes the type of the expressions beside it.
using ExprOrNumber = std::variant<Expr, double, int, std::uint64_t>;

/// An element-wise op. At least one operand is an expression.
Expr apply(ir::Opcode opcode, std::initializer_list<ExprOrNumber> operands);

Expr operator+(const ExprOrNumber& left, const ExprOrNumber& right);
Expr operator-(const ExprOrNumber& left, const ExprOrNumber& right);
Expr operator*(const ExprOrNumber& left, const ExprOrNumber& right);
Expr operator/(const ExprOrNumber& left, const ExprOrNumber& right);
Expr operator&(const ExprOrNumber& left, const ExprOrNumber& right);
Expr operator|(const ExprOrNumber& left, const ExprOrNumber& right);
Expr operator^(const ExprOrNumber& left, const ExprOrNumber& right);
Expr operator<<(Expr bits, int distance);
Expr operator>>(Expr bits, int distance);
Expr operator<(const ExprOrNumber& left, const ExprOrNumber& right);
Expr operator<=(const ExprOrNumber& left, const ExprOrNumber& right);
Expr operator>(const ExprOrNumber& left, const ExprOrNumber& right);
Expr operator>=(const ExprOrNumber& left, const ExprOrNumber& right);
Expr operator-(Expr x);
Expr operator~(Expr x);
Expr equal(const ExprOrNumber& left, const ExprOrNumber& right);
Expr not_equal(const ExprOrNumber& left, const ExprOrNumber& right);

Expr abs(Expr x);
Expr sqrt(Expr x);
Expr round(Expr x);
Expr floor(Expr x);
Expr trunc(Expr x);
Expr copysign(const ExprOrNumber& magnitude, Expr sign);
/// These three keep a NaN.
Expr at_most(Expr x, double limit);
Expr at_least(Expr x, double limit);
Expr clamp(Expr x, double low, double high);
/// Rounds once only if the target has FMA.
Expr mul_add(const ExprOrNumber& a, const ExprOrNumber& b, const ExprOrNumber& c);
Expr select(Expr condition, const ExprOrNumber& if_true, const ExprOrNumber& if_false);

/// `usual`, unless `is_rare` holds in some lane: then what `mend` builds. That must equal `usual`
/// in the other lanes, or a lane's result would depend on its neighbours.
Exprs mend_if_any(Expr is_rare, const Exprs& usual, const std::function<Exprs()>& mend);

/// Applies `step` until `is_pending` holds in no lane. It must leave finished lanes' results alone.
Exprs repeat_while_any(const Exprs& initial, const std::function<Expr(const Exprs&)>& is_pending,
                       const std::function<Exprs(const Exprs&)>& step);

/// Applies `step` once for each entry of a table, which it gets in every lane of a Float64.
Exprs fold_table(std::span<const double> table, const Exprs& initial,
                 const std::function<Exprs(Expr entry, const Exprs&)>& step);

}  // namespace lanewise::passes::math
