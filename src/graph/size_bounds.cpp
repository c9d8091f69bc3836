// What the forms of sizes prove about their order.
#include <algorithm>

#include "graph/size.h"

namespace lanewise::graph {
namespace {

using Kind = Atom::Kind;
using Monomial = Size::Monomial;

/// How many times a proof may replace an atom by a bound on it. Each may double its work.
constexpr int kMaxRelaxations = 4;

std::optional<Size> bound(const Size& size, bool upper);

std::optional<Size> bound_of_varying(const Atom& atom, bool upper) {
  if (atom.kind == Kind::Variable) return upper ? bound(atom.left - 1, true) : Size(0);
  if (atom.kind == Kind::Min || atom.kind == Kind::Max) {
    const auto left = bound(atom.left, upper);
    const auto right = bound(atom.right, upper);
    if (!left || !right) return std::nullopt;
    return atom.kind == Kind::Min ? min(*left, *right) : max(*left, *right);
  }
  if (has_variable(atom.right) || !is_at_most(0, atom.right)) return std::nullopt;
  if (atom.kind == Kind::Mod) return upper ? atom.right - 1 : Size(0);
  const auto dividend = bound(atom.left, upper);
  if (!dividend) return std::nullopt;
  return floor_div(*dividend, atom.right);
}

std::optional<Size> bound(const Size& size, bool upper) {
  Size sum = size.offset();
  for (const Monomial& monomial : size.monomials()) {
    Size part = Size::of(monomial);
    if (has_variable(part)) {
      part = monomial.coefficient;
      for (const auto& factor : monomial.factors) {
        if (factor->may_be_negative && monomial.factors.size() > 1) return std::nullopt;
        std::optional<Size> extreme = Size::of(factor);
        if (has_variable(*extreme)) {
          extreme = bound_of_varying(*factor, upper == (monomial.coefficient > 0));
        }
        if (!extreme) return std::nullopt;
        part = part * *extreme;
      }
    }
    sum = sum + part;
  }
  return sum;
}

/// Sizes that are at most `coefficient * atom`.
std::vector<Size> relax(const Atom& atom, std::int64_t coefficient) {
  if (atom.kind == (coefficient > 0 ? Kind::Max : Kind::Min)) {
    return {atom.left * coefficient, atom.right * coefficient};
  }
  const std::int64_t divisor = atom.right.constant().value_or(0);
  if (coefficient > 0 || divisor <= 0) return {};
  if (atom.kind == Kind::Mod) return {(atom.right - 1) * coefficient};
  if (atom.kind != Kind::FloorDiv) return {};
  if (coefficient % divisor == 0) return {atom.left * (coefficient / divisor)};
  if (atom.may_be_negative) return {};
  return {atom.left * (coefficient / divisor - 1)};
}

bool is_natural(const Size& size, int relaxations) {
  const auto is_plainly_natural = [](const Monomial& monomial) {
    return monomial.coefficient > 0 && std::ranges::none_of(monomial.factors, [](const auto& atom) {
             return atom->may_be_negative;
           });
  };
  if (size.offset() >= 0 && std::ranges::all_of(size.monomials(), is_plainly_natural)) return true;
  if (relaxations == 0) return false;
  for (const Monomial& monomial : size.monomials()) {
    if (monomial.factors.size() != 1) continue;
    const std::vector<Size> lesser = relax(*monomial.factors[0], monomial.coefficient);
    if (lesser.empty()) continue;
    return std::ranges::any_of(lesser, [&](const Size& part) {
      return is_natural(size - Size::of(monomial) + part, relaxations - 1);
    });
  }
  return false;
}

Size make_extreme(Kind kind, const Size& a, const Size& b) {
  const bool a_is_natural = is_at_most(0, a);
  const bool b_is_natural = is_at_most(0, b);
  const bool natural =
      kind == Kind::Min ? a_is_natural && b_is_natural : a_is_natural || b_is_natural;
  const auto& [left, right] = std::minmax(a, b);
  return Size::of(std::make_shared<const Atom>(Atom{kind, 0, !natural, left, right}));
}

}  // namespace

std::optional<Size> lower_bound(const Size& size) {
  return bound(size, false);
}

std::optional<Size> upper_bound(const Size& size) {
  return bound(size, true);
}

bool is_at_most(const Size& a, const Size& b) {
  if (a.constant() && b.constant()) return a.offset() <= b.offset();
  const std::optional<Size> least = lower_bound(b - a);
  return least && is_natural(*least, kMaxRelaxations);
}

Size min(const Size& a, const Size& b) {
  if (is_at_most(a, b)) return a;
  return is_at_most(b, a) ? b : make_extreme(Kind::Min, a, b);
}

Size max(const Size& a, const Size& b) {
  if (is_at_most(a, b)) return b;
  return is_at_most(b, a) ? a : make_extreme(Kind::Max, a, b);
}

}  // namespace lanewise::graph
