#include "analysis/witness.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace lanewise::analysis {
namespace {

/// An unknown `n` that is still to be chosen goes by the number `-1 - n`.
class Chooser {
 public:
  Chooser(AffineIndices& forms, const std::function<bool(const Unknown&)>& is_own, int most_lanes)
      : forms_(forms), is_own_(is_own), lanes_left_(most_lanes) {}

  std::optional<Constraints> choose(const Affine& index, const Constraints& conditions,
                                    const Affine& element) {
    for (const auto& [form, is_equality] : conditions) require(own(form), is_equality);
    require(own(index) - element, true);
    if (!is_possible_) return {};
    for (const std::size_t at : definitions_) eliminate_dividend(required_[at].form);
    for (const Constraint& each : required_) {
      if (each.is_equality)
        choose_digits(each.form, &each == &required_.back() ? index.constant : 0);
    }
    for (const int number : open_) substitute(-1 - number, {});
    return is_possible_ ? std::optional(required_) : std::nullopt;
  }

 private:
  void require(Affine form, bool is_equality = false) {
    required_.push_back({std::move(form), is_equality});
  }

  Affine own(const Affine& form) {
    Affine result{{}, form.constant};
    for (const auto& [number, factor] : form.terms) {
      const bool is_open = is_own_(forms_.unknown(number));
      result.terms[is_open ? -1 - number : number] = factor;
      if (is_open && open_.insert(number).second) introduce(number);
    }
    return result;
  }

  void introduce(int number) {
    const Unknown& unknown = forms_.unknown(number);
    const bool is_division = !unknown.definition.empty() && unknown.definition[0].is_equality;
    // A write has only so many lane positions to choose.
    if (unknown.role == Symbol::Role::Lane) --lanes_left_;
    is_possible_ &= lanes_left_ >= 0 && (is_division || unknown.role != Symbol::Role::Other);
    if (!is_possible_) return;
    const Affine self{{{-1 - number, 1}}};
    const auto [low, high] = unknown.bounds;
    if (std::abs(low) < kLargestChoice) require(self + -std::llround(low));
    if (std::abs(high) < kLargestChoice) require(self * -1 + std::llround(high));
    if (!is_division) return;
    require(own(unknown.definition[0].form), true);
    definitions_.push_back(required_.size() - 1);
  }

  /// Makes the quotient and the remainder the things to choose.
  void eliminate_dividend(const Affine& definition) {
    // The earliest unknown has the highest number below zero.
    const auto earliest = std::ranges::find_if(
        definition.terms.rbegin(), definition.terms.rend(),
        [](const auto& term) { return term.first < 0 && std::abs(term.second) == 1; });
    if (earliest == definition.terms.rend()) return;
    const auto [number, factor] = *earliest;
    substitute(number, Affine{{{number, 1}}} - definition * factor);
  }

  /// Reads what the open unknowns must add up to as a number, of which they are the digits.
  /// `offset` is the part of the constant that the write adds to them.
  void choose_digits(const Affine& zero, std::int64_t offset) {
    std::multimap<std::int64_t, int> by_weight;
    if (!is_possible_ || zero.terms.empty()) return;
    const int sign = zero.terms.begin()->second > 0 ? 1 : -1;
    Affine rest = zero * -sign;
    for (const auto& [number, factor] : zero.terms) {
      if (number >= 0) break;
      rest.terms.erase(number);
      by_weight.emplace(factor * sign, number);
    }
    // From the lowest digit up, more of the divisions come out even. Where a weight does not divide
    // the next, the choice is a poor one, and fails its conditions.
    std::int64_t unit = 1;
    std::optional<int> lower;
    for (const auto& [weight, number] : by_weight) {
      if (weight < 0) return;
      const std::int64_t radix = weight / unit;
      // Writes that fill a tile piece by piece then share their divisions.
      std::int64_t shift = std::max<std::int64_t>(offset, 0) % radix;
      const auto room = static_cast<double>(radix - shift);
      if (!lower || forms_.unknown(-1 - *lower).bounds.high >= room) shift = 0;
      const auto [higher, digit] = forms_.divide(rest + shift, radix);
      if (lower) substitute(*lower, digit + -shift);
      offset /= radix;
      rest = higher;
      unit = weight;
      lower = number;
    }
    if (lower) substitute(*lower, rest);
  }

  void substitute(int number, const Affine& value) {
    is_possible_ &= is_modest(value);
    for (Constraint& each : required_) {
      const auto term = each.form.terms.find(number);
      if (term == each.form.terms.end() || !is_possible_) continue;
      const std::int64_t factor = term->second;
      each.form.terms.erase(term);
      each.form = each.form + value * factor;
      is_possible_ = is_modest(each.form);
    }
  }

  static constexpr double kLargestChoice = 1 << 24;

  AffineIndices& forms_;
  const std::function<bool(const Unknown&)>& is_own_;
  int lanes_left_;
  std::set<int> open_;
  Constraints required_;
  std::vector<std::size_t> definitions_;
  bool is_possible_ = true;
};

}  // namespace

std::optional<Constraints> find_witness(AffineIndices& forms, const Affine& index,
                                        const Constraints& conditions, const Affine& element,
                                        const std::function<bool(const Unknown&)>& is_own,
                                        int most_lanes) {
  return Chooser(forms, is_own, most_lanes).choose(index, conditions, element);
}

}  // namespace lanewise::analysis
