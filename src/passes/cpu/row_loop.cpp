#include "passes/cpu/row_loop.h"

#include <algorithm>

#include "analysis/work.h"
#include "ir/constant.h"

namespace lanewise::passes::cpu {

using namespace ir;
using enum Opcode;

namespace {

constexpr std::int64_t kSteepest = 1 << 16;

bool is_modest(std::int64_t number) {
  return number >= -kSteepest && number <= kSteepest;
}

/// The plain additions within a branch on the number of owners, or null for any other op.
const Region* plain_additions(const Op& op) {
  if (!analysis::asks_for_sole_owner(op) || op.regions[0]->ops.empty()) return nullptr;
  const Op& last = *op.regions[0]->ops.back();
  const Op* test = last.is(If) ? made_by(last.operands[0], Lt) : nullptr;
  const bool has_owner = test != nullptr && made_by(test->operands[1], TaskOwners) != nullptr;
  return has_owner ? last.regions[0] : nullptr;
}

void extend(RowLoop::Stretches& stretches, Value* subject, Value* index, int lanes) {
  const Op* sum = made_by(index, Add);
  const std::int64_t offset = sum != nullptr ? constant_integer(sum->operands[1]).value_or(0) : 0;
  const bool is_near = offset != 0 && is_modest(offset);
  Value* base = is_near ? sum->operands[0] : index;
  const std::int64_t low = is_near ? offset : 0;
  const auto known = std::ranges::find_if(stretches, [&](const RowLoop::Stretch& each) {
    return each.subject == subject && each.base == base;
  });
  if (known == stretches.end()) return stretches.push_back({subject, base, low, low + lanes - 1});
  known->low = std::min(known->low, low);
  known->high = std::max(known->high, low + lanes - 1);
}

}  // namespace

std::optional<RowLoop> RowLoop::read(const Op& loop) {
  if (!loop.is(For) || !loop.results.empty() || constant_integer(loop.step()) <= 0)
    return std::nullopt;
  RowLoop row(loop);
  row.slopes_[loop.body().arguments[0]] = 1;
  const auto fits = [&](const Op* op) { return row.read_step(*op); };
  if (!std::ranges::all_of(loop.body().ops, fits) || row.stores.empty()) return std::nullopt;
  std::unordered_set<const Value*> seen;
  for (const Op* op : row.steps) {
    if (op->is(Store)) row.find_loads(op->value(), seen);
  }
  return row;
}

std::optional<std::int64_t> RowLoop::slope(const Value* value) const {
  if (!is_defined_in(value, loop.body())) return 0;
  const auto found = slopes_.find(value);
  return found != slopes_.end() ? std::optional(found->second) : std::nullopt;
}

bool RowLoop::is_look_up(const Op& op) const {
  return op.is(Load) && slope(op.result()) == 0;
}

void RowLoop::find_loads(const Value* value, std::unordered_set<const Value*>& seen) {
  const Op* op = value->producer;
  if (op == nullptr || slope(value) == 0 || !seen.insert(value).second) return;
  if (op->is(Load) && op->index()->type == kInt && slope(op->index()).value_or(0) != 0)
    extend(loads, op->buffer(), op->index(), value->type.lanes);
  for (const Value* operand : op->operands) find_loads(operand, seen);
}

bool RowLoop::read_step(const Op& op) {
  if (const Region* additions = plain_additions(op)) {
    const std::vector<Op*>& ops = op.regions[0]->ops;
    return std::all_of(ops.begin(), ops.end() - 1,
                       [&](const Op* each) { return read_value(*each); }) &&
           std::ranges::all_of(additions->ops,
                               [&](const Op* each) { return read_addition(*each); });
  }
  if (op.is(If)) {
    if (!op.results.empty() || !op.regions[1]->ops.empty()) return false;
    steps.push_back(&op);
    Check& check = checks[&op];
    if (slope(op.operands[0]) == 0) check.failure = op.operands[0];
    return check.failure != nullptr || read_test(op.operands[0], false, check);
  }
  if (op.is(Load) && op.buffer()->producer == nullptr && !op.result()->type.is_vector() &&
      is_true(op.mask()) && has_fixed_operands(op)) {
    slopes_[op.result()] = 0;
  }
  return read_value(op);
}

bool RowLoop::read_value(const Op& op) {
  steps.push_back(&op);
  if (!op.has(kPure)) return op.is(Load) && op.buffer()->producer == nullptr;
  if (const std::optional<std::int64_t> found = find_slope(op); found && is_modest(*found))
    slopes_[op.result()] = *found;
  return true;
}

bool RowLoop::read_addition(const Op& op) {
  if (!op.is(Store)) return read_value(op);
  steps.push_back(&op);
  extend(stores, op.buffer(), op.index(), op.value()->type.lanes);
  return op.buffer()->producer == nullptr && op.index()->type == kInt &&
         slope(op.index()).has_value();
}

bool RowLoop::read_test(Value* outcome, bool passing, Check& check) const {
  if (const Op* negation = made_by(outcome, Not))
    return read_test(negation->operands[0], !passing, check);
  if (const Op* both = made_by(outcome, passing ? And : Or)) {
    return read_test(both->operands[0], passing, check) &&
           read_test(both->operands[1], passing, check);
  }
  const Op* test = made_by(outcome, passing ? Lt : Le);
  if (test == nullptr) return false;
  const Op* word = made_by(test->operands[passing ? 0 : 1], Cast);
  Value* limit = test->operands[passing ? 1 : 0];
  if (word == nullptr || word->result()->type.scalar != Scalar::UInt64 ||
      !slope(word->operands[0]) || slope(limit) != 0) {
    return false;
  }
  extend(check.indices, limit, word->operands[0], 1);
  return true;
}

bool RowLoop::has_fixed_operands(const Op& op) const {
  return std::ranges::all_of(op.operands, [&](const Value* used) { return slope(used) == 0; });
}

std::optional<std::int64_t> RowLoop::find_slope(const Op& op) const {
  if (has_fixed_operands(op)) return 0;
  if (op.result()->type != kInt || op.operands.size() != 2) return std::nullopt;
  const std::optional<std::int64_t> left = slope(op.operands[0]);
  const std::optional<std::int64_t> right = slope(op.operands[1]);
  if (!left || !right) return std::nullopt;
  if (op.is(Add)) return *left + *right;
  if (op.is(Sub)) return *left - *right;
  const std::int64_t factor = constant_integer(op.operands[1]).value_or(INT64_MAX);
  if (op.is(Mul) && is_modest(factor)) return *left * factor;
  return std::nullopt;
}

}  // namespace lanewise::passes::cpu
