#include "front/memory.h"

#include <unordered_set>

#include "front/arithmetic.h"
#include "front/comparison.h"
#include "front/types.h"
#include "ir/constant.h"
#include "ir/renewal.h"
#include "support/limits.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::front {

using namespace ir;

namespace {

using enum Opcode;

/// In a type without infinities, a value that loses a `max` or a `min` by far would become a NaN,
/// which wins.
Value* keep_losing(Builder& build, Opcode atomic, Scalar element, Value* value) {
  if (!is_narrow_float(element) || format_of(element).has_infinity) return value;
  const bool is_max = atomic == AtomicMax || atomic == ReduceMax;
  if (!is_max && atomic != AtomicMin && atomic != ReduceMin) return value;
  const float greatest = format_of(element).decode(format_of(element).overflow() - 1);
  return apply(build, combiner(atomic),
               {value, build.floating(kFloat32, is_max ? -greatest : greatest)});
}

std::int64_t byte_limit(Opcode opcode) {
  return opcode == SharedArray ? kMaxSharedBytes : kMaxLocalBytes;
}

[[noreturn]] void fail_too_large(const Builder& build, Opcode opcode, const std::string& amount) {
  const bool is_shared = opcode == SharedArray;
  fail_value(build,
             concat(is_shared ? "shared memory" : "local arrays", " of ", amount,
                    " would pass the limit of ", byte_limit(opcode), " bytes for each ",
                    is_shared ? "program" : "thread"),
             "Work on smaller tiles, or pass a tensor as scratch space.");
}

/// Gives every index the type of the widest, and returns that.
Type broadcast_indices(Builder& build, Values& indices, Type type) {
  for (Value*& index : indices) index = to_index(build, index, "an index");
  type = common_type(build, chained(indices, {build.zero(type)}));
  for (Value*& index : indices) index = convert(build, index, type);
  return type;
}

Values access_operands(Value* buffer, const Values& indices, Value* mask, Value* value) {
  return chained(Values{buffer, mask, value}, indices);
}

/// Whether loading `other` from an element of this type would give `other`.
bool survives_storage(Builder& build, Value* other, Scalar element) {
  const Scalar source = other->type.scalar;
  // A weak float takes the element's type, as it does in arithmetic.
  const bool is_held = computed_type(element) == element && promote(element, source) == element;
  if (source == element || (is_held && !is_integer(source))) return true;
  if (!other->is_constant) return false;
  Value* stored = build.cast(build.cast(other, element), computed_type(element));
  return is_true(compare(build, Eq, stored, other));
}

}  // namespace

Value* declare_array(Builder& build, Opcode opcode, Scalar element, std::int64_t length,
                     std::string name) {
  if (length < 1) fail_value(build, concat("an array needs at least 1 element, not ", length));
  if (length > byte_limit(opcode) / byte_size(element)) {
    fail_too_large(build, opcode, concat(length, ' ', user_name(element), " elements"));
  }
  // An open branch or loop joins the body only when it ends, so this comes before it.
  Builder outermost(build.function);
  outermost.location = build.location;
  return outermost.append(opcode, {}, {Type::buffer(element)}, {length, 1}, std::move(name))
      ->result();
}

Value* declare_scratch(Builder& build, Scalar element, std::int64_t length) {
  Builder outermost(build.function);
  outermost.location = build.location;
  return outermost.array(LocalArray, element, length, "block");
}

void renew_array(Builder& build, Value* array) {
  build.append(Store,
               access_operands(array, {build.integer(0)}, build.boolean(false),
                               build.zero(array->type.element())),
               {}, {}, std::string(kRenewal));
}

void check_arrays(Function& function) {
  std::unordered_set<const Value*> used;
  walk(*function.body, [&](const Op& op) {
    if (op.has(kReads | kWrites)) used.insert(op.buffer());
  });
  std::erase_if(function.body->ops, [&](const Op* op) {
    return op->form() == Form::Array && !used.contains(op->result());
  });

  Builder build(function);
  for (const Opcode opcode : {SharedArray, LocalArray}) {
    std::int64_t bytes = 0;
    for (const Op* op : function.body->ops) {
      if (!op->is(opcode) || op->numbers.size() == 1) continue;
      bytes += op->numbers[0] * byte_size(op->result()->type.scalar);
      build.location = op->location;
      if (bytes > byte_limit(opcode)) fail_too_large(build, opcode, concat(bytes, " bytes in all"));
    }
  }
}

void use_rank(Builder& build, const Value* tensor, int rank) {
  if (rank > kMaxRank) {
    fail_value(build, concat('\'', build.function.name_of(tensor), "' has ", rank,
                             " axes, and the limit is ", kMaxRank));
  }
  for (Parameter& parameter : build.function.parameters) {
    if (parameter.value == tensor) parameter.rank = rank;
  }
}

Value* load(Builder& build, Value* buffer, Values indices, Value* mask, Value* other) {
  const Scalar element = buffer->type.scalar;
  mask = to_mask(build, mask);
  const Type shape = common_type(build, Values{mask, other}).with(Scalar::Int64);
  const Type type = broadcast_indices(build, indices, shape).with(element);

  const bool is_direct = is_true(mask) || survives_storage(build, other, element);
  Value* fallback = is_direct ? convert(build, other, type) : build.zero(type);
  Value* loaded =
      widen(build, build.make(Load, type, access_operands(buffer, indices, mask, fallback)));
  return is_direct ? loaded : where(build, mask, loaded, other);
}

void store(Builder& build, Value* buffer, Values indices, Value* value, Value* mask) {
  mask = to_mask(build, mask);
  require_number(build, value, "a stored value");
  const Type index_type = broadcast_indices(build, indices, kInt);
  const int lanes = common_type(build, Values{build.zero(index_type), mask, value}).lanes;
  if (lanes != index_type.lanes) {
    fail_type(build, concat("a block of ", lanes, " elements cannot be stored to one element"),
              "Add lw.arange(...) to the pointer, or reduce the block with lw.sum.");
  }
  value = convert(build, value, index_type.with(buffer->type.scalar));
  build.append(Store, access_operands(buffer, indices, mask, value));
}

void write_back(Builder& build, Value* old, Value* value, std::string symbol) {
  if (const Op* widening = made_by(old, Cast)) old = widening->operands[0];
  const Op* load = made_by(old, Load);
  ensure(load != nullptr && old->region == build.region, "an update must follow its own load");
  store(build, load->buffer(), {load->indices().begin(), load->indices().end()}, value,
        load->mask());
  Op& stored = *build.region->ops.back();
  stored.opcode = Update;
  stored.operands.insert(stored.operands.begin() + 3, old);
  stored.text = std::move(symbol);
}

Value* update(Builder& build, Opcode opcode, Value* buffer, Value* index, const Values& values,
              Value* mask) {
  const std::string_view name = info(opcode).mnemonic;
  const Scalar element = buffer->type.scalar;
  if (element == Scalar::Bool) {
    fail_type(build, concat(name, " needs integers or floats, but '",
                            build.function.name_of(buffer), "' holds Bool"));
  }
  index = to_index(build, index, "an index");
  mask = to_mask(build, mask);
  if (!index->type.is_vector()) require_scalar(build, mask, concat("the mask of ", name));
  const Type type = index->type.with(element);
  Values operands{buffer, type.is_vector() ? mask : build.boolean(true)};
  for (Value* value : values) {
    if (!type.is_vector()) require_scalar(build, value, concat("the value of ", name));
    require_number(build, value, concat("the value of ", name));
    operands.push_back(convert(build, keep_losing(build, opcode, element, value), type));
  }
  operands.push_back(index);
  const Types types = has(opcode, kReduces) ? Types{} : Types{type};
  const Values old = build.branch(
      type.is_vector() ? build.boolean(true) : mask,
      [&] { return build.append(opcode, operands, types)->results; },
      [&] { return Values(types.size(), build.zero(type)); });
  return old.empty()
             ? nullptr
             : widen(build, is_true(mask) ? old[0] : build.select(mask, old[0], build.zero(type)));
}

}  // namespace lanewise::front
