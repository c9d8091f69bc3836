#include "analysis/collision_proof.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <utility>

namespace lanewise::analysis {
namespace {

using enum ir::Opcode;
using Bound = PolynomialBounds::Bound;
/// As the first access sees it, and as the second does.
using Sides = std::array<Polynomial, 2>;
/// For each product of symbols that may differ, the polynomial in the others that multiplies it.
using Weights = std::map<Polynomial::Product, Polynomial>;

Bound sum_of(const Bound& left, const Bound& right) {
  return left && right ? Bound(*left + *right) : std::nullopt;
}

Polynomial whole_of(const Weights& weights) {
  Polynomial sum;
  for (const auto& [product, weight] : weights) sum = sum + weight * Polynomial{{{product, 1}}};
  return sum;
}

/// The symbol that is the whole of both sides, if there is one.
std::optional<int> lone_symbol(const Sides& equation) {
  const int last = equation[0].last_symbol([](int) { return true; });
  const bool is_alone = equation[0] == equation[1] && equation[0] == Polynomial::symbol(last);
  return is_alone ? std::optional(last) : std::nullopt;
}

/// How far a difference may reach above zero, and how far below.
using Reach = std::array<Bound, 2>;

/// Supposes that two accesses meet, and finds which symbols must then be the same for both.
class Meeting {
 public:
  Meeting(ProofContext& context, const IndexedAccess& first, const IndexedAccess& second,
          PolynomialBounds::Keeps is_given)
      : context_(context),
        is_given_(std::move(is_given)),
        signs_{PolynomialBounds(context, first.conditions),
               PolynomialBounds(context, second.conditions)} {
    if (first.indices.size() != second.indices.size()) return;
    for (std::size_t axis = 0; axis < first.indices.size(); ++axis) {
      equations_.insert({first.indices[axis], second.indices[axis]});
    }
  }

  /// Whether they cannot meet at all, or else agree on each of `wanted`.
  bool fixes(const std::vector<Polynomial>& wanted) {
    const auto is_settled = [&] {
      return is_impossible_ || std::ranges::all_of(wanted, [&](auto& x) { return is_same(x); });
    };
    // What needs a side of the grid to be 1 comes last, so that a proof serves the most launches.
    for (bool takes_chances = false; !is_settled() && context_.steps > 0;) {
      const std::size_t before = equations_.size() + same_.size();
      advance(wanted, takes_chances);
      const bool is_stuck = equations_.size() + same_.size() == before;
      if (is_stuck && takes_chances) break;
      takes_chances = is_stuck;
    }
    return is_settled();
  }

 private:
  bool is_same(int number) {
    const Symbol& symbol = context_.indices.symbol(number);
    if (symbol.follows_from_launch || same_.contains(number) || is_given_(number)) return true;
    if (symbol.kind != Symbol::Kind::Function) return false;
    if (!follows_.contains(number)) {
      const auto is_fixed = [&](const Polynomial& argument) { return is_same(argument); };
      const bool follows = std::ranges::all_of(symbol.arguments, is_fixed);
      follows_[number] = follows;
    }
    return follows_[number];
  }
  bool is_same(const Polynomial& polynomial) {
    return polynomial.last_symbol([&](int number) { return !is_same(number); }) < 0;
  }

  /// One round. What it learns counts from the next, so that its bounds stay good.
  void advance(const std::vector<Polynomial>& wanted, bool takes_chances) {
    follows_.clear();
    for (const int side : {0, 1}) {
      bounds_.at(side).emplace(signs_.at(side), [this](int number) { return is_same(number); });
    }
    for (const Sides& equation : equations_) {
      for (const bool groups : {true, false}) {
        if (learnt_.empty() || groups) solve(equation, groups, takes_chances);
      }
    }
    for (const int number : same_) invert(context_.indices.symbol(number));
    for (const Polynomial& condition : signs_[0].known()) {
      learn_if_fixed(whole_of(varying_part(condition)), takes_chances);
    }
    for (const Polynomial& each : wanted) learn_if_fixed(each, takes_chances);

    for (const Sides& equation : std::exchange(learnt_, {})) {
      if (const auto number = lone_symbol(equation)) {
        same_.insert(*number);
      } else {
        equations_.insert(equation);
      }
    }
    follows_.clear();
  }

  void learn(const Sides& equation) {
    const bool is_trivial = equation[0] == equation[1] && is_same(equation[0]);
    if (!is_trivial && (lone_symbol(equation) || !equations_.contains(equation)))
      learnt_.push_back(equation);
  }

  void learn_if_fixed(const Polynomial& form, bool takes_chances) {
    if (!is_same(form) && is_zero(reach_of({form, form}), takes_chances)) learn({form, form});
  }

  bool is_zero(const Reach& reach, bool takes_chances) {
    return std::ranges::all_of(reach, [&](const Bound& end) {
      return end && (takes_chances ? signs_[0].is_natural(-*end) : end->is_zero());
    });
  }

  Reach reach_of(const Sides& form) {
    return {sum_of(bounds(0).upper(form[0]), bounds(1).upper(-form[1])),
            sum_of(bounds(0).upper(-form[0]), bounds(1).upper(form[1]))};
  }

  PolynomialBounds& bounds(int side) { return bounds_.at(side).value(); }

  bool is_within(const Reach& reach, const Polynomial& limit) {
    return std::ranges::all_of(
        reach, [&](const Bound& end) { return end && signs_[0].is_natural(limit - *end + -1); });
  }

  bool excludes_zero(const Reach& reach) {
    return std::ranges::any_of(
        reach, [&](const Bound& end) { return end && signs_[0].is_natural(-*end + -1); });
  }

  /// A remainder or a narrowed integer that is the same may show that its operand is.
  void invert(const Symbol& symbol) {
    if (symbol.kind != Symbol::Kind::Function || symbol.opcode == Load) return;
    const Polynomial& operand = symbol.arguments.front();
    Polynomial period = symbol.arguments.back();
    if (is_same(operand)) return;
    if (symbol.opcode == Cast) {
      period = Polynomial::constant(std::int64_t{1} << std::min(ir::bit_size(symbol.scalar), 60));
    } else if (symbol.opcode == Mod || symbol.opcode == TruncRem) {
      if (!is_same(period) || !signs_[0].is_natural(period + -1)) return;
      const ir::Opcode division = symbol.opcode == Mod ? FloorDiv : TruncDiv;
      if (is_same(context_.indices.apply(division, operand, period))) {
        return learn({operand, operand});
      }
    } else {
      const bool is_swap = symbol.opcode == Xor && is_same(period);
      return is_swap ? learn({operand, operand}) : void();
    }
    if (is_within(reach_of({operand, operand}), period)) learn({operand, operand});
  }

  Weights weights_of(const Polynomial& polynomial) {
    Weights weights;
    for (const auto& [product, factor] : polynomial.terms) {
      std::array<Polynomial::Product, 2> parts;
      for (const int number : product) parts.at(is_same(number) ? 1 : 0).push_back(number);
      weights[parts[0]].terms[parts[1]] = factor;
    }
    return weights;
  }

  Weights varying_part(const Polynomial& polynomial) {
    Weights weights = weights_of(polynomial);
    weights.erase(Polynomial::Product{});
    return weights;
  }

  /// Takes a multiple of `group` out of `weights`, if that leaves none of its symbols there.
  static std::optional<std::pair<Polynomial, Polynomial>> take(Weights& weights,
                                                               const Weights& group) {
    const auto unit = std::ranges::find_if(group, [](const auto& each) {
      return std::abs(each.second.as_constant().value_or(0)) == 1;
    });
    if (unit == group.end() || !weights.contains(unit->first)) return {};
    const Polynomial weight = weights[unit->first];
    const bool is_multiple = std::ranges::all_of(group, [&](const auto& each) {
      const auto found = weights.find(each.first);
      return found != weights.end() && found->second == weight * each.second * unit->second;
    });
    if (!is_multiple) return {};
    for (const auto& each : group) weights.erase(each.first);
    return std::pair(weight, whole_of(group) * unit->second);
  }

  /// By their weights. With `groups`, a sum that a condition bounds counts as one digit.
  std::map<Polynomial, Sides> digits_of(const Sides& equation, bool groups) {
    std::map<Polynomial, Sides> digits;
    for (const int side : {0, 1}) {
      const auto add = [&](const Polynomial& weight, const Polynomial& form) {
        digits[weight].at(side) = digits[weight].at(side) + form;
      };
      Weights weights = varying_part(equation.at(side));
      std::multimap<std::size_t, Weights, std::greater<>> sums;
      for (const Polynomial& condition : signs_.at(side).known()) {
        Weights sum = varying_part(condition);
        const std::size_t size = sum.size();
        if (groups && size > 1 && size < weights.size()) sums.emplace(size, std::move(sum));
      }
      for (const auto& [size, sum] : sums) {
        if (const auto taken = take(weights, sum)) add(taken->first, taken->second);
      }
      for (const auto& [product, weight] : weights) add(weight, {{{product, 1}}});
    }
    return digits;
  }

  static bool differ_in_remainder(const Sides& equation) {
    std::int64_t divisor = 0;
    for (const Polynomial& side : equation) {
      for (const auto& [product, factor] : side.terms) {
        if (!product.empty()) divisor = std::gcd(divisor, factor);
      }
    }
    return divisor > 1 &&
           (equation[0].constant_term() - equation[1].constant_term()) % divisor != 0;
  }

  struct Digit {
    Polynomial weight;
    Sides form;
    Reach own;
    Reach weighted;
  };

  Digit measure(const Polynomial& weight, const Sides& form) {
    Digit digit{weight, form, reach_of(form)};
    const bool is_positive = signs_[0].is_natural(weight);
    if (!is_positive && !signs_[0].is_natural(-weight)) return digit;
    for (const int end : {0, 1}) {
      const Bound& own = digit.own.at(is_positive ? end : 1 - end);
      if (own) digit.weighted.at(end) = *own * (is_positive ? weight : -weight);
    }
    return digit;
  }

  void solve(const Sides& equation, bool groups, bool takes_chances) {
    const bool is_alike = equation[0] == equation[1];
    if (is_alike && is_same(equation[0])) return;
    is_impossible_ |=
        !is_alike && (differ_in_remainder(equation) || excludes_zero(reach_of(equation)));
    const Polynomial offset = weights_of(equation[0])[{}] - weights_of(equation[1])[{}];
    std::vector<Digit> digits;
    for (const auto& [weight, form] : digits_of(equation, groups)) {
      digits.push_back(measure(weight, form));
    }
    const auto reach_without = [&](const Digit* left_out) {
      Reach reach{offset, -offset};
      for (const Digit& digit : digits) {
        if (&digit == left_out) continue;
        for (const int end : {0, 1}) reach.at(end) = sum_of(reach.at(end), digit.weighted.at(end));
      }
      return reach;
    };
    const auto must_agree = [&](const Digit& digit) {
      const Reach rest = reach_without(&digit);
      return is_within(rest, digit.weight) || is_within(rest, -digit.weight) ||
             is_zero(digit.own, takes_chances);
    };
    while (!is_impossible_ && --context_.steps > 0) {
      is_impossible_ = !is_alike && excludes_zero(reach_without(nullptr));
      const auto digit = std::ranges::find_if(digits, must_agree);
      if (digit == digits.end()) return;
      learn(digit->form);
      digits.erase(digit);
    }
  }

  ProofContext& context_;
  PolynomialBounds::Keeps is_given_;
  std::array<PolynomialBounds, 2> signs_;
  std::array<std::optional<PolynomialBounds>, 2> bounds_;
  std::set<Sides> equations_;
  std::vector<Sides> learnt_;
  std::set<int> same_;
  std::map<int, bool> follows_;
  bool is_impossible_ = false;
};

}  // namespace

bool threads_may_collide(ProofContext& context, const IndexedAccess& first,
                         const IndexedAccess& second, Concurrency concurrency) {
  const IndexPolynomials& indices = context.indices;
  const std::vector program(indices.program().begin(), indices.program().end());
  bool is_one_program = concurrency.is_one_program;
  Meeting meeting(context, first, second, [&](int number) {
    const Symbol& symbol = indices.symbol(number);
    return is_one_program && symbol.kind == Symbol::Kind::Free && !symbol.differs_by_thread &&
           symbol.depth <= concurrency.common_loops;
  });
  if (!is_one_program && !meeting.fixes(program)) return true;
  is_one_program = true;
  return concurrency.is_possible &&
         !meeting.fixes({indices.thread().begin(), indices.thread().end()});
}

bool lanes_may_collide(ProofContext& context, const IndexedAccess& access, int lanes) {
  const auto is_scalar = [&](int number) {
    return !context.indices.symbol(number).differs_by_lane;
  };
  return !Meeting(context, access, access, is_scalar).fixes({context.indices.lane(lanes)});
}

}  // namespace lanewise::analysis
