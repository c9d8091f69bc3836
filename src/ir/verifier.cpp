#include "ir/verifier.h"

#include <string_view>
#include <vector>

#include "ir/constant.h"
#include "ir/verifier/rules.h"
#include "support/limits.h"
#include "support/text.h"

namespace lanewise::ir {
namespace {

using verifier::require;

bool is_well_formed(Type type) {
  if (type.scalar >= Scalar::WeakFloat) return false;
  if (type.is_matrix()) return is_float(type.scalar) && type.lanes == kMatrixSize;
  if (type.is_buffer()) return type.lanes == 1;
  return type.lanes >= 1 && type.lanes <= kMaxBlockLength;
}

std::string list_types(const Values& values) {
  std::string text;
  for (const Value* value : values) {
    text += concat(text.empty() ? "" : ", ", value != nullptr ? to_string(value->type) : "null");
  }
  return concat('(', text, ')');
}

class Verifier {
 public:
  explicit Verifier(const Function& function)
      : function_(function),
        states_(function.value_count(), State::Undefined),
        parameters_(function.value_count(), nullptr) {}

  void run() {
    try {
      check_function();
    } catch (const verifier::BrokenRule& broken) {
      fail(broken.what());
    }
  }

 private:
  enum class State : std::uint8_t { Undefined, InScope, OutOfScope };

  void check_function() {
    for (const Parameter& parameter : function_.parameters) check_parameter(parameter);
    require(function_.body != nullptr, "it has no body");
    require(function_.body->arguments.empty(), "its body takes arguments");
    require(function_.body->yields.empty(), "its body yields values");
    check_region(*function_.body, nullptr, nullptr);
  }

  [[noreturn]] void fail(std::string_view cause) const {
    std::string text = concat("invalid IR in kernel '", function_.name, "': ");
    if (op_ != nullptr) {
      text += concat(info(op_->opcode).mnemonic, list_types(op_->operands));
      if (!op_->results.empty()) text += concat(" -> ", list_types(op_->results));
      if (op_->location.line != 0) text += concat(" from line ", op_->location.line);
      text += ": ";
    }
    throw InvalidFunction(concat(text, cause), op_);
  }

  void check_value(const Value* value) const {
    require(value != nullptr, "a value is null");
    require(value->id < states_.size(), "a value belongs to another function");
    require(value->type.scalar != Scalar::WeakFloat, "a weak float was left without a type");
    require(is_well_formed(value->type), "a value's type is malformed");
  }

  void define(const Value* value, const Region* region, const Op* producer) {
    check_value(value);
    require(!value->is_constant, "a constant stands where a value is defined");
    require(states_[value->id] == State::Undefined, "a value is defined twice");
    require(value->region == region && value->producer == producer,
            "a value does not point back to where it is defined");
    states_[value->id] = State::InScope;
  }

  void use(const Value* value) const {
    check_value(value);
    if (value->is_constant) {
      require(!value->type.is_buffer(), "a buffer cannot be a constant");
      require(value->bits == wrap_bits(value->type.scalar, value->bits),
              "a constant has bits outside its type");
    } else {
      require(states_[value->id] == State::InScope, "it uses a value that is not in scope");
    }
  }

  void check_parameter(const Parameter& parameter) {
    define(parameter.value, nullptr, nullptr);
    parameters_[parameter.value->id] = &parameter;
    const Type type = parameter.value->type;
    if (type.is_buffer()) {
      require(parameter.rank >= -1 && parameter.rank <= kMaxRank, "a tensor has too many axes");
      require(!parameter.strided || parameter.rank >= 0, "a strided tensor needs a rank");
    } else {
      require(type == kBool || type == kInt || type == kFloat32 || type == kFloat64,
              "a parameter must be a buffer, bool, i64, f32 or f64");
      require(parameter.rank == -1 && !parameter.strided, "a scalar parameter has no axes");
    }
  }

  void check_region(const Region& region, const Op* owner, const Region* parent) {
    require(region.owner == owner && region.parent == parent,
            "a region does not point back to its owner");
    for (const Value* argument : region.arguments) define(argument, &region, nullptr);
    for (const Op* op : region.ops) check_op(*op, region);
    op_ = owner;
    for (const Value* value : region.yields) {
      use(value);
      require(!value->type.is_buffer(), "a buffer cannot pass through a yield");
    }
    for (const Value* argument : region.arguments) states_[argument->id] = State::OutOfScope;
    for (const Op* op : region.ops) {
      for (const Value* value : op->results) states_[value->id] = State::OutOfScope;
    }
  }

  void check_op(const Op& op, const Region& region) {
    op_ = &op;
    for (const Value* value : op.operands) use(value);
    verifier::check_arity(op);
    for (const Region* inner : op.regions) check_region(*inner, &op, &region);
    for (const Value* value : op.results) define(value, &region, &op);
    verifier::check_types(op, parameters_);
  }

  const Function& function_;
  const Op* op_ = nullptr;  ///< The op to blame.
  std::vector<State> states_;
  std::vector<const Parameter*> parameters_;  ///< By value id.
};

}  // namespace

void verify(const Function& function) {
  Verifier(function).run();
}

}  // namespace lanewise::ir
