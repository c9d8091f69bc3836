#include "ir/constant.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace lanewise::ir {
namespace {

using enum Opcode;
using Bits = std::uint64_t;

std::int64_t as_signed(Bits bits) {
  return static_cast<std::int64_t>(bits);
}

bool integer_less(Scalar scalar, Bits left, Bits right) {
  return is_signed(scalar) ? as_signed(left) < as_signed(right) : left < right;
}

Bits divide_integers(Opcode opcode, Scalar scalar, Bits left, Bits right) {
  const bool wants_quotient = opcode == FloorDiv || opcode == TruncDiv;
  if (right == 0) return 0;
  if (!is_signed(scalar)) return wants_quotient ? left / right : left % right;
  const std::int64_t divisor = as_signed(right);
  if (divisor == -1) return wants_quotient ? 0 - left : 0;
  std::int64_t quotient = as_signed(left) / divisor;
  std::int64_t remainder = as_signed(left) % divisor;
  if ((opcode == FloorDiv || opcode == Mod) && remainder != 0 && (remainder < 0) != (divisor < 0)) {
    quotient -= 1;
    remainder += divisor;
  }
  return static_cast<Bits>(wants_quotient ? quotient : remainder);
}

Bits integer_power(Scalar scalar, Bits base, Bits exponent) {
  const bool is_unit = base == 1 || as_signed(base) == -1;
  if (is_signed(scalar) && as_signed(exponent) < 0 && !is_unit) return 0;
  Bits power = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) power *= base;
  }
  return power;
}

Bits evaluate_integers(Opcode opcode, Scalar scalar, Bits a, Bits b) {
  switch (opcode) {
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case FloorDiv:
    case Mod:
    case TruncDiv:
    case TruncRem: return divide_integers(opcode, scalar, a, b);
    case Pow: return integer_power(scalar, a, b);
    case Neg: return 0 - a;
    case Abs: return integer_less(scalar, a, 0) ? 0 - a : a;
    case Min: return integer_less(scalar, a, b) ? a : b;
    case Max: return integer_less(scalar, a, b) ? b : a;
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case Not: return ~a;
    case Shl: return b < 64 ? a << b : 0;
    case Shr:
      if (is_signed(scalar)) return static_cast<Bits>(as_signed(a) >> std::min<Bits>(b, 63));
      return b < 64 ? a >> b : 0;
    case Eq: return static_cast<Bits>(a == b);
    case Ne: return static_cast<Bits>(a != b);
    case Lt: return static_cast<Bits>(integer_less(scalar, a, b));
    case Le: return static_cast<Bits>(!integer_less(scalar, b, a));
    default: throw InternalError("not an op on integers");
  }
}

template <typename Float>
Float floor_modulo(Float a, Float b) {
  const Float remainder = std::fmod(a, b);
  if (remainder == 0) return std::copysign(Float{0}, b);
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

template <typename Float>
Float floor_quotient(Float a, Float b) {
  if (b == 0) return a / b;
  const Float remainder = std::fmod(a, b);
  Float quotient = (a - remainder) / b;
  if (remainder != 0 && (remainder < 0) != (b < 0)) quotient -= 1;
  if (quotient == 0) return std::copysign(Float{0}, a / b);
  const Float whole = std::floor(quotient);
  return quotient - whole > Float{0.5} ? whole + 1 : whole;
}

double evaluate_math(Opcode opcode, double a, double b) {
  // glibc's double versions lose digits near huge multiples of pi / 2.
  const auto angle = static_cast<long double>(a);
  switch (opcode) {
    case Exp: return std::exp(a);
    case Exp2: return std::exp2(a);
    case Log: return std::log(a);
    case Log2: return std::log2(a);
    case Log10: return std::log10(a);
    case Rsqrt: return 1 / std::sqrt(a);
    case Pow: return std::pow(a, b);
    case Sin: return static_cast<double>(std::sin(angle));
    case Cos: return static_cast<double>(std::cos(angle));
    case Tan: return static_cast<double>(std::tan(angle));
    case Asin: return std::asin(a);
    case Acos: return std::acos(a);
    case Atan: return std::atan(a);
    case Atan2: return std::atan2(a, b);
    case Sinh: return std::sinh(a);
    case Cosh: return std::cosh(a);
    case Tanh: return std::tanh(a);
    case Erf: return std::erf(a);
    case Sigmoid: return a < 0 ? std::exp(a) / (1 + std::exp(a)) : 1 / (1 + std::exp(-a));
    case Fmod: return std::fmod(a, b);
    default: throw InternalError("not an op on floats");
  }
}

template <typename Float>
double evaluate_floats(Opcode opcode, Float a, Float b, Float c) {
  switch (opcode) {
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case Div: return a / b;
    case FloorDiv: return floor_quotient(a, b);
    case Mod: return floor_modulo(a, b);
    case Neg: return -a;
    case Abs: return std::fabs(a);
    case Min: return std::isnan(a) || a < b || (a == b && std::signbit(a)) ? a : b;
    case Max: return std::isnan(a) || a > b || (a == b && !std::signbit(a)) ? a : b;
    case Fma:
    case MulAdd: return std::fma(a, b, c);
    case Sqrt: return std::sqrt(a);
    case Floor: return std::floor(a);
    case Ceil: return std::ceil(a);
    case Round: return std::nearbyint(a);
    case Trunc: return std::trunc(a);
    case CopySign: return std::copysign(a, b);
    case RsqrtEstimate: return 1 / std::sqrt(a);
    case Scale:
      if (std::isnan(b)) return b;
      return std::ldexp(a, static_cast<int>(std::floor(std::clamp<Float>(b, -4096, 4096))));
    case Eq: return a == b ? 1 : 0;
    case Ne: return a != b ? 1 : 0;
    case Lt: return a < b ? 1 : 0;
    case Le: return a <= b ? 1 : 0;
    default: return evaluate_math(opcode, a, b);
  }
}

Bits saturate(Scalar to, double value) {
  if (std::isnan(value)) return 0;
  if (value >= std::ldexp(1.0, bit_size(to) - (is_signed(to) ? 1 : 0))) return greatest_bits(to);
  if (value <= static_cast<double>(as_signed(least_bits(to)))) return least_bits(to);
  return value < 0 ? static_cast<Bits>(static_cast<std::int64_t>(value)) : static_cast<Bits>(value);
}

Bits integer_to_float(Scalar from, Scalar to, Bits bits) {
  const bool negative = integer_less(from, bits, 0);
  Bits magnitude = negative ? 0 - bits : bits;
  // Folding the low bits into one makes the double exact, so that narrowing it rounds only once.
  if (byte_size(to) < 8 && magnitude >> 53 != 0 && (magnitude & 0xfff) != 0) {
    magnitude = (magnitude & ~Bits{0xfff}) | 0x800;
  }
  const auto value = static_cast<double>(magnitude);
  return float_to_bits(to, negative ? -value : value);
}

Bits convert(Scalar from, Scalar to, Bits bits) {
  if (is_float(from)) {
    const double value = bits_to_float(from, bits);
    if (to == Scalar::Bool) return static_cast<Bits>(value != 0);
    return is_float(to) ? float_to_bits(to, value) : saturate(to, value);
  }
  if (to == Scalar::Bool) return static_cast<Bits>(bits != 0);
  return is_float(to) ? integer_to_float(from, to, bits) : wrap_bits(to, bits);
}

Bits evaluate_dot(Opcode opcode, Bits a, Bits b, Bits sum) {
  if (opcode == DotBFloat16) {
    auto total = static_cast<float>(bits_to_float(Scalar::Float32, sum));
    for (const int shift : {16, 0}) {
      const auto half = [&](Bits word) {
        return static_cast<float>(bits_to_float(Scalar::BFloat16, word >> shift));
      };
      total = std::fma(half(a), half(b), total);
    }
    return float_to_bits(Scalar::Float32, total);
  }
  const Scalar right = opcode == DotInt16 ? Scalar::Int16 : Scalar::Int8;
  const Scalar left = opcode == DotMixedBytes ? Scalar::UInt8 : right;
  for (int shift = 0; shift < 32; shift += bit_size(right))
    sum += wrap_bits(left, a >> shift) * wrap_bits(right, b >> shift);
  return sum;
}

}  // namespace

Bits wrap_bits(Scalar scalar, Bits bits) {
  if (scalar == Scalar::Bool) return bits & 1;
  const int unused = 64 - bit_size(scalar);
  if (is_signed(scalar)) return static_cast<Bits>(as_signed(bits << unused) >> unused);
  return bits << unused >> unused;
}

Bits float_to_bits(Scalar scalar, double value) {
  if (scalar == Scalar::Float32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return is_narrow_float(scalar) ? format_of(scalar).encode(value) : std::bit_cast<Bits>(value);
}

double bits_to_float(Scalar scalar, Bits bits) {
  const auto word = static_cast<std::uint32_t>(bits);
  if (scalar == Scalar::Float32) return std::bit_cast<float>(word);
  return is_narrow_float(scalar) ? format_of(scalar).decode(word) : std::bit_cast<double>(bits);
}

Bits least_bits(Scalar scalar) {
  if (is_float(scalar)) return float_to_bits(scalar, -std::numeric_limits<double>::infinity());
  return is_signed(scalar) ? ~Bits{0} << (bit_size(scalar) - 1) : 0;
}

Bits greatest_bits(Scalar scalar) {
  if (is_float(scalar)) return float_to_bits(scalar, std::numeric_limits<double>::infinity());
  return wrap_bits(scalar, ~least_bits(scalar));
}

Bits identity_bits(Opcode opcode, Scalar scalar) {
  switch (opcode) {
    case Add: return is_float(scalar) ? float_to_bits(scalar, -0.0) : 0;
    case Mul: return is_float(scalar) ? float_to_bits(scalar, 1.0) : 1;
    case Min: return greatest_bits(scalar);
    case Max: return least_bits(scalar);
    case And: return wrap_bits(scalar, ~Bits{0});
    case Or:
    case Xor: return 0;
    default: throw InternalError("this op has no identity");
  }
}

Bits evaluate(Opcode opcode, Scalar from, Scalar to, std::span<const Bits> operands) {
  const Bits a = operands[0];
  const Bits b = operands.size() > 1 ? operands[1] : 0;
  const Bits c = operands.size() > 2 ? operands[2] : 0;
  if (opcode == Select) return a != 0 ? b : c;
  if (opcode == Bitcast) return wrap_bits(to, a);
  if (opcode == Cast || opcode == CastInRange) return convert(from, to, a);
  if (is_narrow_dot(opcode)) return wrap_bits(to, evaluate_dot(opcode, a, b, c));
  if (!is_float(from)) return wrap_bits(to, evaluate_integers(opcode, from, a, b));

  const double x = bits_to_float(from, a);
  const double y = bits_to_float(from, b);
  const double z = bits_to_float(from, c);
  const double result = from == Scalar::Float32
                            ? evaluate_floats(opcode, static_cast<float>(x), static_cast<float>(y),
                                              static_cast<float>(z))
                            : evaluate_floats(opcode, x, y, z);
  return to == Scalar::Bool ? static_cast<Bits>(result != 0) : float_to_bits(to, result);
}

std::int64_t range_length(std::int64_t start, std::int64_t stop, std::int64_t step) {
  if (step == 0 || (step > 0 ? start >= stop : start <= stop)) return 0;
  const Bits ahead = static_cast<Bits>(stop) - static_cast<Bits>(start);
  const Bits distance = step > 0 ? ahead : 0 - ahead;
  const Bits stride = step > 0 ? static_cast<Bits>(step) : 0 - static_cast<Bits>(step);
  return as_signed(std::min((distance - 1) / stride + 1, greatest_bits(Scalar::Int64)));
}

std::optional<std::int64_t> constant_trip_count(const Op& loop) {
  if (!loop.is(For)) return std::nullopt;
  const auto start = constant_integer(loop.start());
  const auto stop = constant_integer(loop.stop());
  const auto step = constant_integer(loop.step());
  if (!start || !stop || !step) return std::nullopt;
  return range_length(*start, *stop, *step);
}

}  // namespace lanewise::ir
