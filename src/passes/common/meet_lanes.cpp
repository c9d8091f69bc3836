#include "passes/common/meet_lanes.h"

#include "support/limits.h"

namespace lanewise::passes::inline common {

using namespace ir;
using enum Opcode;

Value* LaneMeeting::meet(Opcode opcode, const Values& operands) const {
  return build.append(opcode, operands, {operands[0]->type})->result();
}

Value* LaneMeeting::reduce(Opcode opcode, Value* value) const {
  if (has_idle_lanes())
    value = build.select(active, value, build.identity(combiner(opcode), value->type));
  return meet(opcode, {value});
}

Value* LaneMeeting::any(Value* condition) const {
  if (active != nullptr) condition = build.bit_and(active, condition);
  return build.not_equal(meet(SimdMax, {build.cast(condition, Scalar::Int32)}), build.zero(kInt32));
}

Value* LaneMeeting::any_active() const {
  if (has_idle_lanes()) return any(build.boolean(true));
  return active != nullptr ? active : build.boolean(true);
}

Value* LaneMeeting::exchange(Opcode opcode, Value* value, Value* lane) const {
  Value* received = meet(opcode, {value, lane});
  if (!has_idle_lanes()) return received;
  return build.select(meet(opcode, {active, lane}), received, value);
}

Value* LaneMeeting::of_first_active(Value* value) const {
  Value* first = build.integer(0);
  if (has_idle_lanes()) {
    Value* lane = build.mod(build.make(ThreadIndex, kInt), build.integer(kSimdGroupSize));
    first = build.cast(reduce(SimdMin, build.cast(lane, Scalar::Int32)), kInt.scalar);
  }
  return meet(SimdBroadcast, {value, first});
}

/// Lanes disagree only where some have returned. Those ask for a constant, and have no say.
Value* LaneMeeting::choose_matrix(const Values& operands) const {
  if (operands[1]->is_constant) {
    return build.select(any(build.bit_not(operands[0])), operands[2], operands[1]);
  }
  return build.select(any(operands[0]), operands[1], operands[2]);
}

Values LaneMeeting::access_matrix(const Op& op, const Values& operands) const {
  const auto access = [&] {
    return build.append(op.opcode, operands, types_of(op.results))->results;
  };
  const auto skip = [&] {
    return op.results.empty() ? Values{} : Values{build.zero(op.result()->type)};
  };
  Value* is_wanted = any_active();
  build.append(SimdBarrier, {});
  Values results = build.branch(is_wanted, access, skip);
  build.append(SimdBarrier, {});
  return results;
}

Values LaneMeeting::rebuild(const Op& op, Values operands, const std::vector<bool>& agreed) const {
  const bool is_extremum = op.is(SimdMax) || op.is(SimdMin);
  if (op.is(SimdBarrier) || (is_extremum && agreed[0])) {
    build.append(SimdBarrier, {});
    return operands;
  }
  if (op.form() == Form::Collective) return {reduce(op.opcode, operands[0])};
  if (op.form() == Form::Exchange) return {exchange(op.opcode, operands[0], operands[1])};
  if (op.is(Select) && !agreed[0]) return {choose_matrix(operands)};

  for (std::size_t at = 0; at < operands.size(); ++at) {
    const bool is_number = operands[at]->type.kind == Kind::Number;
    if (is_number && !agreed[at]) operands[at] = of_first_active(operands[at]);
  }
  if (op.form() == Form::MatrixAccess) return access_matrix(op, operands);
  return {build.make(op.opcode, op.result()->type, operands)};
}

}  // namespace lanewise::passes::inline common
