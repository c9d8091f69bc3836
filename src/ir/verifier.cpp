#include "ir/verifier.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>

#include "ir/constant.h"
#include "support/limits.h"
#include "support/text.h"

namespace lanewise::ir {
namespace {

using enum Opcode;

constexpr std::size_t kAnyNumber = std::numeric_limits<std::size_t>::max();
/// Far past what any device holds, and small enough that a size in bytes cannot overflow.
constexpr std::int64_t kMaxArrayLength = std::int64_t{1} << 40;

bool is_number(Type type) {
  return type.kind == Kind::Number;
}

bool is_scalar(Type type) {
  return is_number(type) && !type.is_vector();
}

bool is_mask(Type type) {
  return is_number(type) && type.scalar == Scalar::Bool;
}

bool is_computed_float(Scalar scalar) {
  return scalar == Scalar::Float32 || scalar == Scalar::Float64;
}

/// Whether `part` has one lane, or one for each lane of `whole`.
bool spans(Type part, Type whole) {
  return part.lanes == 1 || part.lanes == whole.lanes;
}

bool is_well_formed(Type type) {
  if (type.scalar >= Scalar::WeakFloat) return false;
  if (type.is_matrix()) return is_float(type.scalar) && type.lanes == kMatrixSize;
  if (type.is_buffer()) return type.lanes == 1;
  return type.lanes >= 1 && type.lanes <= kMaxBlockLength;
}

bool same_types(std::span<Value* const> left, std::span<Value* const> right) {
  return std::ranges::equal(left, right, {}, &Value::type, &Value::type);
}

/// The number of `{}` in a format, or nothing if it has a stray brace.
std::optional<std::size_t> count_fields(std::string_view format) {
  std::size_t fields = 0;
  for (std::size_t at = 0; at < format.size(); ++at) {
    if (format[at] != '{' && format[at] != '}') continue;
    const std::string_view pair = format.substr(at++, 2);
    if (pair == "{}") {
      ++fields;
    } else if (pair != "{{" && pair != "}}") {
      return std::nullopt;
    }
  }
  return fields;
}

std::string list_types(const Values& values) {
  std::string text;
  for (const Value* value : values) {
    text += concat(text.empty() ? "" : ", ", value != nullptr ? to_string(value->type) : "null");
  }
  return concat('(', text, ')');
}

/// How many of each part an op has.
struct Shape {
  std::size_t operands = 0;
  std::size_t optional_operands = 0;
  std::size_t results = 1;
  std::size_t numbers = 0;
  std::size_t regions = 0;
  bool text = false;
};

Shape shape_of(const Op& op) {
  const std::size_t result_if_read = op.has(kWrites) && !op.has(kAtomic) ? 0 : 1;
  switch (op.form()) {
    case Form::Query:
    case Form::Iota: return {};
    case Form::Unary:
    case Form::Convert:
    case Form::Splat:
    case Form::Fold:
    case Form::MaskQuery: return {.operands = 1};
    case Form::Binary:
    case Form::Compare:
    case Form::Extract:
    case Form::Permute: return {.operands = 2};
    case Form::Ternary:
    case Form::Select:
    case Form::MatrixMac: return {.operands = 3};
    case Form::AxisQuery: return {.numbers = 1};
    case Form::Array: return {.numbers = 1, .text = true};
    case Form::BufferQuery: return {.operands = 1, .numbers = op.is(Size) ? 0U : 1U};
    case Form::Access:
      return {.operands = op.is(AtomicCas) ? 5U : 4U,
              .optional_operands = kMaxRank - 1,
              .results = result_if_read};
    case Form::Barrier: return {.results = 0};
    case Form::Collective: return {.operands = 1};
    case Form::Exchange: return {.operands = 2};
    case Form::MatrixAccess: return {.operands = 4 - result_if_read, .results = result_if_read};
    case Form::If: return {.operands = 1, .results = kAnyNumber, .regions = 2};
    case Form::For:
      return {.operands = 3 + op.results.size(), .results = kAnyNumber, .numbers = 1, .regions = 1};
    case Form::While: return {.operands = op.results.size(), .results = kAnyNumber, .regions = 2};
    case Form::Exit: return {.results = 0};
    case Form::Assert: return {.operands = 1, .results = 0, .text = true};
    case Form::Print: return {.optional_operands = kMaxPrintedValues, .results = 0, .text = true};
    case Form::Report: {
      const std::size_t tested = op.is(CheckIndex) ? 3 : static_cast<std::size_t>(op.is(Check));
      return {.operands = tested, .optional_operands = kAnyNumber, .results = 0, .numbers = 1};
    }
    case Form::Lanes:
    case Form::Table: return {.numbers = kAnyNumber};
    case Form::Shuffle: return {.operands = 2, .numbers = kAnyNumber};
  }
  throw InternalError("an op of no known form");
}

class Verifier {
 public:
  explicit Verifier(const Function& function)
      : function_(function),
        states_(function.value_count(), State::Undefined),
        parameters_(function.value_count(), nullptr) {}

  void run() {
    for (const Parameter& parameter : function_.parameters) check_parameter(parameter);
    require(function_.body != nullptr, "it has no body");
    require(function_.body->arguments.empty(), "its body takes arguments");
    require(function_.body->yields.empty(), "its body yields values");
    check_region(*function_.body, nullptr, nullptr);
  }

 private:
  enum class State : std::uint8_t { Undefined, InScope, OutOfScope };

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

  void require(bool condition, const char* cause) const {
    if (!condition) fail(cause);
  }

  Type operand(std::size_t position) const { return op_->operands[position]->type; }
  Type result() const { return op_->result()->type; }

  // Scope.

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
    check_shape(op);
    for (const Region* inner : op.regions) check_region(*inner, &op, &region);
    for (const Value* value : op.results) define(value, &region, &op);
    check_form(op);
  }

  void require_count(std::size_t found, std::size_t wanted, const char* parts) const {
    if (wanted != kAnyNumber && found != wanted) {
      fail(concat("the number of ", parts, " must be ", wanted, ", not ", found));
    }
  }

  void check_shape(const Op& op) const {
    const Shape shape = shape_of(op);
    if (shape.optional_operands == 0) require_count(op.operands.size(), shape.operands, "operands");
    require(op.operands.size() >= shape.operands, "it has too few operands");
    require(op.operands.size() - shape.operands <= shape.optional_operands,
            "it has too many operands");
    require_count(op.results.size(), shape.results, "results");
    require_count(op.numbers.size(), shape.numbers, "number attributes");
    require_count(op.regions.size(), shape.regions, "regions");
    require(shape.text || op.text.empty(), "it takes no text attribute");
  }

  // One rule for each form. The counts are already known to be right.

  void check_form(const Op& op) const {
    switch (op.form()) {
      case Form::Unary:
      case Form::Binary:
      case Form::Ternary: check_arithmetic(op, operand(0)); break;
      case Form::Compare: check_arithmetic(op, operand(0).with(Scalar::Bool)); break;
      case Form::Select: check_select(); break;
      case Form::Convert: check_convert(op); break;
      case Form::Query: require_result(kInt); break;
      case Form::AxisQuery: check_axis_query(op); break;
      case Form::Array: check_array(op); break;
      case Form::BufferQuery: check_buffer_query(op); break;
      case Form::Access: check_access(op); break;
      case Form::Iota: check_iota(); break;
      case Form::Splat: check_splat(); break;
      case Form::Fold: check_fold(op); break;
      case Form::Collective:
      case Form::Exchange: check_collective(op); break;
      case Form::MatrixAccess: check_matrix_access(op); break;
      case Form::MatrixMac: check_matrix_mac(op); break;
      case Form::If: check_if(op); break;
      case Form::For: check_for(op); break;
      case Form::While: check_while(op); break;
      case Form::Barrier:
      case Form::Exit: break;
      case Form::Assert: require(operand(0) == kBool, "the condition must be one bool"); break;
      case Form::Print: check_print(op); break;
      case Form::Report: check_report(op); break;
      case Form::Lanes:
      case Form::Table: check_constants(op); break;
      case Form::Extract: check_extract(op); break;
      case Form::Shuffle: check_shuffle(op); break;
      case Form::Permute: check_permute(); break;
      case Form::MaskQuery: check_mask_query(op); break;
    }
  }

  void require_result(Type type) const {
    if (result() != type) fail(concat("the result must be ", to_string(type)));
  }

  void require_one_operand_type(const Op& op) const {
    for (const Value* value : op.operands) {
      require(value->type == operand(0), "the operands must have one type");
    }
  }

  /// The first operand must be of a type that the op's traits name.
  void require_domain(const Op& op) const {
    const Type type = operand(0);
    const bool fits = (type.scalar == Scalar::Bool && op.has(kOnBools)) ||
                      (is_integer(type.scalar) && op.has(kOnIntegers)) ||
                      (is_computed_float(type.scalar) && op.has(kOnFloats));
    if (!is_number(type) || !fits) fail(concat("it does not apply to ", to_string(type)));
  }

  void check_arithmetic(const Op& op, Type result_type) const {
    require_one_operand_type(op);
    require_domain(op);
    require_result(result_type);
  }

  void check_select() const {
    require(operand(1) == operand(2), "the two choices must have one type");
    require(!operand(1).is_buffer(), "a buffer cannot pass through a select");
    require(is_mask(operand(0)) && spans(operand(0), operand(1)),
            "the condition must be one bool, or one for each lane");
    require(!operand(1).is_matrix() || operand(0) == kBool, "one bool chooses between matrices");
    require_result(operand(1));
  }

  void check_convert(const Op& op) const {
    const Scalar from = operand(0).scalar;
    const Scalar to = result().scalar;
    require(op.is(Cast) ? !operand(0).is_buffer() : is_number(operand(0)),
            "it does not apply to this kind of value");
    require_result(operand(0).with(to));
    if (op.is(Bitcast)) {
      require(byte_size(from) == byte_size(to), "the two types must have one size");
      require(from != Scalar::Bool && to != Scalar::Bool, "a bool has no bits to keep");
    } else if (op.is(CastInRange)) {
      require(is_computed_float(from) && (to == Scalar::Int32 || to == Scalar::Int64),
              "it converts f32 or f64 to i32 or i64");
    }
  }

  void check_axis_query(const Op& op) const {
    require(op.numbers[0] >= 0 && op.numbers[0] < 3, "the axis must be 0, 1 or 2");
    require_result(kInt);
  }

  void check_array(const Op& op) const {
    require(result().is_buffer(), "the result must be a buffer");
    require(op.numbers[0] >= 0 && op.numbers[0] <= kMaxArrayLength, "the length is out of range");
  }

  void check_buffer_query(const Op& op) const {
    require(operand(0).is_buffer(), "the first operand must be a buffer");
    require_result(kInt);
    if (op.is(Size)) return;
    const Parameter* tensor = parameters_[op.buffer()->id];
    require(tensor != nullptr, "only a tensor has axes");
    require(op.numbers[0] >= 0 && op.numbers[0] < tensor->rank, "the tensor has no such axis");
    require(!op.is(Stride) || tensor->strided, "only a strided tensor has strides");
  }

  void check_access(const Op& op) const {
    const Type value = op.value()->type;
    require(operand(0).is_buffer(), "the first operand must be a buffer");
    require(!op.has(kWrites) || made_by(op.buffer(), Table) == nullptr, "a table is constant");
    require(is_number(value) && byte_size(value.scalar) == byte_size(operand(0).scalar),
            "the value must have the size of the buffer's element");
    require(is_mask(op.mask()->type) && spans(op.mask()->type, value),
            "the mask must be one bool, or one for each lane");
    check_indices(op);
    if (op.has(kAtomic | kReduces)) require(value.scalar != Scalar::Bool, "it takes no bool");
    if (op.has(kAtomic)) require(!value.is_vector(), "an atomic takes a scalar");
    if (op.is(AtomicCas)) require(operand(3) == value, "the two values must have one type");
    if (!op.results.empty()) require_result(value);
  }

  void check_indices(const Op& op) const {
    for (const Value* index : op.indices()) {
      const Type type = index->type;
      // Passes narrow a gather's indices where their range allows it.
      const bool is_narrowed = type.scalar == Scalar::Int32 && type.is_vector();
      require(is_number(type) && (type.scalar == Scalar::Int64 || is_narrowed),
              "an index must be i64");
      require(spans(type, op.value()->type), "an index must have one lane, or the value's lanes");
    }
    if (op.indices().size() == 1) return;
    const Parameter* tensor = parameters_[op.buffer()->id];
    require(tensor != nullptr && std::cmp_equal(op.indices().size(), tensor->rank),
            "it needs one index, or one for each axis of a tensor");
  }

  void check_iota() const {
    require(is_number(result()) && is_integer(result().scalar), "the result must hold integers");
  }

  void check_splat() const {
    require(!result().is_buffer(), "the result cannot be a buffer");
    require(operand(0) == result().element(), "the operand must be one element of the result");
  }

  void check_fold(const Op& op) const {
    require_domain(op);
    require_result(operand(0).element());
  }

  void check_collective(const Op& op) const {
    require(is_scalar(operand(0)), "the value must be a scalar");
    if (op.form() == Form::Exchange) {
      require(operand(1) == kInt, "the lane must be i64");
    } else {
      require_domain(op);
    }
    require_result(operand(0));
  }

  void require_matrix(Type type) const {
    require(type.is_matrix() && is_computed_float(type.scalar), "it needs a matrix of f32 or f64");
  }

  void check_matrix_access(const Op& op) const {
    require(operand(0).is_buffer() && is_float(operand(0).scalar), "it needs a buffer of floats");
    const Op* array = op.buffer()->producer;
    require(array == nullptr || array->is(SharedArray), "it needs a tensor or a shared array");
    require(operand(1) == kInt && operand(2) == kInt, "the offset and stride must be i64");
    require_matrix(op.is(MatrixLoad) ? result() : operand(3));
  }

  void check_matrix_mac(const Op& op) const {
    require_matrix(operand(0));
    require_one_operand_type(op);
    require_result(operand(0));
  }

  void check_if(const Op& op) const {
    require(operand(0) == kBool, "the condition must be one bool");
    for (const Region* region : op.regions) {
      require(region->arguments.empty(), "its regions take no arguments");
      require(same_types(region->yields, op.results), "each region must yield the results' types");
    }
  }

  void check_carried_values(const Op& loop) const {
    require(same_types(loop.initial(), loop.results),
            "the initial values must have the results' types");
    for (const Region* region : loop.regions) {
      require(same_types(region->carried(), loop.results), "a region must take the carried values");
    }
    require(same_types(loop.body().yields, loop.results), "the body must yield the carried values");
  }

  void check_for(const Op& op) const {
    require(operand(0) == kInt && operand(1) == kInt && operand(2) == kInt,
            "start, stop and step must be i64");
    require(op.numbers[0] >= 0 && op.numbers[0] <= static_cast<int>(LoopKind::SimdGroups),
            "there is no such kind of loop");
    const Values& arguments = op.body().arguments;
    require(!arguments.empty() && arguments[0]->type == kInt, "the body must take an i64 index");
    check_carried_values(op);
  }

  void check_while(const Op& op) const {
    const Values& test = op.regions[0]->yields;
    require(test.size() == 1 && test[0]->type == kBool, "the first region must yield one bool");
    check_carried_values(op);
  }

  void check_print(const Op& op) const {
    for (const Value* value : op.operands) require(is_scalar(value->type), "it prints scalars");
    require(count_fields(op.text) == op.operands.size(),
            "the format needs a {} for each operand, and other braces doubled");
  }

  void check_report(const Op& op) const {
    require(op.numbers[0] >= 0, "the site cannot be negative");
    for (const Value* value : op.operands) require(is_number(value->type), "it takes numbers");
    if (op.is(Check) || op.is(CheckIndex)) require(is_mask(operand(0)), "it must test bools");
    if (op.is(CheckIndex)) {
      require(is_integer(operand(1).scalar) && is_integer(operand(2).scalar),
              "the index and the limit must be integers");
    }
  }

  void check_constants(const Op& op) const {
    if (op.is(Table)) {
      require(result().is_buffer() && !op.numbers.empty(), "it gives a buffer with elements");
    } else {
      require(is_number(result()) && std::cmp_equal(op.numbers.size(), result().lanes),
              "it needs a number for each lane");
    }
    for (const std::int64_t number : op.numbers) {
      const auto bits = static_cast<std::uint64_t>(number);
      require(bits == wrap_bits(result().scalar, bits), "a number has bits outside its type");
    }
  }

  void check_extract(const Op& op) const {
    require(is_number(operand(0)), "the first operand must be a vector");
    require(operand(1) == kInt, "the lane must be i64");
    const std::int64_t lane = constant_integer(op.operands[1]).value_or(0);
    require(lane >= 0 && lane < operand(0).lanes, "the lane is out of range");
    require_result(operand(0).element());
  }

  void check_shuffle(const Op& op) const {
    require(is_number(operand(0)), "the operands must be vectors");
    require_one_operand_type(op);
    for (const std::int64_t lane : op.numbers) {
      require(lane >= 0 && lane / 2 < operand(0).lanes, "a lane is out of range");
    }
    require_result(operand(0).with_lanes(static_cast<int>(op.numbers.size())));
  }

  void check_permute() const {
    require(is_number(operand(0)) && operand(0).is_vector(), "the table must be a vector");
    require(is_number(operand(1)) && operand(1).scalar == Scalar::Int32, "the indices must be i32");
    require_result(operand(1).with(operand(0).scalar));
  }

  void check_mask_query(const Op& op) const {
    require(is_mask(operand(0)), "the operand must hold bools");
    require_result(op.is(FirstLane) ? kInt : kBool);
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
