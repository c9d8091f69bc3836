#include "graph/size.h"

#include <algorithm>
#include <array>
#include <limits>

#include "support/error.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::graph {
namespace {

using AtomPointer = std::shared_ptr<const Atom>;
using Factors = std::vector<AtomPointer>;
using Kind = Atom::Kind;

constexpr std::int64_t kGreatest = std::numeric_limits<std::int64_t>::max();

// The range is symmetric, so that negating and dividing cannot overflow.
std::int64_t saturating_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return a < 0 ? -kGreatest : kGreatest;
  return std::max(sum, -kGreatest);
}

std::int64_t saturating_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) return (a < 0) != (b < 0) ? -kGreatest : kGreatest;
  return std::max(result, -kGreatest);
}

std::strong_ordering compare(const AtomPointer& a, const AtomPointer& b) {
  if (a == b) return std::strong_ordering::equal;
  if (a->kind != b->kind) return a->kind <=> b->kind;
  if (a->id != b->id) return a->id <=> b->id;
  const std::strong_ordering left = a->left <=> b->left;
  return left != 0 ? left : a->right <=> b->right;
}

/// By degree first, which makes the last monomial the leading one in a long division.
std::strong_ordering compare(const Factors& a, const Factors& b) {
  if (a.size() != b.size()) return a.size() <=> b.size();
  for (std::size_t at = 0; at < a.size(); ++at) {
    if (const auto order = compare(a[at], b[at]); order != 0) return order;
  }
  return std::strong_ordering::equal;
}

void accumulate(std::vector<Size::Monomial>& sum, const Factors& factors,
                std::int64_t coefficient) {
  if (coefficient == 0) return;
  const auto place = std::ranges::find_if(
      sum, [&](const Size::Monomial& other) { return compare(other.factors, factors) >= 0; });
  if (place == sum.end() || compare(place->factors, factors) != 0) {
    sum.insert(place, {factors, coefficient});
    return;
  }
  place->coefficient = saturating_add(place->coefficient, coefficient);
  if (place->coefficient == 0) sum.erase(place);
}

Size combine(Kind kind, const Size& left, const Size& right) {
  switch (kind) {
    case Kind::FloorDiv: return floor_div(left, right);
    case Kind::Mod: return mod(left, right);
    case Kind::Min: return min(left, right);
    default: return max(left, right);
  }
}

/// Sizes share atoms, so it remembers the first few that it meets.
class Evaluator {
 public:
  explicit Evaluator(std::span<const std::int64_t> symbols) : symbols_(symbols) {}

  std::int64_t of(const Size& size) {
    std::int64_t sum = size.offset();
    for (const Size::Monomial& monomial : size.monomials()) {
      std::int64_t part = monomial.coefficient;
      for (const AtomPointer& factor : monomial.factors) {
        part = saturating_multiply(part, of(*factor));
      }
      sum = saturating_add(sum, part);
    }
    return sum;
  }

 private:
  static constexpr std::size_t kRemembered = 32;

  std::int64_t of(const Atom& atom) {
    if (atom.kind == Kind::Symbol) return std::max(symbols_[atom.id], -kGreatest);
    ensure(atom.kind != Kind::Variable, "a size holds an index");
    for (std::size_t at = count_; at-- > 0;) {
      if (atoms_[at] == &atom) return values_[at];
    }
    const std::int64_t value = apply(atom.kind, of(atom.left), of(atom.right));
    if (count_ < kRemembered) {
      atoms_[count_] = &atom;
      values_[count_++] = value;
    }
    return value;
  }

  static std::int64_t apply(Kind kind, std::int64_t left, std::int64_t right) {
    if (kind == Kind::Min) return std::min(left, right);
    if (kind == Kind::Max) return std::max(left, right);
    if (right == 0) return 0;
    const std::int64_t rest = left % right;
    const bool rounded_up = rest != 0 && (rest < 0) != (right < 0);
    if (kind == Kind::Mod) return rounded_up ? rest + right : rest;
    return left / right - (rounded_up ? 1 : 0);
  }

  std::span<const std::int64_t> symbols_;
  std::array<const Atom*, kRemembered> atoms_;
  std::array<std::int64_t, kRemembered> values_;
  std::size_t count_ = 0;
};

/// Nothing if nothing within it is replaced.
std::optional<Size> try_substitute(const Size& size, const Replacer& replace);

std::optional<Size> try_substitute(const Atom& atom, const Replacer& replace) {
  if (atom.is_leaf()) {
    if (auto replaced = replace(atom)) return replaced;
    if (atom.kind == Kind::Symbol) return std::nullopt;
    const auto extent = try_substitute(atom.left, replace);
    if (!extent) return std::nullopt;
    return Size::variable(atom.id, *extent);
  }
  const auto left = try_substitute(atom.left, replace);
  const auto right = try_substitute(atom.right, replace);
  if (!left && !right) return std::nullopt;
  return combine(atom.kind, left.value_or(atom.left), right.value_or(atom.right));
}

std::optional<Size> try_substitute(const Size& size, const Replacer& replace) {
  std::vector<std::optional<Size>> replaced;
  bool changed = false;
  for (const Size::Monomial& monomial : size.monomials()) {
    for (const AtomPointer& factor : monomial.factors) {
      changed |= replaced.emplace_back(try_substitute(*factor, replace)).has_value();
    }
  }
  if (!changed) return std::nullopt;
  Size sum = size.offset();
  auto next = replaced.begin();
  for (const Size::Monomial& monomial : size.monomials()) {
    Size part = monomial.coefficient;
    for (const AtomPointer& factor : monomial.factors) {
      const std::optional<Size>& fresh = *next++;
      part = part * (fresh ? *fresh : Size::of(factor));
    }
    sum = sum + part;
  }
  return recombine(sum);
}

std::string to_string(const Atom& atom) {
  const std::string left = to_string(atom.left);
  const std::string right = to_string(atom.right);
  switch (atom.kind) {
    case Kind::Symbol: return concat('s', atom.id);
    case Kind::Variable: return atom.id < 0 ? concat('c', -atom.id - 1) : concat('i', atom.id);
    case Kind::FloorDiv: return concat("div(", left, ", ", right, ')');
    case Kind::Mod: return concat("mod(", left, ", ", right, ')');
    case Kind::Min: return concat("min(", left, ", ", right, ')');
    case Kind::Max: break;
  }
  return concat("max(", left, ", ", right, ')');
}

}  // namespace

Size Size::symbol(int id, bool may_be_negative) {
  return of(std::make_shared<const Atom>(Atom{Kind::Symbol, id, may_be_negative}));
}

Size Size::variable(int id, const Size& extent) {
  if (extent == 1) return 0;
  return of(std::make_shared<const Atom>(Atom{Kind::Variable, id, false, extent}));
}

Size Size::of(std::shared_ptr<const Atom> atom) {
  return of(Monomial{{std::move(atom)}, 1});
}

Size Size::of(Monomial monomial) {
  if (monomial.factors.empty() || monomial.coefficient == 0) return monomial.coefficient;
  Size size;
  size.monomials_.push_back(std::move(monomial));
  return size;
}

std::optional<std::int64_t> Size::constant() const {
  if (!monomials_.empty()) return std::nullopt;
  return offset_;
}

const Atom* Size::atom() const {
  if (offset_ != 0 || monomials_.size() != 1) return nullptr;
  const Monomial& only = monomials_[0];
  return only.coefficient == 1 && only.factors.size() == 1 ? only.factors[0].get() : nullptr;
}

Size operator+(const Size& a, const Size& b) {
  Size sum = a;
  if (b.offset_ != 0) sum.offset_ = saturating_add(a.offset_, b.offset_);
  for (const auto& [factors, coefficient] : b.monomials_) {
    accumulate(sum.monomials_, factors, coefficient);
  }
  return sum;
}

Size operator*(const Size& a, const Size& b) {
  Size result = saturating_multiply(a.offset_, b.offset_);
  for (const auto& [factors, coefficient] : b.monomials_) {
    accumulate(result.monomials_, factors, saturating_multiply(coefficient, a.offset_));
  }
  for (const auto& [factors, coefficient] : a.monomials_) {
    accumulate(result.monomials_, factors, saturating_multiply(coefficient, b.offset_));
    for (const Size::Monomial& other : b.monomials_) {
      Factors both;
      std::ranges::merge(factors, other.factors, std::back_inserter(both),
                         [](const auto& x, const auto& y) { return compare(x, y) < 0; });
      accumulate(result.monomials_, both, saturating_multiply(coefficient, other.coefficient));
    }
  }
  return result;
}

std::strong_ordering operator<=>(const Size& a, const Size& b) {
  if (a.offset_ != b.offset_) return a.offset_ <=> b.offset_;
  if (a.monomials_.size() != b.monomials_.size()) {
    return a.monomials_.size() <=> b.monomials_.size();
  }
  for (std::size_t at = 0; at < a.monomials_.size(); ++at) {
    const Size::Monomial& x = a.monomials_[at];
    const Size::Monomial& y = b.monomials_[at];
    if (x.coefficient != y.coefficient) return x.coefficient <=> y.coefficient;
    if (const auto order = compare(x.factors, y.factors); order != 0) return order;
  }
  return std::strong_ordering::equal;
}

Size product(std::span<const Size> sizes) {
  Size result = 1;
  for (const Size& size : sizes) result = result * size;
  return result;
}

std::int64_t evaluate(const Size& size, std::span<const std::int64_t> symbols) {
  return Evaluator(symbols).of(size);
}

Size substitute(const Size& size, const Replacer& replace) {
  return try_substitute(size, replace).value_or(size);
}

Index substitute(const Index& index, const Replacer& replace) {
  return mapped(index, [&](const Size& size) { return substitute(size, replace); });
}

Replacer replacing(const Size& leaf, const Size& with) {
  return [kind = leaf.atom()->kind, id = leaf.atom()->id, with](const Atom& atom) {
    return atom.kind == kind && atom.id == id ? std::optional(with) : std::nullopt;
  };
}

Replacer replacing_each(Index leaves, Index with) {
  return [leaves = std::move(leaves), with = std::move(with)](const Atom& atom) {
    const auto leaf = std::ranges::find_if(leaves, [&](const Size& it) {
      return it.atom()->kind == atom.kind && it.atom()->id == atom.id;
    });
    return leaf == leaves.end() ? std::nullopt : std::optional(with[leaf - leaves.begin()]);
  };
}

Replacer replacing_symbols(const std::map<int, Size>& values) {
  return [&values](const Atom& atom) {
    const auto known = atom.kind == Kind::Symbol ? values.find(atom.id) : values.end();
    return known == values.end() ? std::nullopt : std::optional(known->second);
  };
}

bool any_atom(const Size& size, const std::function<bool(const Atom&)>& test) {
  for (const Size::Monomial& monomial : size.monomials()) {
    for (const AtomPointer& factor : monomial.factors) {
      if (test(*factor)) return true;
      if (factor->is_leaf()) continue;
      if (any_atom(factor->left, test) || any_atom(factor->right, test)) return true;
    }
  }
  return false;
}

void for_each_atom(const Size& size, const std::function<void(const Atom&)>& visit) {
  any_atom(size, [&](const Atom& atom) {
    visit(atom);
    return false;
  });
}

bool mentions(const Size& size, const Size& leaf) {
  const Atom* wanted = leaf.atom();
  return wanted != nullptr && any_atom(size, [&](const Atom& atom) {
           return atom.kind == wanted->kind && atom.id == wanted->id;
         });
}

bool mentions(const Index& index, const Size& leaf) {
  return std::ranges::any_of(index, [&](const Size& size) { return mentions(size, leaf); });
}

bool has_variable(const Size& size) {
  return any_atom(size, [](const Atom& atom) { return atom.kind == Kind::Variable; });
}

int weight(const Size& size) {
  int atoms = 0;
  for_each_atom(size, [&](const Atom&) { ++atoms; });
  return atoms;
}

std::optional<Size> coefficient_of(const Size& size, const Size& leaf) {
  Size result;
  for (Size::Monomial monomial : size.monomials()) {
    const auto place = std::ranges::find_if(monomial.factors, [&](const AtomPointer& factor) {
      return factor->kind == leaf.atom()->kind && factor->id == leaf.atom()->id;
    });
    const bool is_multiple = place != monomial.factors.end();
    if (is_multiple) monomial.factors.erase(place);
    const Size rest = Size::of(std::move(monomial));
    if (mentions(rest, leaf)) return std::nullopt;
    if (is_multiple) result = result + rest;
  }
  return result;
}

Index only_variables(Index index) {
  std::erase_if(index, [](const Size& size) { return size.constant().has_value(); });
  return index;
}

std::string to_string(const Size& size) {
  std::string text;
  for (const auto& [factors, coefficient] : size.monomials()) {
    std::string part = coefficient == 1 ? "" : std::to_string(coefficient);
    for (const AtomPointer& factor : factors) {
      part += concat(part.empty() ? "" : "*", to_string(*factor));
    }
    text += concat(text.empty() ? "" : " + ", part);
  }
  if (text.empty()) return std::to_string(size.offset());
  return size.offset() == 0 ? text : concat(text, " + ", size.offset());
}

std::string to_string(const Index& index) {
  return concat('[', joined(index, ", ", [](const Size& size) { return to_string(size); }), ']');
}

}  // namespace lanewise::graph
