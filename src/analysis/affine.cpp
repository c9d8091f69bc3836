#include "analysis/affine.h"

#include "analysis/facts.h"
#include "ir/constant.h"

namespace lanewise::analysis {

using namespace ir;
using enum Opcode;

namespace {

/// The product of two such numbers, and a sum of a few of those, fits in 64 bits.
constexpr int kFactorBits = 28;
constexpr std::size_t kMostTerms = 16;
constexpr int kDeepestSum = 128;

}  // namespace

bool is_modest(const Affine& form) {
  const auto is_small = [](std::int64_t number) {
    return number > -(1 << kFactorBits) && number < (1 << kFactorBits);
  };
  return is_small(form.constant) && form.terms.size() <= kMostTerms &&
         std::ranges::all_of(form.terms, [&](const auto& term) { return is_small(term.second); });
}

Affine operator+(Affine sum, const Affine& other) {
  sum.constant += other.constant;
  for (const auto& [unknown, factor] : other.terms) {
    sum.terms[unknown] += factor;
    if (sum.terms[unknown] == 0) sum.terms.erase(unknown);
  }
  return sum;
}

Affine operator*(Affine form, std::int64_t factor) {
  if (factor == 0) return {};
  form.constant *= factor;
  for (auto& term : form.terms) term.second *= factor;
  return form;
}

Affine AffineValues::of(const Value* value, int depth) {
  if (const auto known = read_.find(unknown(value)); known != read_.end()) {
    return known->second.second;
  }
  std::optional<Affine> form = derive(value, depth + 1);
  if (!form || !is_modest(*form)) form = Affine{{{unknown(value), 1}}};
  read_[unknown(value)] = {value, *form};
  return *form;
}

std::optional<Affine> AffineValues::derive(const Value* value, int depth) {
  if (value->type.scalar != Scalar::Int64) return {};
  if (const auto constant = constant_integer(value)) return Affine{{}, *constant};
  if (facts_ != nullptr && facts_->range(value).is_exact()) {
    return Affine{{}, facts_->range(value).low};
  }
  const Op* op = value->producer;
  if (op == nullptr || depth > kDeepestSum) return {};
  if (op->is(Iota)) return value->type.is_vector() ? Affine{{{kElement, 1}}} : Affine{};
  if (op->is(Splat) || op->is(Neg)) return of(op->operands[0], depth) * (op->is(Neg) ? -1 : 1);
  if (!op->is(Add) && !op->is(Sub) && !op->is(Mul)) return {};
  const Affine left = of(op->operands[0], depth);
  const Affine right = of(op->operands[1], depth);
  if (!op->is(Mul)) return op->is(Add) ? left + right : left - right;
  if (right.terms.empty()) return left * right.constant;
  return left.terms.empty() ? std::optional(right * left.constant) : std::nullopt;
}

}  // namespace lanewise::analysis
