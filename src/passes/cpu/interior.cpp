#include "passes/cpu/interior.h"

#include <algorithm>
#include <cstdlib>

#include "ir/constant.h"
#include "passes/cpu/thread_arithmetic.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using analysis::Affine;
using enum Opcode;

constexpr int kDeepestValue = 32;
constexpr int kDeepestPeriodic = 8;
constexpr std::size_t kMostTests = 32;
/// With unknowns and counts within `kFarthest`, and factors within `kSteepest`, no line wraps.
/// Farther ones leave no interior.
constexpr std::int64_t kFarthest = std::int64_t{1} << 42;
constexpr std::int64_t kSteepest = 1 << 14;
/// `x != 2` excludes a place near the start, and `x != n` one near the end.
constexpr std::int64_t kNearStart = 8;
constexpr std::int64_t kNarrowestTile = 4;

bool is_gentle(const Affine& form) {
  return analysis::is_modest(form) && std::ranges::all_of(form.terms, [](const auto& term) {
           return std::abs(term.second) <= kSteepest;
         });
}

Value* is_near(Builder& build, Value* value) {
  Value* shifted = build.cast(build.add(value, build.integer(kFarthest)), Scalar::UInt64);
  return build.less_equal(shifted, build.integer(shifted->type, 2 * kFarthest));
}

/// Whether a value is the corner of a tile, which a loop or the grid moves by a tile at a time.
bool steps_by_tiles(const Value* value) {
  analysis::AffineValues values;
  const Affine form = values.of(value);
  return !values.all_unknowns(form, [&](const Value* unknown) {
    const Op* loop = loop_of_index(unknown);
    if (loop == nullptr) return true;
    return std::abs(form.factor_of(analysis::AffineValues::unknown(unknown))) < kNarrowestTile &&
           constant_integer(loop->step()).value_or(kNarrowestTile) < kNarrowestTile;
  });
}

/// Whether a value is a sum of which a term is the position of a row of programs.
bool follows_rows(const Value* value) {
  analysis::AffineValues values;
  return !values.all_unknowns(values.of(value), [](const Value* unknown) {
    const Region* home = unknown->producer == nullptr ? unknown->region : nullptr;
    return home == nullptr || !home->owner->is(For) ||
           home->owner->loop_kind() != LoopKind::Independent;
  });
}

/// Whether a condition only asks where in its program a merged thread is.
bool is_periodic(const Value* condition, int depth = 0) {
  const Op* op = condition->producer;
  if (op == nullptr) {
    const Op* loop = condition->region != nullptr ? condition->region->owner : nullptr;
    return condition->is_constant ||
           (loop != nullptr && loop->is(For) && loop->start()->is_constant);
  }
  if (constant_divisor(*op) != 0) return takes_remainder(*op);
  return depth < kDeepestPeriodic && is_elementwise(op->opcode) &&
         std::ranges::all_of(
             op->operands, [&](const Value* part) { return is_periodic(part, depth + 1); });
}

int weight(const Region& region) {
  int total = 0;
  walk(region, [&](const Op& op) { total += op.is_loop() ? 100 : op.has(kPure) ? 1 : 4; });
  return total;
}

}  // namespace

const Op* find_sole_guard(const Region& region) {
  const Op* guard = nullptr;
  for (const Op* op : region.ops) {
    if (op->has(kPure) || op->form() == Form::Array) continue;
    if (guard != nullptr || !op->is(If)) return nullptr;
    guard = op;
  }
  return region.yields.empty() ? guard : nullptr;
}

Value* compute_ahead(Builder& build, Rewriter& copies, const Region& body, Value* old) {
  Bindings made;
  Value* result = recompute(build, old, made, [&](Value* value) {
    const bool is_missing =
        value->producer != nullptr && is_defined_in(value, body) && copies.lookup(value) == value;
    return is_missing ? nullptr : copies.lookup(value);
  });
  for (const auto& [value, fresh] : made) copies.bind(value, fresh);
  return result;
}

Interior::Interior(const Op& loop, Slopes slopes, const analysis::Facts& facts, bool is_short)
    : loop_(loop), facts_(facts), slopes_(std::move(slopes)) {
  if (const Op* guard = find_sole_guard(loop.body())) {
    for (const int side : {0, 1}) {
      if (guard->regions[1 - side]->ops.empty()) expect(guard->operands[0], side == 0, true);
    }
  }
  if (!is_short) visit(loop.body());
}

Interior Interior::of_program(const Op& threads, const analysis::Facts& facts) {
  Interior interior(threads, facts);
  interior.visit(threads.body());
  return interior;
}

/// Whether a value comes to an edge in some iterations, or some programs, and not in most.
bool Interior::crosses(const Line& moving, const Line& edge) const {
  if (!is_program_) return moving.slope != edge.slope;
  return edge.is_fixed() && !moving.is_fixed() &&
         std::ranges::any_of(moving.low.terms, [&](const auto& term) {
           return steps_by_tiles(unknowns_.at(term.first));
         });
}

void Interior::visit(const Region& region) {
  for (const Op* op : region.ops) {
    if (op->is(Min) || op->is(Max) || op->is(Abs)) line_of(op->result());
    if (op->form() == Form::Access) expect(op->mask(), true, false);
    if (op->is(Load) && loop_.loop_kind() == LoopKind::Programs) expect_inner_row(op->mask());
    if (op->is(Select) && op->result()->type == kInt) {
      // As in `x - 1 if x > 0 else 0`, the usual choice is the one that moves.
      const auto moves = [&](std::size_t at) { return !is_invariant(op->operands[at]); };
      if (moves(1) != moves(2)) expect(op->operands[0], moves(1), false);
      if (moves(1) && moves(2)) expect_away_from_edge(op->operands[0]);
    }
    if (op->is(If)) {
      const std::array weights{weight(*op->regions[0]), weight(*op->regions[1])};
      const auto is_loop = std::mem_fn(&Op::is_loop);
      const bool holds = weights[0] >= weights[1];
      // If the other side holds a loop, it is no mere edge.
      if (!contains(*op->regions[holds ? 1 : 0], is_loop)) expect(op->operands[0], holds, false);
    }
    for (const Region* inner : op->regions) visit(*inner);
  }
}

void Interior::expect(const Value* condition, bool holds, bool is_required, int depth) {
  const Op* op = condition->producer;
  if (op == nullptr || depth == kDeepestValue || !is_defined_in(condition, loop_.body()) ||
      tests_.size() >= kMostTests || outcomes_.contains(op)) {
    return;
  }
  if (op->is(Not) || op->is(Splat) || op->is(holds ? And : Or)) {
    for (const Value* part : op->operands)
      expect(part, holds != op->is(Not), is_required, depth + 1);
    return;
  }
  // A mask that some threads of every program look at is best true for all.
  const auto repeats = [](const Value* part) { return is_periodic(part); };
  if (holds && (op->is(Or) || op->is(Select)) && std::ranges::any_of(op->operands, repeats)) {
    for (const Value* part : std::span(op->operands).last(2)) expect(part, true, false, depth + 1);
    return;
  }
  if (op->form() != Form::Compare) return;
  const std::optional<Line> left = line_of(op->operands[0]);
  const std::optional<Line> right = line_of(op->operands[1]);
  if (!left || !right || !(crosses(*left, *right) || crosses(*right, *left))) return;
  // A range such as `j <= i`, for each `j` of an inner loop, leaves no interior.
  const bool is_exact = left->low == left->high && right->low == right->high;
  if (!is_exact && !left->is_fixed() && !right->is_fixed()) return;
  is_required &= is_exact && !left->is_clamped && !right->is_clamped;
  if (op->is(Lt) || op->is(Le)) {
    expect_less(holds ? *left : *right, holds ? *right : *left, op->is(Lt) == holds, is_required);
  } else if (is_required && op->is(Eq) == holds) {
    expect_less(*left, *right, 0, true);
    expect_less(*right, *left, 0, true);
  } else {
    if (!left->is_fixed() && !right->is_fixed()) return;
    holds = op->is(Ne);
    const Line& edge = left->is_fixed() ? *left : *right;
    const Line& moving = left->is_fixed() ? *right : *left;
    const bool is_start = edge.low.terms.empty() && edge.low.constant <= kNearStart;
    expect_less(is_start ? edge : moving, is_start ? moving : edge, 1, false);
  }
  outcomes_[op] = holds;
}

/// The rows in which a load's mask fails for all lanes alike have no interior.
void Interior::expect_inner_row(const Value* mask, int depth) {
  const Op* op = mask->producer;
  if (op == nullptr || depth == kDeepestValue || tests_.size() >= kMostTests ||
      outcomes_.contains(op))
    return;
  if (op->is(And)) {
    for (const Value* part : op->operands) expect_inner_row(part, depth + 1);
    const auto holds = [&](const Value* part) {
      return outcomes_.contains(part->producer) && outcomes_.at(part->producer) != 0;
    };
    if (std::ranges::all_of(op->operands, holds)) outcomes_[op] = 1;
  }
  if (!op->is(Lt) && !op->is(Le)) return;
  const std::optional<Line> less = line_of(op->operands[0]);
  const std::optional<Line> greater = line_of(op->operands[1]);
  if (!less || !greater || less->slope != 0 || greater->slope != 0 ||
      follows_rows(op->operands[0]) == follows_rows(op->operands[1])) {
    return;
  }
  expect_less(*less, *greater, op->is(Lt) ? 1 : 0, false);
  outcomes_[op] = 1;
}

void Interior::expect_away_from_edge(const Value* condition) {
  const Op* test = condition->producer;
  if (test == nullptr || test->form() != Form::Compare) return;
  const bool is_edge_first = is_invariant(test->operands[0]);
  if (is_edge_first == is_invariant(test->operands[1])) return;
  const Value* edge = test->operands[is_edge_first ? 0 : 1];
  const bool is_start = constant_integer(edge).value_or(INT64_MAX) <= kNearStart;
  expect(condition, is_start == is_edge_first, false);
}

void Interior::expect_less(const Line& less, const Line& greater, std::int64_t gap,
                           bool is_required) {
  const Test test{greater.low - less.high + -gap, greater.slope - less.slope, is_required};
  rest_on(less);
  rest_on(greater);
  for (Test& known : tests_) {
    if (known.slope != test.slope || known.margin.terms != test.margin.terms) continue;
    if (known.is_required != is_required) continue;
    known.margin.constant = std::min(known.margin.constant, test.margin.constant);
    return;
  }
  tests_.push_back(test);
}

void Interior::rest_on(const Line& line) {
  for (const Affine* side : {&line.low, &line.high}) {
    for (const auto& term : side->terms) compared_.insert(term.first);
  }
}

bool Interior::is_invariant(const Value* value, int depth) {
  if (const auto slope = slopes_.find(value); slope != slopes_.end()) return slope->second == 0;
  if (!is_defined_in(value, loop_.body())) return true;
  if (const auto known = invariant_.find(value); known != invariant_.end()) return known->second;
  const Op* op = value->producer;
  const auto is_too = [&](const Value* operand) { return is_invariant(operand, depth + 1); };
  const bool result = op != nullptr && depth < kDeepestValue && is_elementwise(op->opcode) &&
                      std::ranges::all_of(op->operands, is_too);
  return invariant_[value] = result;
}

std::optional<Interior::Line> Interior::line_of(Value* value, int depth) {
  if (value->type != kInt || depth == kDeepestValue) return std::nullopt;
  if (const auto known = lines_.find(value); known != lines_.end()) return known->second;
  std::optional<Line> line = derive(value, depth + 1);
  if (const analysis::Interval range = facts_.range(value);
      !line && is_program_ && !range.is_empty() && range.within({-kSteepest, kSteepest})) {
    line = Line{0, {{}, range.low}, {{}, range.high}};
  }
  if (line &&
      (std::abs(line->slope) > kSteepest || !is_gentle(line->low) || !is_gentle(line->high)))
    line.reset();
  return lines_[value] = line;
}

std::optional<Interior::Line> Interior::derive(Value* value, int depth) {
  if (const Affine constant{{}, constant_integer(value).value_or(INT64_MAX)}; is_gentle(constant))
    return Line{0, constant, constant};
  if (slopes_.contains(value) || is_invariant(value)) {
    const int number = analysis::AffineValues::unknown(value);
    unknowns_[number] = value;
    const Affine unknown{{{number, 1}}};
    return Line{slopes_.contains(value) ? slopes_.at(value) : 0, unknown, unknown};
  }
  const Op* op = value->producer;
  if (op == nullptr) {
    const Op& inner = *value->region->owner;
    if (!inner.is(For) || value != value->region->arguments[0] ||
        constant_integer(inner.step()).value_or(0) <= 0) {
      return std::nullopt;
    }
    const std::optional<Line> start = line_of(inner.start(), depth);
    const std::optional<Line> stop = line_of(inner.stop(), depth);
    if (!start || !stop || start->slope != stop->slope) return std::nullopt;
    rest_on(*start);
    rest_on(*stop);
    return Line{start->slope, start->low, stop->high + -1, start->is_clamped || stop->is_clamped};
  }
  if (op->is(Select)) {
    const auto known = outcomes_.find(op->operands[0]->producer);
    if (known == outcomes_.end()) return std::nullopt;
    std::optional<Line> chosen = line_of(op->operands[known->second != 0 ? 1 : 2], depth);
    if (chosen) chosen->is_clamped = true;
    return chosen;
  }
  if (op->is(Abs)) {
    const std::optional<Line> mirrored = line_of(op->operands[0], depth);
    return mirrored ? pass_clamp(*op, *mirrored, Line{}) : std::nullopt;
  }
  if (!op->is(Add) && !op->is(Sub) && !op->is(Mul) && !op->is(Min) && !op->is(Max)) {
    return std::nullopt;
  }
  const std::optional<Line> first = line_of(op->operands[0], depth);
  const std::optional<Line> second = line_of(op->operands[1], depth);
  if (!first || !second) return std::nullopt;
  if (op->is(Min) || op->is(Max)) return pass_clamp(*op, *first, *second);
  const auto scaled = [](const Line& line, std::int64_t factor) {
    return Line{line.slope * factor, (factor < 0 ? line.high : line.low) * factor,
                (factor < 0 ? line.low : line.high) * factor, line.is_clamped};
  };
  if (op->is(Mul)) {
    if (!second->is_fixed() || !second->low.terms.empty()) return std::nullopt;
    Line product = scaled(*first, second->low.constant);
    product.is_clamped |= second->is_clamped;
    return product;
  }
  const Line other = scaled(*second, op->is(Add) ? 1 : -1);
  return Line{first->slope + other.slope, first->low + other.low, first->high + other.high,
              first->is_clamped || other.is_clamped};
}

std::optional<Interior::Line> Interior::pass_clamp(const Op& op, const Line& first,
                                                   const Line& second) {
  const bool keeps_first = second.is_fixed();
  Line moving = keeps_first ? first : second;
  const Line& edge = keeps_first ? second : first;
  if (!crosses(moving, edge) || !edge.is_fixed() || tests_.size() >= kMostTests)
    return std::nullopt;
  expect_less(op.is(Min) ? moving : edge, op.is(Min) ? edge : moving, 0, false);
  outcomes_[&op] = keeps_first ? 0 : 1;
  moving.is_clamped = true;
  return moving;
}

Value* Interior::outcome(Function& function, const Op& op) const {
  const auto known = outcomes_.find(&op);
  if (known == outcomes_.end()) return nullptr;
  return op.result()->type == kBool ? function.constant(kBool, known->second)
                                    : op.operands[known->second];
}

Value* Interior::margin_of(Builder& build, const AtStart& at_start, const Test& test) const {
  Value* margin = build.integer(test.margin.constant);
  for (const auto& [number, factor] : test.margin.terms)
    margin = build.add(margin, build.mul(at_start(unknowns_.at(number)), build.integer(factor)));
  return margin;
}

/// Those that cancel in a margin may still have wrapped both of its sides.
Value* Interior::are_unknowns_near(Builder& build, const AtStart& at_start) const {
  Value* are_near = build.boolean(true);
  for (const int number : compared_) {
    // A fact holds where its value is defined, which for one in a branch may not be here.
    Value* unknown = unknowns_.at(number);
    const bool is_sure = unknown->region == &loop_.body() || !is_defined_in(unknown, loop_.body());
    if (is_sure && facts_.range(unknown).within({-kFarthest, kFarthest})) continue;
    are_near = build.bit_and(are_near, is_near(build, at_start(unknown)));
  }
  return are_near;
}

Value* Interior::is_inside(Builder& build, const AtStart& at_start) const {
  Value* holds = are_unknowns_near(build, at_start);
  for (const Test& test : tests_) {
    holds =
        build.bit_and(holds, build.less_equal(build.integer(0), margin_of(build, at_start, test)));
  }
  return holds;
}

Interior::Run Interior::solve(Builder& build, const AtStart& at_start, Value* count,
                              bool only_required) const {
  Value* zero = build.integer(0);
  Run run{zero, count};
  Value* is_sound = nullptr;
  for (const Test& test : tests_) {
    if (only_required && !test.is_required) continue;
    const std::int64_t slope = test.slope;
    Value* margin = margin_of(build, at_start, test);
    if (slope == 0) run.end = build.select(build.less(margin, zero), zero, run.end);
    Value* steps =
        build.floor_div(margin, build.integer(std::max<std::int64_t>(std::abs(slope), 1)));
    if (slope > 0) run.begin = build.max(run.begin, build.sub(zero, steps));
    if (slope < 0) run.end = build.min(run.end, build.add(steps, build.integer(1)));
    const analysis::Interval indices = facts_.range(loop_.body().arguments[0]);
    is_sound =
        indices.within({-kFarthest, kFarthest}) ? build.boolean(true) : is_near(build, count);
  }
  if (is_sound == nullptr) return run;
  is_sound = build.bit_and(is_sound, are_unknowns_near(build, at_start));
  Value* begin = build.select(is_sound, build.min(run.begin, count), zero);
  if (run.begin == zero) begin = zero;
  return {begin, build.select(is_sound, build.max(run.end, begin), only_required ? count : zero)};
}

Interior::Run Interior::interior(Builder& build, const AtStart& at_start, Value* count) const {
  return solve(build, at_start, count, false);
}

Interior::Run Interior::active(Builder& build, const AtStart& at_start, Value* count) const {
  return solve(build, at_start, count, true);
}

}  // namespace lanewise::passes::cpu
