#include "passes/math/remainder.h"

#include <cmath>

#include "passes/math/float_parts.h"

namespace lanewise::passes::math {
namespace {

/// `short_remainder` is exact for quotients below twice 2 to this power.
int quotient_bits(Expr x) {
  return x.target().has_fma ? x.pick(22, 51) : x.pick(10, 24);
}

/// Of positive numbers.
Expr short_remainder(Expr dividend, Expr divisor) {
  const Expr quotient = trunc(dividend / divisor);
  Expr rest = dividend;
  if (dividend.target().has_fma) {
    rest = apply(ir::Opcode::Fma, {-quotient, divisor, rest});
  } else {
    const Expr high = clear_low_bits(divisor, divisor.pick(12, 26));
    rest = rest - quotient * high;
    rest = rest - quotient * (divisor - high);
  }
  // The division may have rounded up to a whole number.
  return select(rest < 0, rest + divisor, rest);
}

/// Takes multiples of the divisor away until the quotient is short. A NaN needs no step, and each
/// step lowers a finite dividend's exponent, so the loop ends.
Expr shorten(Expr dividend, Expr divisor) {
  const int bits = quotient_bits(dividend);
  const Expr limit = divisor * std::ldexp(1.0, bits);
  const auto is_long = [&](const Exprs& state) { return state[0] > limit; };
  const auto step = [&](const Exprs& state) {
    const Expr rest = state[0];
    const Whole exponent = Whole::exponent(split(rest).exponent - bits);
    const Expr multiple = scale(split(divisor).mantissa, exponent);
    return Exprs{select(is_long(state), short_remainder(rest, multiple), rest)};
  };
  return mend_if_any(is_long({dividend}), {dividend},
                     [&] { return repeat_while_any({dividend}, is_long, step); })[0];
}

/// Whether flooring the quotient differs from truncating it.
Expr wraps_around(Expr remainder, Expr divisor) {
  return not_equal(remainder, 0) & ((remainder < 0) ^ (divisor < 0));
}

}  // namespace

Expr fmod(Expr dividend, Expr divisor) {
  const Expr size = abs(dividend);
  const Expr modulus = abs(divisor);
  const Expr defined = select(is_finite(dividend) & (modulus > 0), size, kNan);
  const Expr rest = short_remainder(shorten(defined, modulus), modulus);
  return copysign(select(size < modulus, size, rest), dividend);
}

Expr floor_mod(Expr dividend, Expr divisor) {
  const Expr remainder = fmod(dividend, divisor);
  const Expr wrapped = select(wraps_around(remainder, divisor), remainder + divisor, remainder);
  return copysign(wrapped, divisor);
}

Expr floor_div(Expr dividend, Expr divisor) {
  const Expr remainder = fmod(dividend, divisor);
  const Expr truncated = (dividend - remainder) / divisor;
  const Expr quotient = select(wraps_around(remainder, divisor), truncated - 1, truncated);
  // The subtraction and the division both round, so the quotient is only nearly whole.
  const Expr below = floor(quotient);
  const Expr whole = select(quotient - below > 0.5, below + 1, below);
  const Expr ratio = dividend / divisor;
  return select(equal(divisor, 0), ratio, select(equal(quotient, 0), copysign(0, ratio), whole));
}

}  // namespace lanewise::passes::math
