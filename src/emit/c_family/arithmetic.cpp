#include "emit/c_family/arithmetic.h"

#include <cmath>

#include "ir/constant.h"
#include "support/text.h"

namespace lanewise::emit::c_family {
namespace {

using namespace ir;
using analysis::Interval;
using enum Opcode;
using enum Scalar;

class Arithmetic {
 public:
  Arithmetic(HelperLibrary& library, MathMode math, const Op& op, const Expressions& operands,
             Interval range)
      : library_(library),
        math_(math),
        op_(op),
        operands_(operands),
        a_(operands.front()),
        b_(operands.back()),
        type_(op.result()->type.scalar),
        range_(range) {}

  Expression write() {
    if (op_.is(Select)) return choice(a_, operands_[1], b_);
    if (op_.form() == Form::Compare) return compare();
    if (op_.is(Bitcast)) return reinterpret();
    if (op_.form() == Form::Convert) return convert(a_, op_.operands[0]->type.scalar, type_);
    if (type_ == Bool) return logic();
    if (is_math_call(op_)) return math_call();
    return is_float(type_) ? on_floats() : on_integers();
  }

 private:
  Expression math_call() {
    const std::string name = math_function_name(library_.dialect(), op_);
    if (!name.empty()) return call(name, keeps_constant(op_) ? Expressions{a_} : operands_, type_);
    const std::string suffix = type_ == Float32 ? library_.expand("$mathSuffix") : "";
    return call(concat(info(op_.opcode).mnemonic, suffix), operands_, type_);
  }

  Expression helper(std::string_view word, Scalar type) {
    return call(library_.helper(word, {type}), operands_, type);
  }

  Expression compare() const {
    if (op_.is(Eq) || op_.is(Ne)) return infix(a_, op_.is(Eq) ? "==" : "!=", b_, Bool);
    const bool reads_better_turned = op_.operands[0]->is_constant || made_by(op_.operands[0], Size);
    if (reads_better_turned) return infix(b_, op_.is(Lt) ? ">" : ">=", a_, Bool);
    return infix(a_, op_.is(Lt) ? "<" : "<=", b_, Bool);
  }

  Expression logic() const {
    if (op_.is(Not)) return prefix("!", a_, Bool);
    return infix(a_, op_.is(And) ? "&&" : op_.is(Or) ? "||" : "!=", b_, Bool);
  }

  // Conversions.

  Expression reinterpret() {
    Expression source = c_cast(library_, a_, op_.operands[0]->type.scalar);
    if (is_float(source.type) && !is_narrow_float(source.type))
      source = write_bits(library_, source);
    if (!is_float(type_) || is_narrow_float(type_)) return c_cast(library_, source, type_);
    return call(library_.helper("fromBits", {type_}), {source}, type_);
  }

  Expression convert(const Expression& value, Scalar from, Scalar to) {
    if (from == to) return value;
    if (is_narrow_float(from)) {
      return convert(call(library_.helper("widen", {from}), {value}, Float32), Float32, to);
    }
    if (is_narrow_float(to))
      return call(library_.helper("narrow", {to}), {toward_narrow(value, from)}, to);
    if (to == Bool) return infix(value, "!=", literal(library_, from, 0), Bool);
    if (is_float(from) && is_integer(to)) {
      return call(library_.helper("saturate", {to, from}), {value}, to);
    }
    const bool fits = !is_float(from) && from != UInt64 && value.range.fits_int32();
    // An integer converts to a float faster from 32 bits, and computes faster in them.
    if (fits && to == Int64) return c_cast(library_, value, Int32);
    const bool narrows = fits && from == Int64 && is_float(to);
    return c_cast(library_, narrows ? c_cast(library_, value, Int32) : value, to);
  }

  /// A Float32 that rounds to the same narrow float as `value` does.
  Expression toward_narrow(const Expression& value, Scalar from) {
    // An integer that Float32 does not hold is far beyond the greatest Float16.
    const bool rounds_once =
        from == Float32 || byte_size(from) <= 2 || (is_integer(from) && type_ != BFloat16);
    if (rounds_once) return c_cast(library_, value, Float32);
    return call(library_.helper("roundToOdd", {from}), {value}, Float32);
  }

  // Floats.

  Expression builtin(std::string_view name) {
    return call(concat(name, type_ == Float32 ? library_.expand("$mathSuffix") : ""), operands_,
                type_);
  }

  Expression extremum() {
    const double bound = constant_float(op_.operands[1]).value_or(0);
    // Against such a bound there is no second zero or NaN to think of.
    if (bound != 0 && !std::isnan(bound)) return helper(op_.is(Min) ? "atMost" : "atLeast", type_);
    return helper(op_.is(Min) ? "min" : "max", type_);
  }

  /// A double has enough spare bits for its result to round correctly a second time.
  Expression exactly_rounded() {
    if (!library_.target().has_float64)
      return helper(op_.is(Div) ? "exactDivide" : "exactSqrt", type_);
    const Expression wide = c_cast(library_, a_, Float64);
    return c_cast(library_,
                  op_.is(Div) ? infix(wide, "/", b_, Float64) : call("sqrt", {wide}, Float64),
                  Float32);
  }

  Expression on_floats() {
    const bool is_inexact = type_ == Float32 && !library_.target().divides_exactly;
    if (is_inexact && (op_.is(Div) || op_.is(Sqrt))) return exactly_rounded();
    switch (op_.opcode) {
      case Add: return infix(a_, "+", b_, type_);
      case Sub: return infix(a_, "-", b_, type_);
      case Mul:
        if (math_ == MathMode::Strict && library_.target().language == GpuLanguage::Cuda) {
          return helper("product", type_);
        }
        return infix(a_, "*", b_, type_);
      case Div: return infix(a_, "/", b_, type_);
      case Neg: return prefix("-", a_, type_);
      case Min:
      case Max: return extremum();
      case Fma:
      case MulAdd: return builtin("fma");
      case Abs: return builtin("fabs");
      case Round: return builtin("rint");
      case Sqrt: return builtin(library_.expand("$precise") + "sqrt");
      default: return builtin(info(op_.opcode).mnemonic);
    }
  }

  // Integers.

  /// Whether C computes in the very type, and wraps.
  bool wraps_in_c() const { return type_ == UInt32 || type_ == UInt64; }

  /// Of an op whose result fits wherever its operands do.
  Scalar held_type() const { return b_.type == Int64 ? Int64 : a_.type; }

  Expression wrapping(std::string_view sign, std::string_view word) {
    if (wraps_in_c()) return infix(a_, sign, b_, type_);
    if (type_ != Int64 && type_ != Int32) return helper(word, type_);
    // Where the op may wrap, the analysis gives the whole type.
    const Interval exact = analysis::result_interval(op_.opcode, Int64, a_.range, b_.range);
    const bool holds_int32 = exact.fits_int32() || (type_ == Int64 && range_.fits_int32());
    if (held_type() == Int32 && holds_int32) return infix(a_, sign, b_, Int32);
    if (type_ == Int32 || !range_.is_modest()) return helper(word, type_);
    return infix(held_type() == Int32 ? c_cast(library_, a_, Int64) : a_, sign, b_, Int64);
  }

  Expression divide() {
    const bool wants_quotient = op_.is(FloorDiv) || op_.is(TruncDiv);
    const bool floors = is_signed(type_) && (op_.is(FloorDiv) || op_.is(Mod));
    const bool is_narrow =
        type_ == Int64 && a_.range.fits_int32() && b_.range.fits_int32() && range_.fits_int32();
    const Scalar type = is_narrow ? Int32 : type_;
    if (b_.range.low < 1 || (floors && a_.range.low < 0)) {
      if (floors) return helper(wants_quotient ? "floorDiv" : "mod", type);
      return helper(wants_quotient ? "truncDiv" : "truncRem", type);
    }
    const Expression divisor = is_narrow ? c_cast(library_, b_, Int32) : b_;
    return infix(c_cast(library_, a_, type), wants_quotient ? "/" : "%", divisor, type);
  }

  Expression shift() {
    const bool is_within = !b_.range.is_empty() && b_.range.within({0, bit_size(type_) - 1});
    if (!is_within || (op_.is(Shl) && !wraps_in_c()))
      return helper(info(op_.opcode).mnemonic, type_);
    const Expression value = b_.range.high < bit_size(a_.type) ? a_ : c_cast(library_, a_, type_);
    return infix(value, op_.is(Shl) ? "<<" : ">>", b_, value.type);
  }

  Expression negate() {
    if (a_.range.is_modest() && a_.type == Int64) return prefix("-", a_, Int64);
    const bool stays_narrow = a_.type == Int32 && a_.range.low > INT32_MIN;
    return stays_narrow ? prefix("-", a_, Int32) : helper("neg", type_);
  }

  Expression on_integers() {
    switch (op_.opcode) {
      case Add:
        if (is_signed(type_) && op_.operands[1]->is_constant && b_.text.starts_with('-')) {
          return subtract_magnitude();
        }
        return wrapping("+", "add");
      case Sub: return wrapping("-", "sub");
      case Mul: return wrapping("*", "mul");
      case Neg: return negate();
      case Abs: return is_signed(type_) ? helper("abs", type_) : a_;
      case Min: return helper("min", held_type());
      case Max: return helper("max", held_type());
      case And: return infix(a_, "&", b_, held_type());
      case Or: return infix(a_, "|", b_, held_type());
      case Xor: return infix(a_, "^", b_, held_type());
      case Not:
        return byte_size(type_) < 4 ? c_cast(library_, prefix("~", a_, Int32), type_)
                                    : prefix("~", a_, a_.type);
      case Shl:
      case Shr: return shift();
      default: return divide();
    }
  }

  /// `x + -1` reads better as `x - 1`.
  Expression subtract_magnitude() {
    Expression sum = wrapping("+", "add");
    if (sum.binding == Binding::Sum) sum.text.replace(sum.text.rfind("+ -"), 3, "- ");
    return sum;
  }

  HelperLibrary& library_;
  MathMode math_;
  const Op& op_;
  const Expressions& operands_;
  const Expression& a_;
  const Expression& b_;
  Scalar type_;
  Interval range_;
};

}  // namespace

Expression write_elementwise(HelperLibrary& library, MathMode math, const Op& op,
                             const Expressions& operands, Interval range) {
  const Scalar type = op.result()->type.scalar;
  const Scalar from = op.operands.back()->type.scalar;
  // The analysis knows nothing of the ops that were added after it.
  if (is_integer(type) && !is_float(from) && op.form() <= Form::Binary) {
    range = range.meet(
        analysis::result_interval(op.opcode, type, operands.front().range, operands.back().range));
  }
  Expression result = Arithmetic(library, math, op, operands, range).write();
  result.range = range.meet(Interval::of(result.type));
  return result;
}

Expression write_bits(HelperLibrary& library, const Expression& number) {
  return call(library.helper("bits", {number.type}), {number},
              integer_of_size(byte_size(number.type), false));
}

}  // namespace lanewise::emit::c_family
