#include "ir/simplifier.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ir/identities.h"
#include "ir/written_buffers.h"

namespace lanewise::ir {

using namespace ir;

namespace {

struct ExpressionHash {
  std::size_t operator()(const Expression& expression) const {
    auto hash = static_cast<std::size_t>(expression.opcode);
    const auto mix = [&](std::size_t part) { hash = (hash ^ part) * 0x9e3779b97f4a7c15U; };
    mix(static_cast<std::size_t>(expression.type.scalar));
    for (const Value* operand : expression.operands) mix(operand->id);
    for (const std::int64_t number : expression.numbers) mix(static_cast<std::size_t>(number));
    return hash;
  }
};

/// Regions only grow at their ends, so whatever an enclosing region holds comes before this point.
bool is_in_scope(const Value* value, const Region* region) {
  return value->region == nullptr || encloses(*value->region, region);
}

/// What leaves a longer loop would not stay in a register, and LLVM's time grows with the number of
/// values that are alive across each block.
constexpr std::size_t kLongestLoopLeft = 256;

/// The region just outside the outermost loop in which no operand is defined.
Region* invariant_home(Region* region, const Values& operands) {
  Region* home = region;
  for (; region->parent != nullptr; region = region->parent) {
    if (std::ranges::find(operands, region, &Value::region) != operands.end()) break;
    if (region->ops.size() > kLongestLoopLeft) break;
    if (region->owner->is_loop()) home = region->parent;
  }
  return home;
}

/// Identities call back into the builder, so a long chain of ops could otherwise fill the stack.
constexpr int kMaxIdentityDepth = 48;

}  // namespace

struct Simplifier::State {
  WrittenBuffers written;
  std::unordered_map<Expression, Value*, ExpressionHash> known;
  int depth = 0;
};

Simplifier::Simplifier(Function& function)
    : Builder(function),
      state_(std::make_unique<State>(State{WrittenBuffers(function, *function.body)})) {}

Simplifier::~Simplifier() = default;

Value* Simplifier::make(Opcode opcode, Type type, Values operands, Numbers numbers) {
  if (has(opcode, kCommutes) && operands[0]->is_constant) std::swap(operands[0], operands[1]);
  const bool pure = has(opcode, kPure);
  const bool reads_constant_memory = opcode == Opcode::Load &&
                                     function.parameter_of(operands[0]) != nullptr &&
                                     !state_->written.may_change(operands[0]);
  Expression expression{opcode, type, std::move(operands), std::move(numbers)};
  const auto find_known = [&]() -> Value* {
    const auto found = state_->known.find(expression);
    return found != state_->known.end() && is_in_scope(found->second, region) ? found->second
                                                                              : nullptr;
  };
  if (Value* known = find_known()) return known;
  if (has(opcode, kCommutes) && !expression.operands[1]->is_constant) {
    std::swap(expression.operands[0], expression.operands[1]);
    if (Value* known = find_known()) return known;
    std::swap(expression.operands[0], expression.operands[1]);
  }

  Value* result = nullptr;
  if (state_->depth < kMaxIdentityDepth) {
    ++state_->depth;
    result = apply_identities(*this, expression);
    --state_->depth;
  }
  if (result == nullptr) {
    Region* const current = region;
    if (pure) region = invariant_home(region, expression.operands);
    result = Builder::make(opcode, type, expression.operands, expression.numbers);
    region = current;
  }
  if (pure || reads_constant_memory) state_->known.insert_or_assign(std::move(expression), result);
  return result;
}

}  // namespace lanewise::ir
