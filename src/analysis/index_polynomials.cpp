#include "analysis/index_polynomials.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>
#include <utility>

#include "analysis/comparisons.h"
#include "ir/constant.h"
#include "support/limits.h"

namespace lanewise::analysis {

using namespace ir;
using enum Opcode;

namespace {

constexpr int kDeepestIndex = 64;
constexpr int kDeepestTest = 8;
constexpr std::size_t kMostKnown = 32;

bool is_natural_below(const std::optional<std::int64_t>& value, std::int64_t limit) {
  return value && *value >= 0 && *value < limit;
}

/// Whether every iteration of the loop computes the same value.
bool is_invariant(const Value* value, const Op& loop, int depth = kDeepestTest / 2) {
  const auto holds_it = [&](const Region* region) { return is_defined_in(value, *region); };
  if (std::ranges::none_of(loop.regions, holds_it)) return true;
  const Op* op = value->producer;
  return op != nullptr && depth > 0 && op->has(kPure) &&
         std::ranges::all_of(
             op->operands, [&](const Value* used) { return is_invariant(used, loop, depth - 1); });
}

/// A factor or an offset from these up is one of a hash, and too great for any index.
constexpr std::int64_t kGreatFactor = std::int64_t{1} << 31;
constexpr std::int64_t kGreatOffset = std::int64_t{1} << 60;

bool may_wrap(const Polynomial& polynomial) {
  return !polynomial.as_constant() && std::ranges::any_of(polynomial.terms, [](const auto& term) {
    const std::int64_t great = term.first.empty() ? kGreatOffset : kGreatFactor;
    return term.second >= great || term.second <= -great;
  });
}

/// Whether it only keeps low bits of its first operand, which wrapping leaves as they are.
bool keeps_low_bits(Opcode opcode, const Polynomial& right) {
  const std::int64_t constant = right.as_constant().value_or(0);
  if (opcode == Mod)
    return constant > 0 && std::has_single_bit(static_cast<std::uint64_t>(constant));
  return opcode == Cast || (opcode == And && constant > 0);
}

/// Whether a loop carries it, and only ever divides it, as the stride of a tree.
bool halves(const Value* value) {
  if (value->producer != nullptr || value->region == nullptr || value->region->owner == nullptr) {
    return false;
  }
  const Region& body = value->region->owner->body();
  const std::span<Value* const> carried = value->region->carried();
  const std::size_t at = position_in(carried, value);
  const Op* next = at < carried.size() ? body.yields[at]->producer : nullptr;
  return next != nullptr && (next->is(Shr) || next->is(FloorDiv)) &&
         next->operands[0] == body.carried()[at];
}

/// Of a carried int that starts as a positive constant, and that each iteration multiplies by one.
struct Growth {
  double start;
  double factor;

  /// How many iterations surely leave it below 2**63.
  std::int64_t safe_iterations() const {
    return static_cast<std::int64_t>(
        std::floor((62 - std::log2(start)) / std::log2(std::max(factor, 2.0))));
  }
};

std::optional<Growth> growth_of(const Op& loop, std::size_t at) {
  const Value* value = loop.body().carried()[at];
  const Op* next = loop.body().yields[at]->producer;
  if (value->type.scalar != Scalar::Int64 || next == nullptr || !(next->is(Mul) || next->is(Shl)))
    return {};
  const bool is_swapped = next->is(Mul) && next->operands[1] == value;
  const auto start = static_cast<double>(constant_integer(loop.initial()[at]).value_or(0));
  const auto step =
      static_cast<double>(constant_integer(next->operands[is_swapped ? 0 : 1]).value_or(0));
  if (next->operands[is_swapped ? 1 : 0] != value || start <= 0 || step <= 0) return {};
  return Growth{start, next->is(Mul) ? step : std::exp2(std::min(step, 64.0))};
}

/// Whether the loop ends before the value wraps, whatever the launch.
bool ends_before_wrapping(const Op& loop, std::size_t at, const Growth& growth) {
  const double start = growth.start;
  const double factor = growth.factor;
  if (loop.is(For)) {
    const auto first = constant_integer(loop.start());
    const auto stop = constant_integer(loop.stop());
    const auto step = constant_integer(loop.step());
    if (!first || !stop || step.value_or(0) == 0) return false;
    const double length = static_cast<double>(*stop) - static_cast<double>(*first);
    return length / static_cast<double>(*step) <= static_cast<double>(growth.safe_iterations());
  }
  const Region& test = *loop.regions[0];
  const auto is_power_of_two = [](double number) {
    return number == std::exp2(std::ilogb(number));
  };
  const auto bounds_it = [&](const Comparison& each) {
    const Value* limit = each.op->operands[each.holds ? 1 : 0];
    const bool is_order = each.op->is(Lt) || each.op->is(Le);
    if (!is_order || each.op->operands[each.holds ? 0 : 1] != test.carried()[at]) return false;
    if (const auto most = constant_integer(limit))
      return static_cast<double>(*most) * factor < 0x1p62;
    if (made_by(limit, GroupSize) != nullptr) return factor < 0x1p31;
    // A power of two that wrapped would stay below the limit, and the loop would never end.
    return is_power_of_two(start) && is_power_of_two(factor) && is_invariant(limit, loop) &&
           each.op == test.yields[0]->producer;
  };
  return std::ranges::any_of(comparisons_in(test.yields[0], true).known, bounds_it);
}

}  // namespace

int loop_depth(const Region* region) {
  int depth = 0;
  for (; region != nullptr && region->owner != nullptr; region = region->parent) {
    depth += region->owner->is_loop() ? 1 : 0;
  }
  return depth;
}

IndexPolynomials::IndexPolynomials(const Function& function, std::array<int, 3> threads,
                                   Arguments arguments)
    : function_(function),
      threads_(threads),
      arguments_(arguments),
      words_(function),
      written_(function, *function.body),
      uniformity_(Uniformity::among_threads(function, threads)) {
  for (const int axis : {2, 1, 0}) {
    program_.at(axis) = counter(word(axis, 1), Symbol::Role::Other);
    symbols_.back().differs_by_thread = false;
  }
  for (const int axis : {2, 1, 0}) {
    const Polynomial count = Polynomial::constant(threads.at(axis));
    thread_.at(axis) = counter(count, Symbol::Role::Thread);
    thread_index_ = thread_index_ * count + thread_.at(axis);
  }
}

Polynomial IndexPolynomials::add(Symbol symbol) {
  symbols_.push_back(std::move(symbol));
  return Polynomial::symbol(symbol_count() - 1);
}

Polynomial IndexPolynomials::word(int position, std::optional<std::int64_t> least) {
  const auto [entry, is_new] = word_symbols_.try_emplace(position);
  if (!is_new) return entry->second;
  Symbol symbol{.kind = Symbol::Kind::Word,
                .position = position,
                .is_data = !least && arguments_ == Arguments::Data,
                .has_argument = !least,
                .follows_from_launch = true,
                .differs_by_thread = false};
  if (least) symbol.at_least = {Polynomial::constant(*least)};
  return entry->second = add(std::move(symbol));
}

Polynomial IndexPolynomials::counter(const Polynomial& count, Symbol::Role role) {
  if (count.as_constant() == 1) return {};
  return add({.role = role, .at_least = {Polynomial{}}, .at_most = {count + -1}});
}

Polynomial IndexPolynomials::lane(int lanes) {
  if (lanes == 1) return {};
  const auto [entry, is_new] = lanes_.try_emplace(lanes);
  if (is_new) {
    entry->second = counter(Polynomial::constant(lanes), Symbol::Role::Lane);
    symbols_.back().differs_by_lane = true;
  }
  return entry->second;
}

Polynomial IndexPolynomials::iteration(const Op& loop) {
  const auto [entry, is_new] = iterations_.try_emplace(&loop);
  if (!is_new) return entry->second;
  return entry->second = add({.role = Symbol::Role::Iteration,
                              .loop = &loop,
                              .at_least = {Polynomial{}},
                              .differs_by_thread = false,
                              .depth = loop_depth(&loop.body())});
}

Polynomial IndexPolynomials::unknown(const Value* value, std::vector<Polynomial> at_least) {
  const Region* home = value->region;
  while (home != nullptr && home->owner != nullptr &&
         (!home->owner->is_loop() || is_invariant(value, *home->owner))) {
    home = home->parent;
  }
  const bool is_data = byte_size(value->type.scalar) == 8 && at_least.empty() && !halves(value);
  return add({.scalar = value->type.scalar,
              .at_least = std::move(at_least),
              .is_data = is_data,
              .differs_by_lane = value->type.is_vector(),
              .differs_by_thread = uniformity_.varies(value),
              .depth = loop_depth(home)});
}

Polynomial IndexPolynomials::function_of(Symbol symbol) {
  const auto [entry, is_new] =
      functions_.try_emplace({symbol.opcode, symbol.scalar, symbol.position, symbol.arguments});
  if (!is_new) return entry->second;
  symbol.kind = Symbol::Kind::Function;
  symbol.follows_from_launch = symbol.opcode != Load;
  const bool is_bounded = byte_size(symbol.scalar) < 8 ||
                          (symbol.opcode == Mod &&
                           is_natural_below(symbol.arguments[1].as_constant(), 4 * kGreatFactor));
  symbol.is_data = symbol.opcode == Load && !is_bounded;
  for (const Polynomial& argument : symbol.arguments) {
    symbol.is_data |=
        !is_bounded && argument.last_symbol([&](int at) { return symbols_[at].is_data; }) >= 0;
    symbol.has_argument |=
        argument.last_symbol([&](int at) { return symbols_[at].has_argument; }) >= 0;
    symbol.follows_from_launch &=
        argument.last_symbol([&](int at) { return !symbols_[at].follows_from_launch; }) < 0;
    symbol.differs_by_lane |=
        argument.last_symbol([&](int at) { return symbols_[at].differs_by_lane; }) >= 0;
  }
  return entry->second = add(std::move(symbol));
}

Polynomial IndexPolynomials::apply(Opcode opcode, const Polynomial& left, const Polynomial& right) {
  const Polynomial one = Polynomial::constant(1);
  const std::optional<std::int64_t> constant = right.as_constant();
  if (!left.is_valid || !right.is_valid) return {.is_valid = false};
  if (left.as_constant() && constant) {
    const std::array bits{static_cast<std::uint64_t>(left.constant_term()),
                          static_cast<std::uint64_t>(*constant)};
    return Polynomial::constant(
        static_cast<std::int64_t>(evaluate(opcode, Scalar::Int64, Scalar::Int64, bits)));
  }
  if (opcode == Add) return left + right;
  if (opcode == Sub) return left - right;
  if (opcode == Mul) return left * right;
  if (opcode == Shl && left != one) return left * apply(Shl, one, right);
  if (opcode == Shr && is_natural_below(constant, 60)) {
    return apply(FloorDiv, left, apply(Shl, one, right));
  }
  if (opcode == And && left.as_constant()) return apply(And, right, left);
  if (opcode == And && constant && std::has_single_bit(static_cast<std::uint64_t>(*constant + 1))) {
    return apply(Mod, left, right + 1);
  }
  if (has(opcode, kDivides) && constant == 1) {
    return opcode == FloorDiv || opcode == TruncDiv ? left : Polynomial{};
  }
  Symbol symbol{.opcode = opcode, .arguments = {left, right}};
  if (opcode == Min) symbol.at_most = symbol.arguments;
  if (opcode == Max) symbol.at_least = symbol.arguments;
  return function_of(std::move(symbol));
}

Polynomial IndexPolynomials::of(const Value* value, int depth) {
  if (const auto known = values_.find(value); known != values_.end()) return known->second;
  std::optional<Polynomial> found;
  if (const auto constant = constant_integer(value)) {
    found = Polynomial::constant(*constant);
  } else if (const auto position = words_.find(function_, value)) {
    const Op* query = value->producer;
    found = word(*position, query != nullptr ? std::optional(0) : std::nullopt);
  } else if (depth < kDeepestIndex) {
    found = value->producer != nullptr ? derive(*value->producer, depth + 1)
                                       : derive_carried(value, depth + 1);
  }
  return values_[value] = found && found->is_valid && !may_wrap(*found) ? *found : unknown(value);
}

Polynomial IndexPolynomials::compared(const Value* value, int depth) {
  Polynomial exact = of(value, depth);
  const int data = exact.last_symbol([&](int at) { return symbols_[at].is_data; });
  if (data < 0 || exact == Polynomial::symbol(data)) return exact;
  const auto [entry, is_new] = wrapped_.try_emplace(value);
  if (is_new) entry->second = unknown(value);
  return entry->second;
}

Polynomial IndexPolynomials::compared_index(const Op& loop) {
  const Polynomial start = compared(loop.start());
  if (start == of(loop.start())) return of(loop.body().arguments[0]);
  return start + compared(loop.step()) * iteration(loop);
}

Polynomial IndexPolynomials::room(const std::vector<Polynomial>& polynomials, bool are_compared) {
  std::set<Polynomial> rooms;
  const auto has_argument = [&](int at) { return symbols_[at].has_argument; };
  for (const Polynomial& polynomial : polynomials) {
    std::map<Polynomial::Product, Polynomial> weights;
    for (const auto& [product, factor] : polynomial.terms) {
      std::array<Polynomial::Product, 2> parts;
      for (const int at : product) {
        const Symbol& symbol = symbols_[at];
        parts.at(symbol.follows_from_launch ? 1 : 0).push_back(at);
        if (symbol.kind != Symbol::Kind::Function || symbol.follows_from_launch) continue;
        if (!rooms_.contains(at)) {
          rooms_[at] =
              room(symbol.arguments, !keeps_low_bits(symbol.opcode, symbol.arguments.back()));
        }
        rooms.insert(rooms_[at]);
      }
      weights[parts[0]].terms[parts[1]] = factor;
    }
    for (const auto& [product, weight] : weights) {
      const int last = weight.last_symbol(has_argument);
      const bool is_exact = polynomial == Polynomial::symbol(last);
      if (last < 0 || is_exact || (product.empty() && !are_compared)) continue;
      const std::int64_t great = product.empty() ? kGreatOffset : kGreatFactor;
      rooms.insert({weight + great, -weight + great});
    }
  }
  rooms.erase(Polynomial{});
  Polynomial least;
  for (const Polynomial& each : rooms) least = least.is_zero() ? each : apply(Min, least, each);
  return least;
}

std::optional<Polynomial> IndexPolynomials::derive(const Op& op, int depth) {
  if (!op.has(kPure) && !op.is(Load)) return {};
  const Type type = op.result()->type;
  if (!is_integer(type.scalar)) return {};
  const auto operand = [&](int at) { return of(op.operands[at], depth); };
  if (op.is(Splat)) return operand(0);
  if (op.is(Cast)) {
    const Scalar source = op.operands[0]->type.scalar;
    if (!is_integer(source)) return {};
    if (type.scalar == Scalar::Int64) return operand(0);
    return function_of({.opcode = Cast, .scalar = type.scalar, .arguments = {operand(0)}});
  }
  if (op.is(Load)) {
    const bool is_constant = op.buffer()->producer == nullptr && !written_.may_change(op.buffer());
    if (!is_constant || !is_true(op.mask())) return {};
    Symbol symbol{
        .opcode = Load, .scalar = type.scalar, .position = static_cast<int>(op.buffer()->id)};
    for (const Value* index : op.indices()) symbol.arguments.push_back(of(index, depth));
    return function_of(std::move(symbol));
  }
  if (type.scalar != Scalar::Int64) return {};
  const Polynomial group = Polynomial::constant(kSimdGroupSize);
  switch (op.opcode) {
    case ProgramId: return program_.at(op.numbers[0]);
    case LocalId: return thread_.at(op.numbers[0]);
    case GroupSize: return Polynomial::constant(threads_.at(op.numbers[0]));
    case SimdGroupId: return apply(FloorDiv, thread_index_, group);
    case SimdLaneId: return apply(Mod, thread_index_, group);
    case Iota: return lane(type.lanes);
    case Neg: return -operand(0);
    default: break;
  }
  if (op.form() != Form::Binary) return {};
  const Polynomial left = operand(0);
  if (op.is(Pow) && left.as_constant() == 2) return apply(Shl, left + -1, operand(1));
  const Polynomial right = operand(1);
  if (op.is(Add) || op.is(Sub) || op.is(Mul) || op.is(Shl) || keeps_low_bits(op.opcode, right)) {
    return apply(op.opcode, left, right);
  }
  const Polynomial first = compared(op.operands[0], depth);
  return apply(op.opcode, first, compared(op.operands[1], depth));
}

std::optional<Polynomial> IndexPolynomials::derive_carried(const Value* value, int depth) {
  if (value->region == nullptr || value->type.scalar != Scalar::Int64) return {};
  const Op& loop = *value->region->owner;
  const auto advance = [&](const Value* first, const Polynomial& step) {
    const Polynomial start = of(first, depth);
    return start + step * iteration(loop);
  };
  const std::span<Value* const> carried = value->region->carried();
  const std::size_t at = position_in(carried, value);
  if (at == carried.size()) return advance(loop.start(), of(loop.step(), depth));
  // The test of a `while` sees the same values as its body.
  if (value->region != &loop.body()) return of(loop.body().carried()[at], depth);

  if (loop.body().yields[at] == value) return of(loop.initial()[at], depth);
  const Op* next = loop.body().yields[at]->producer;
  if (next == nullptr || next->form() != Form::Binary) return {};
  const bool is_swapped = next->has(kCommutes) && next->operands[1] == value;
  const Value* step = next->operands[is_swapped ? 0 : 1];
  if (next->operands[is_swapped ? 1 : 0] != value || !is_invariant(step, loop)) return {};
  if (next->is(Add)) return advance(loop.initial()[at], of(step, depth));
  if (next->is(Sub)) return advance(loop.initial()[at], -of(step, depth));
  // The stride of a tree only grows, but a hash wraps.
  const std::optional<Growth> growth = growth_of(loop, at);
  if (!growth || !ends_before_wrapping(loop, at, *growth)) return {};
  return unknown(value, {of(loop.initial()[at])});
}

void IndexPolynomials::require(const Condition& condition, Conditions& known, int depth) const {
  const auto& [not_negative, proviso, room] = condition;
  if (proviso.as_constant().value_or(0) < 0) return;
  if (!not_negative.is_valid || not_negative.as_constant() || known.size() >= kMostKnown) return;
  known.push_back(condition);
  // What is below a minimum is below both of its operands.
  for (const auto& [product, factor] : not_negative.terms) {
    if (product.size() != 1 || depth == kDeepestTest) continue;
    const Symbol& limit = symbols_[product[0]];
    if (limit.kind != Symbol::Kind::Function || limit.opcode != (factor > 0 ? Min : Max)) continue;
    for (const Polynomial& argument : limit.arguments) {
      const Polynomial change = argument - Polynomial::symbol(product[0]);
      require({not_negative + change * Polynomial::constant(factor), proviso, room}, known,
              depth + 1);
    }
  }
}

void IndexPolynomials::assume(const Value* condition, bool holds, Conditions& known) {
  const Polynomial always;
  for (const Comparison& each : comparisons_in(condition, holds).known) {
    const Polynomial left = compared(each.op->operands[0]);
    const Polynomial right = compared(each.op->operands[1]);
    const Polynomial rise = right - left;
    const Polynomial spare = room({left, right}, true);
    if (each.op->is(Lt) || each.op->is(Le)) {
      require(
          {(each.holds ? rise : -rise) + (each.op->is(Lt) == each.holds ? -1 : 0), always, spare},
          known);
    } else if (each.op->is(Eq) == each.holds) {
      require({rise, always, spare}, known);
      require({-rise, always, spare}, known);
    }
  }
}

void IndexPolynomials::enter(const Op& loop, Conditions& known) {
  if (loop.is(While)) return assume(loop.regions[0]->yields[0], true, known);
  const Polynomial start = compared(loop.start());
  const Polynomial stop = compared(loop.stop());
  const Polynomial step = compared(loop.step());
  const Polynomial left = stop - compared_index(loop);
  const Polynomial ends = room({start, stop, step}, true);
  require({left + -1, step, ends}, known);
  require({-left + -1, -step, ends}, known);
  // A stride keeps growing in a launch whose loop is too short to wrap it.
  const std::int64_t direction = step.as_constant().value_or(0);
  for (std::size_t at = 0; direction != 0 && at < loop.results.size(); ++at) {
    const std::optional<Growth> growth = growth_of(loop, at);
    if (!growth || ends_before_wrapping(loop, at, *growth)) continue;
    const Polynomial spare =
        step * Polynomial::constant(growth->safe_iterations()) - (stop - start);
    require({of(loop.body().carried()[at]) - of(loop.initial()[at]), direction > 0 ? spare : -spare,
             ends},
            known);
  }
}

}  // namespace lanewise::analysis
