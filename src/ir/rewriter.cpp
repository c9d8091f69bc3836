#include "ir/rewriter.h"

#include <utility>

#include "ir/constant.h"
#include "support/lists.h"

namespace lanewise::ir {
namespace {

class Cloner {
 public:
  explicit Cloner(const Function& source) : copies_(source.value_count()), target_(source.name) {
    target_.math = source.math;
    target_.is_stage = source.is_stage;
    target_.bounds = source.bounds;
    target_.files = source.files;
    target_.parameters = source.parameters;
    for (Parameter& parameter : target_.parameters) {
      parameter.value = define(parameter.value, nullptr);
    }
    fill(*source.body, target_.body);
  }

  Function take() { return std::move(target_); }

 private:
  Value* define(const Value* old, Region* region) {
    copies_[old->id] = target_.new_value(old->type, region);
    return copies_[old->id];
  }

  Values use(const Values& old) {
    return mapped(old, [&](const Value* value) {
      return value->is_constant ? target_.constant(value->type, value->bits) : copies_[value->id];
    });
  }

  void fill(const Region& source, Region* region) {
    for (const Value* argument : source.arguments) {
      region->arguments.push_back(define(argument, region));
    }
    for (const Op* old : source.ops) {
      Op* op = target_.new_op(old->opcode, old->location);
      op->operands = use(old->operands);
      op->numbers = old->numbers;
      op->text = old->text;
      for (const Region* inner : old->regions) fill(*inner, target_.new_region(op, region));
      for (const Value* result : old->results) {
        op->results.push_back(define(result, region));
        op->results.back()->producer = op;
      }
      region->ops.push_back(op);
    }
    region->yields = use(source.yields);
  }

  Values copies_;
  Function target_;
};

}  // namespace

void Rewriter::run() {
  Function& function = build.function;
  const Region* old = function.body;
  Region* fresh = function.new_region(nullptr, nullptr);
  build.region = fresh;
  inline_region(*old);
  function.body = fresh;
}

Values Rewriter::inline_region(const Region& source, std::span<Value* const> arguments) {
  bind(source.arguments, arguments);
  for (const Op* op : source.ops) {
    build.location = op->location;
    rewrite(*op);
  }
  return lookup(source.yields);
}

Values Rewriter::inline_iteration(const Op& loop, Value* index, const Values& carried) {
  return inline_region(loop.body(), chained(Values{index}, carried));
}

Values Rewriter::rebuild_control(const Op& op, Values operands, const Fill& fill) {
  Op* fresh = build.begin_control(op.opcode, std::move(operands));
  fresh->numbers = op.numbers;
  fresh->text = op.text;
  for (std::size_t index = 0; index < op.regions.size(); ++index) {
    Region* inner = build.region = fresh->regions[index];
    inner->yields = fill(*op.regions[index], inner->arguments);
  }
  return build.end_control(fresh);
}

Value* Rewriter::lookup(Value* old) const {
  Value* fresh = old->id < bound_.size() ? bound_[old->id] : nullptr;
  return fresh != nullptr ? fresh : old;
}

Values Rewriter::lookup(std::span<Value* const> old) const {
  return mapped(old, [&](Value* value) { return lookup(value); });
}

void Rewriter::bind(const Value* old, Value* fresh) {
  if (old->id >= bound_.size()) bound_.resize(build.function.value_count());
  bound_[old->id] = fresh;
}

void Rewriter::bind(std::span<Value* const> old, std::span<Value* const> fresh) {
  ensure(old.size() == fresh.size(), "a rewrite changed the number of values");
  for (std::size_t index = 0; index < old.size(); ++index) bind(old[index], fresh[index]);
}

void Rewriter::copy(const Op& op, Values operands) {
  if (op.is(Opcode::If) && operands[0]->is_constant) {
    bind(op.results, inline_region(*op.regions[is_true(operands[0]) ? 0 : 1]));
  } else if (!op.regions.empty()) {
    bind(op.results,
         rebuild_control(op, std::move(operands), std::bind_front(&Rewriter::inline_region, this)));
  } else if (op.has(kPure) || op.is(Opcode::Load)) {
    bind(op.result(), build.make(op.opcode, op.result()->type, std::move(operands), op.numbers));
  } else {
    const Types types = types_of(op.results);
    const Op* fresh = build.append(op.opcode, std::move(operands), types, op.numbers, op.text);
    bind(op.results, fresh->results);
  }
}

void Rewriter::copy_if(std::span<Op* const> ops, const std::function<bool(const Op&)>& test) {
  for (const Op* op : ops) {
    build.location = op->location;
    if (test(*op)) copy(*op);
  }
}

Value* recompute(Builder& build, Value* old, Bindings& known,
                 const std::function<Value*(Value*)>& given) {
  if (Value* fresh = given(old)) return fresh;
  if (const auto found = known.find(old); found != known.end()) return found->second;
  const Op& op = *old->producer;
  const auto operand = [&](Value* used) { return recompute(build, used, known, given); };
  return known[old] = build.make(op.opcode, old->type, mapped(op.operands, operand), op.numbers);
}

Function clone(const Function& function) {
  return Cloner(function).take();
}

}  // namespace lanewise::ir
