#include "analysis/comparisons.h"

#include "ir/constant.h"

namespace lanewise::analysis {
namespace {

using namespace ir;
using enum Opcode;

constexpr int kDeepestCondition = 8;

void collect(const Value* condition, bool holds, Comparisons& found, int depth) {
  const auto also = [&](const Value* part, bool value) { collect(part, value, found, depth + 1); };
  if (constant_integer(condition) == (holds ? 1 : 0)) return;
  const Op* op = condition->producer;
  if (op == nullptr || depth > kDeepestCondition) {
    found.say_everything = false;
    return;
  }
  if (op->is(Not) || op->is(Splat)) return also(op->operands[0], holds != op->is(Not));
  if (op->is(holds ? And : Or)) {
    for (const Value* operand : op->operands) also(operand, holds);
    return;
  }
  if (op->is(Select) || (op->is(If) && op->results.size() == 1)) {
    // This is how `and` and `or` arrive.
    const std::array sides = sides_of(condition);
    for (const int at : {0, 1}) {
      if (constant_integer(sides.at(1 - at)) != (holds ? 0 : 1)) continue;
      also(op->operands[0], at == 0);
      return also(sides.at(at), holds);
    }
  }
  if (op->form() == Form::Compare && op->operands[0]->type.scalar == Scalar::Int64) {
    found.known.push_back({op, holds});
  } else {
    found.say_everything = false;
  }
}

}  // namespace

Comparisons comparisons_in(const Value* condition, bool holds) {
  Comparisons found;
  collect(condition, holds, found, 0);
  return found;
}

}  // namespace lanewise::analysis
