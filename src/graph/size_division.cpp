// Quotients and remainders of sizes. They cancel what they can, so that a reshape costs nothing.
#include <algorithm>

#include "graph/size.h"

namespace lanewise::graph {
namespace {

using Kind = Atom::Kind;
using Monomial = Size::Monomial;

struct Division {
  Size quotient;
  Size remainder;
};

Size make_atom(Kind kind, const Size& left, const Size& right) {
  const bool both_natural = is_at_most(0, right) && (kind == Kind::Mod || is_at_most(0, left));
  return Size::of(std::make_shared<const Atom>(Atom{kind, 0, !both_natural, left, right}));
}

std::optional<Size> divide_monomial(Monomial dividend, const Monomial& divisor) {
  if (dividend.coefficient % divisor.coefficient != 0) return std::nullopt;
  dividend.coefficient /= divisor.coefficient;
  for (const auto& factor : divisor.factors) {
    const auto place = std::ranges::find_if(
        dividend.factors, [&](const auto& other) { return Size::of(other) == Size::of(factor); });
    if (place == dividend.factors.end()) return std::nullopt;
    dividend.factors.erase(place);
  }
  return Size::of(std::move(dividend));
}

/// Takes out every whole multiple of `divisor`, which is not the constant 0, that the form shows.
Division divide(const Size& dividend, const Size& divisor) {
  const std::optional<std::int64_t> constant = divisor.constant();
  const Monomial leading = constant ? Monomial{{}, *constant} : divisor.monomials().back();
  Division result{0, dividend};
  for (bool found = true; found;) {
    found = false;
    for (const Monomial& monomial : result.remainder.monomials()) {
      const std::optional<Size> part = divide_monomial(monomial, leading);
      if (!part) continue;
      result = {result.quotient + *part, result.remainder - *part * divisor};
      found = true;
      break;
    }
  }
  if (constant) {
    const std::int64_t offset = result.remainder.offset();
    const bool rounded_up = offset % *constant != 0 && (offset < 0) != (*constant < 0);
    const Size part = offset / *constant - (rounded_up ? 1 : 0);
    result = {result.quotient + part, result.remainder - part * divisor};
  }
  return result;
}

bool is_digit(const Size& size, const Size& base) {
  return is_at_most(0, size) && is_below(size, base);
}

/// `dividend` as `unit * high + low`, where `low` is below `unit`, and `unit` divides `divisor`.
struct Digits {
  Size unit;
  Size high;
  Size low;
  Size units_in_divisor;
};

std::optional<Digits> find_digits(const Size& dividend, const Size& divisor) {
  for (Monomial stride : dividend.monomials()) {
    std::erase_if(stride.factors, [](const auto& atom) { return has_variable(Size::of(atom)); });
    stride.coefficient = std::abs(stride.coefficient);
    const Size unit = Size::of(std::move(stride));
    if (unit == 1 || !is_at_most(0, unit)) continue;
    const std::optional<Size> units = exact_quotient(divisor, unit);
    if (!units) continue;
    const auto [high, low] = divide(dividend, unit);
    if (is_digit(low, unit)) return Digits{unit, high, low, *units};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Size> exact_quotient(const Size& a, const Size& b) {
  if (b == 0) return std::nullopt;
  const auto [quotient, remainder] = divide(a, b);
  if (remainder != 0) return std::nullopt;
  return quotient;
}

Size floor_div(const Size& a, const Size& b) {
  if (b == 0) return 0;
  const auto [quotient, rest] = divide(a, b);
  if (rest == 0 || (rest.constant() && b.constant()) || is_digit(rest, b)) return quotient;
  if (!is_at_most(0, b)) return make_atom(Kind::FloorDiv, a, b);
  const Atom* inner = rest.atom();
  if (inner != nullptr && inner->kind == Kind::FloorDiv && is_at_most(0, inner->right)) {
    return quotient + floor_div(inner->left, inner->right * b);
  }
  if (const auto digits = find_digits(rest, b)) {
    return quotient + floor_div(digits->high, digits->units_in_divisor);
  }
  return quotient + make_atom(Kind::FloorDiv, rest, b);
}

Size mod(const Size& a, const Size& b) {
  if (b == 0) return 0;
  Size rest = divide(a, b).remainder;
  if (rest == 0 || (rest.constant() && b.constant()) || is_digit(rest, b)) return rest;
  if (!is_at_most(0, b)) return make_atom(Kind::Mod, a, b);
  const Atom* inner = rest.atom();
  if (inner != nullptr && inner->kind == Kind::Mod && exact_quotient(inner->right, b)) {
    return mod(inner->left, b);
  }
  if (const auto digits = find_digits(rest, b)) {
    return digits->unit * mod(digits->high, digits->units_in_divisor) + digits->low;
  }
  return make_atom(Kind::Mod, rest, b);
}

Size ceil_div(const Size& a, const Size& b) {
  return floor_div(a + b - 1, b);
}

Size recombine(const Size& size) {
  for (const Monomial& monomial : size.monomials()) {
    for (std::size_t at = 0; at < monomial.factors.size(); ++at) {
      const Atom& atom = *monomial.factors[at];
      if (atom.kind != Kind::Mod || size.monomials().size() < 2) continue;
      Monomial scale = monomial;
      scale.factors.erase(scale.factors.begin() + static_cast<std::ptrdiff_t>(at));
      const Size expanded = atom.left - atom.right * floor_div(atom.left, atom.right);
      const Size other = size - Size::of(monomial) + Size::of(std::move(scale)) * expanded;
      if (weight(other) < weight(size) - weight(atom.left)) return recombine(other);
    }
  }
  return size;
}

}  // namespace lanewise::graph
