#include "passes/cpu/stored_element.h"

#include <algorithm>
#include <ranges>

#include "ir/constant.h"

namespace lanewise::passes::cpu {

using namespace ir;
using analysis::Affine;
using analysis::Interval;
using enum Opcode;

namespace {

constexpr int kMostOpsRepeated = 256;
/// Keeps the products of weights and digits far from overflow.
constexpr Interval kDigits{-(1 << 24), 1 << 24};

/// The range holds wherever the store meets the element, and may be tighter than the form shows.
struct Number {
  Affine form;
  Interval range;
};

struct Digit {
  std::int64_t weight;
  Interval range;
  Value* unknown;  ///< Null for the count of a loop's steps.
};

class Solver {
 public:
  Solver(ThreadArithmetic& arithmetic, const Rewriter& reader, const NestedOp& store,
         std::size_t shared)
      : arithmetic_(arithmetic),
        build_(arithmetic.build),
        reader_(reader),
        store_(*store.op),
        own_(std::span(store.path).subspan(shared)),
        is_stored_(build_.boolean(true)) {}

  std::optional<StoredElement> run(Value* element) {
    const Interval elements{0, store_.buffer()->producer->numbers[0] - 1};
    solve(store_.index(), {arithmetic_.form(element), arithmetic_.range(element).meet(elements)});
    for (const Region* region : own_) {
      if (region == region->owner->regions[0] && region->owner->is(If))
        pin_threads(region->owner->operands[0]);
    }
    for (const Region* region : own_) enter(*region);
    require(repeat(store_.mask()));
    const std::optional<Copy> copy = read_copy(store_.value(), false);
    if (has_failed_ || !copy) return std::nullopt;
    return StoredElement{is_stored_, *copy};
  }

 private:
  void require(Value* condition) { is_stored_ = build_.bit_and(is_stored_, condition); }

  Number require_within(Number number, Interval range) {
    if (number.range.meet(range).is_empty()) require(build_.boolean(false));
    if (number.range.low < range.low)
      require(build_.less_equal(build_.integer(range.low), arithmetic_.sum(number.form)));
    if (number.range.high > range.high)
      require(build_.less_equal(arithmetic_.sum(number.form), build_.integer(range.high)));
    number.range = number.range.meet(range).is_empty() ? range : number.range.meet(range);
    return number;
  }

  static Number shift(const Number& number, std::int64_t amount) {
    return {number.form + amount,
            analysis::result_interval(Add, kInt.scalar, number.range, Interval::exactly(amount))};
  }

  /// Chooses the unknowns of a sum, plus up to `steps` times a step, so that it equals `target`.
  void solve(Value* sum, const Number& target, std::optional<Digit> steps = {}) {
    const Affine form = arithmetic_.form(sum);
    std::vector<Digit> digits;
    if (steps) digits.push_back(*steps);
    for (const auto& [number, factor] : form.terms) {
      Value* unknown = arithmetic_.unknown(number);
      digits.push_back({factor, arithmetic_.range(unknown), unknown});
    }
    const std::vector<Number> numbers = read_digits(digits, shift(target, -form.constant));
    for (std::size_t at = 0; at < numbers.size(); ++at) {
      Value* unknown = digits[at].unknown;
      if (unknown == nullptr) continue;
      if (unknown->producer == nullptr || constant_divisor(*unknown->producer) == 0) {
        choose(unknown, numbers[at]);
      } else if (!takes_remainder(*unknown->producer)) {
        choose_dividend(digits, numbers, at);
      }
    }
    has_failed_ |= std::ranges::any_of(digits, [&](const Digit& digit) {
      return digit.unknown != nullptr && !known_.contains(digit.unknown);
    });
  }

  /// Reads a number in the mixed radix of the digits, which it sorts.
  std::vector<Number> read_digits(std::vector<Digit>& digits, Number rest) {
    std::ranges::sort(digits, {}, &Digit::weight);
    std::vector<std::int64_t> reach{0};
    for (const auto& [weight, range, unknown] : digits) {
      has_failed_ |= weight <= reach.back() || !range.within(kDigits) || weight > kDigits.high;
      if (has_failed_) return {};
      reach.push_back(reach.back() + weight * (range.high - range.low));
      rest = shift(rest, -weight * range.low);
    }
    std::vector<Number> numbers(digits.size());
    for (std::size_t at = digits.size(); at-- > 0;) {
      const auto& [weight, range, unknown] = digits[at];
      const std::optional<Affine> sole = arithmetic_.sole_quotient(rest.form, weight, reach[at]);
      Number digit{sole ? *sole : arithmetic_.floor_div(rest.form, weight), {}};
      digit.range = arithmetic_.range(digit.form);
      const Affine lower = rest.form - digit.form * weight;
      Interval lower_range = arithmetic_.range(lower);
      if (!sole || weight == 1) {
        const Interval divisor = Interval::exactly(weight);
        digit.range = digit.range.meet(result_interval(FloorDiv, kInt.scalar, rest.range, divisor));
        lower_range = lower_range.meet({0, weight - 1});
      }
      numbers[at] = require_within(shift(digit, range.low), range);
      rest = {lower, lower_range};
    }
    require_within(rest, Interval::exactly(0));
    return numbers;
  }

  void bind(Value*& place, const Number& number) {
    Value* value = arithmetic_.sum(number.form);
    if (place != nullptr) require(build_.equal(place, value));
    place = value;
  }

  void choose(Value* unknown, const Number& number) {
    if (const Op* position = made_by(unknown, LocalId)) {
      bind(thread_.at(position->numbers[0]), number);
    } else if (unknown->producer == nullptr && std::ranges::count(own_, unknown->region) != 0 &&
               !known_.contains(unknown)) {
      const Op& loop = *unknown->region->owner;
      const std::int64_t step = loop.is(For) ? constant_integer(loop.step()).value_or(0) : 0;
      has_failed_ |= step <= 0 || unknown != loop.body().arguments[0];
      if (has_failed_) return;
      const Interval indices = arithmetic_.range(unknown);
      solve(loop.start(), number, Digit{step, {0, (indices.high - indices.low) / step}, nullptr});
    } else {
      has_failed_ = true;
    }
    known_[unknown] = arithmetic_.sum(number.form);
  }

  /// A quotient and its remainder, as in `i // width * pitch + i % width`, give their dividend.
  void choose_dividend(const std::vector<Digit>& digits, const std::vector<Number>& numbers,
                       std::size_t quotient) {
    const Op& division = *digits[quotient].unknown->producer;
    const std::int64_t divisor = constant_divisor(division);
    for (std::size_t at = 0; at < digits.size(); ++at) {
      const Op* other = digits[at].unknown != nullptr ? digits[at].unknown->producer : nullptr;
      if (other == nullptr || constant_divisor(*other) != divisor || !takes_remainder(*other) ||
          other->operands[0] != division.operands[0]) {
        continue;
      }
      const Interval high = numbers[quotient].range;
      solve(division.operands[0], {numbers[quotient].form * divisor + numbers[at].form,
                                   {high.low * divisor + numbers[at].range.low,
                                    high.high * divisor + numbers[at].range.high}});
      for (const std::size_t each : {quotient, at})
        known_[digits[each].unknown] = arithmetic_.sum(numbers[each].form);
    }
  }

  /// Under `if thread == 0`, an index need not name the thread.
  void pin_threads(const Value* condition, int depth = 0) {
    const Op* op = condition->producer;
    if (op == nullptr || depth == static_cast<int>(thread_.size())) return;
    for (const Value* part : op->operands) {
      if (op->is(And)) pin_threads(part, depth + 1);
    }
    const Op* position = op->is(Eq) ? made_by(op->operands[0], LocalId) : nullptr;
    if (position == nullptr || thread_.at(position->numbers[0]) != nullptr ||
        !op->operands[1]->is_constant) {
      return;
    }
    const Interval place = arithmetic_.range(op->operands[1]);
    require(build_.boolean(place.within(arithmetic_.range(op->operands[0]))));
    thread_.at(position->numbers[0]) = op->operands[1];
  }

  void enter(const Region& region) {
    const Op& control = *region.owner;
    if (control.is(If)) {
      Value* condition = repeat(control.operands[0]);
      return require(&region == control.regions[0] ? condition : build_.bit_not(condition));
    }
    has_failed_ |= !control.is(For) || !known_.contains(region.arguments[0]);
    if (has_failed_) return;
    Value* index = known_.at(region.arguments[0]);
    // A constant end is in the index's range already.
    if (!control.stop()->is_constant) require(build_.less(index, repeat(control.stop())));
  }

  /// An integer or a bool as the writer had it.
  Value* repeat(Value* old) {
    if (old->region == nullptr) return old;
    if (const auto found = known_.find(old); found != known_.end()) return found->second;
    Value* value = ++repeated_ <= kMostOpsRepeated ? compute_again(old) : nullptr;
    has_failed_ |= value == nullptr;
    return known_[old] = value != nullptr ? value : old;
  }

  Value* compute_again(Value* old) {
    const Op* op = old->producer;
    if (op == nullptr) {
      const bool is_index = loop_of_index(old) != nullptr;
      return is_index && std::ranges::count(own_, old->region) == 0 ? reader_.lookup(old) : nullptr;
    }
    if (op->is(LocalId)) return thread_.at(op->numbers[0]);
    if (op->is(If)) {
      const auto [if_true, if_false] = sides_of(old);
      return build_.select(repeat(op->operands[0]), repeat(if_true), repeat(if_false));
    }
    if (!op->has(kPure) || op->has(kPerThread)) return nullptr;
    Values operands;
    for (Value* operand : op->operands) operands.push_back(repeat(operand));
    return has_failed_ ? nullptr : arithmetic_.make(*op, operands);
  }

  /// A value is converted at most once, to the array's type.
  std::optional<Copy> read_copy(Value* old, bool is_converted) {
    const auto plain = [&](Value* value) {
      return build_.cast(value, store_.buffer()->type.scalar);
    };
    if (old->region == nullptr) return Copy{.mask = build_.boolean(false), .other = plain(old)};
    const Op* op = old->producer;
    if (op == nullptr || ++repeated_ > kMostOpsRepeated) return std::nullopt;
    if (op->is(Cast) && !is_converted) return read_copy(op->operands[0], true);
    std::array<std::optional<Copy>, 2> sides;
    if (op->is(Load) && op->buffer()->producer == nullptr) {
      sides = {Copy{build_.boolean(true), op->buffer(), repeat(op->index())},
               read_copy(op->value(), is_converted)};
    } else if (op->is(Select) || op->is(If)) {
      const auto [if_true, if_false] = sides_of(old);
      sides = {read_copy(if_true, is_converted), read_copy(if_false, is_converted)};
    }
    if (!sides[0] || !sides[1]) return std::nullopt;
    return choose_copy(build_, repeat(op->operands[op->is(Load) ? 1 : 0]), *sides[0], *sides[1]);
  }

  ThreadArithmetic& arithmetic_;
  Builder& build_;
  const Rewriter& reader_;
  const Op& store_;
  std::span<const Region* const> own_;
  Value* is_stored_;
  std::array<Value*, 3> thread_{};
  std::unordered_map<const Value*, Value*> known_;
  int repeated_ = 0;
  bool has_failed_ = false;
};

}  // namespace

std::optional<Copy> choose_copy(Builder& build, Value* condition, const Copy& if_true,
                                const Copy& if_false) {
  if (condition->is_constant) return is_true(condition) ? if_true : if_false;
  if (if_true.tensor != nullptr && if_false.tensor != nullptr && if_true.tensor != if_false.tensor)
    return std::nullopt;
  const auto choose = [&](Value* Copy::* part) {
    Value* first = if_true.*part;
    Value* second = if_false.*part;
    if (first == nullptr || second == nullptr || first == second)
      return first != nullptr ? first : second;
    return build.select(condition, first, second);
  };
  return Copy{choose(&Copy::mask), choose(&Copy::tensor), choose(&Copy::index),
              choose(&Copy::other)};
}

std::optional<StoredElement> find_stored_element(ThreadArithmetic& arithmetic,
                                                 const Rewriter& reader, const NestedOp& store,
                                                 std::size_t shared, Value* element) {
  return Solver(arithmetic, reader, store, shared).run(element);
}

}  // namespace lanewise::passes::cpu
