// Indices that are affine in each of a few sets of lanes: those that a clamp or a choice moves at
// an edge, and those of a vector that holds several short rows. A masked access serves each set.
#include <algorithm>
#include <utility>

#include "ir/constant.h"
#include "passes/cpu/vectorizer/widener.h"
#include "support/text.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

namespace {

constexpr std::size_t kMostCases = 4;
constexpr int kDeepestCase = 8;
/// Along one axis: back, none and forward.
constexpr std::int64_t kMostSteps = 3;

/// An index that is contiguous in all lanes, if it is so in those that a constant mask keeps.
Piece straighten(const Piece& index, const Piece& lanes) {
  const Op* kept = made_by(lanes.value, Lanes);
  if (kept == nullptr || index.offsets.empty()) return index;
  const auto first = std::ranges::find(kept->numbers, 1) - kept->numbers.begin();
  Piece straight = index;
  for (std::ptrdiff_t lane = 0; lane < std::ssize(index.offsets); ++lane) {
    straight.offsets[lane] = index.offsets[first] + lane - first;
    if (kept->numbers[lane] != 0 && straight.offsets[lane] != index.offsets[lane]) return index;
  }
  return straight;
}

}  // namespace

/// Of `rows * stride`, with a case for each run of lanes that are in one row.
std::vector<Widener::Case> Widener::cases_of_rows(const Bundle& rows, Value* stride) {
  const int lanes = bundles.shape.lanes;
  const Case nowhere{bundles.uniform(build.boolean(false)), bundles.uniform(build.integer(0)),
                     true};
  std::vector<Case> cases;
  for (std::size_t piece = 0; piece < rows.size(); ++piece) {
    const Numbers offsets = rows[piece].is_same() ? Numbers(lanes) : rows[piece].offsets;
    std::size_t count = 0;
    for (int lane = 0; lane < lanes; ++count) {
      if (count == kMostCases) return {};
      if (count == cases.size()) cases.push_back(nowhere);
      const std::int64_t row = offsets[lane];
      Numbers holds(lanes);
      for (; lane < lanes && offsets[lane] == row; ++lane) holds[lane] = 1;
      cases[count].holds[piece] = {build.make(Lanes, kBool.with_lanes(lanes), {}, holds)};
      cases[count].value[piece] = {
          build.mul(build.add(rows[piece].value, build.integer(row)), stride)};
    }
  }
  return cases;
}

/// Empty if there are too many. No lane is in two of them.
std::vector<Widener::Case> Widener::cases_of(Value* old, int depth) {
  const auto is_affine = [](const Bundle& each) {
    return std::ranges::all_of(each, &Piece::is_affine);
  };
  if (is_affine(get(old))) return {{bundles.uniform(build.boolean(true)), get(old)}};
  const Op* op = old->producer;
  if (op != nullptr && op->is(Abs) && is_affine(get(op->operands[0]))) {
    const Bundle value = get(op->operands[0]);
    const Bundle is_negative =
        bundles.apply(Lt, Scalar::Bool, {value, bundles.uniform(build.integer(0))},
                      {{facts_.range(op->operands[0]), analysis::Interval::exactly(0)}});
    return {{is_negative, bundles.apply(Neg, {value})}, {bundles.apply(Not, {is_negative}), value}};
  }
  if (op == nullptr || depth == kDeepestCase ||
      !(op->is(Add) || op->is(Sub) || op->is(Mul) || op->is(Min) || op->is(Max) ||
        op->is(Select))) {
    return {};
  }
  Value* left = op->operands[op->is(Select) ? 1 : 0];
  Value* right = op->operands.back();
  if (op->is(Mul) && !right->is_constant) {
    if (is_uniform(left)) std::swap(left, right);
    if (!is_uniform(right) || !is_affine(get(left))) return {};
    return cases_of_rows(get(left), lookup(right));
  }
  std::vector<Case> cases = cases_of(left, depth + 1);
  const std::vector<Case> others = cases.empty() ? cases : cases_of(right, depth + 1);
  if (others.empty()) return {};
  if (op->is(Add) || op->is(Sub) || op->is(Mul)) {
    if (cases.size() > 1 && others.size() > 1) return {};
    return combine_cases(*op, cases, others);
  }
  if (cases.size() + others.size() > kMostCases) return {};
  // The lanes of one case are affine, and so compare more cheaply than the whole operand's.
  const auto takes_left = [&](const Bundle& of_left, const Bundle& of_right) {
    if (op->is(Select)) return get(op->operands[0]);
    const std::array ranges{facts_.range(left), facts_.range(right)};
    return op->is(Min)
               ? bundles.apply(Le, Scalar::Bool, {of_left, of_right}, {{ranges[0], ranges[1]}})
               : bundles.apply(Le, Scalar::Bool, {of_right, of_left}, {{ranges[1], ranges[0]}});
  };
  Bundle is_left = bundles.uniform(build.boolean(false));
  for (Case& each : cases) {
    each = {bundles.apply(And, {each.holds, takes_left(each.value, get(right))}), each.value};
    is_left = bundles.apply(Or, {is_left, each.holds});
  }
  if (op->is(Select)) is_left = get(op->operands[0]);
  for (const Case& each : others)
    cases.push_back({bundles.apply(And, {each.holds, bundles.apply(Not, {is_left})}), each.value});
  return cases;
}

/// Of an index that is contiguous but for a few small numbers, such as a step to a neighbour that
/// the data chooses. Each set of their values is a case.
std::vector<Widener::Case> Widener::cases_of_steps(Value* old, int depth) {
  if (std::ranges::all_of(get(old), &Piece::is_affine))
    return {{bundles.uniform(build.boolean(true)), get(old)}};
  std::vector<Case> cases;
  if (const analysis::Interval range = facts_.range(old);
      range.is_modest() && !range.is_empty() && range.high - range.low < kMostSteps) {
    for (std::int64_t step = range.low; step <= range.high; ++step) {
      const Bundle value = bundles.uniform(build.integer(step));
      cases.push_back(
          {bundles.apply(Eq, Scalar::Bool, {get(old), value}, {{range, range}}), value});
    }
    return cases;
  }
  const Op* op = old->producer;
  if (op == nullptr || depth == kDeepestCase || !(op->is(Add) || op->is(Sub) || op->is(Mul)))
    return {};
  const std::vector<Case> left = cases_of_steps(op->operands[0], depth + 1);
  return left.empty() ? left : combine_cases(*op, left, cases_of_steps(op->operands[1], depth + 1));
}

std::vector<Widener::Case> Widener::combine_cases(const Op& op, const std::vector<Case>& left,
                                                  const std::vector<Case>& right) {
  std::vector<Case> combined;
  if (std::ssize(left) * std::ssize(right) > kMostSteps * kMostSteps) return combined;
  for (const Case& first : left) {
    for (const Case& second : right) {
      combined.push_back({bundles.apply(And, {first.holds, second.holds}),
                          bundles.apply(op.opcode, {first.value, second.value}),
                          first.is_row || second.is_row});
      if (!std::ranges::all_of(combined.back().value, &Piece::is_affine)) return {};
    }
  }
  return combined;
}

bool Widener::access_piecewise(const Op& op, const Mask& lanes) {
  if (private_arrays_.contains(op.buffer())) return false;
  std::vector<Case> cases = cases_of(op.index());
  if (cases.empty() && op.is(Load) &&
      widening_.target.can_mask(byte_size(op.value()->type.scalar))) {
    cases = cases_of_steps(op.index());
    const auto is_contiguous = [](const Case& each) { return each.value[0].is_contiguous(); };
    if (std::ssize(cases) > bundles.shape.lanes || !std::ranges::all_of(cases, is_contiguous))
      return false;
  }
  // Of lanes that store to one element the highest must win, and only rows come in that order.
  if (cases.size() < 2 || (op.is(Store) && !std::ranges::all_of(cases, &Case::is_row)))
    return false;
  for (Case& each : cases) {
    for (std::size_t at = 0; at < each.value.size(); ++at) {
      each.value[at] = straighten(each.value[at], each.holds[at]);
      if (!each.value[at].is_same() && needs_gather(each.value[at])) return false;
    }
  }
  Remarks remarks = std::exchange(widening_.remarks, {});
  // Some lane reads the buffer, which is then not empty. That spares an edge's element its mask.
  const auto load_nearest = [&](Value* index) {
    Value* buffer = lookup(op.buffer());
    Value* last = build.sub(build.size(buffer), build.integer(1));
    return Piece{build.load(buffer, build.min(build.max(index, build.integer(0)), last))};
  };
  Bundle value = get(op.value());
  for (Case& each : cases) each.holds = bundles.apply(And, {lanes.lanes, each.holds});
  for (std::size_t at = 0; at < value.size(); ++at) {
    for (const Case& each : cases) {
      const Piece& index = each.value[at];
      const Piece& running = each.holds[at];
      if (is_false(running.value)) continue;
      if (op.is(Store)) {
        store_piece(op, index, running, value[at]);
        continue;
      }
      const Piece loaded = index.is_same() && lanes.never_empty && is_dense(op.buffer())
                               ? load_nearest(index.value)
                               : load_piece(op, index, running, value[at]);
      value[at] = {build.select(running.value, bundles.vector(loaded), bundles.vector(value[at]))};
    }
  }
  widening_.remarks = std::move(remarks);
  remark(op, concat(op.is(Load) ? "gathered in " : "scattered in ", cases.size(),
                    " parts, by plain moves"));
  if (op.is(Load)) set(op.result(), value);
  return true;
}

}  // namespace lanewise::passes::cpu::vectorizer
