#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "ir/constant.h"
#include "ir/verifier/rules.h"
#include "support/text.h"

namespace lanewise::ir::verifier {
namespace {

using enum Opcode;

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

/// One rule for each form.
class TypeRules {
 public:
  TypeRules(const Op& op, std::span<const Parameter* const> parameters)
      : op_(op), parameters_(parameters) {}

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
      case Form::BlockReduction: check_block_reduction(op); break;
      case Form::Rearrange:
      case Form::BlockTake: check_moved_lanes(op); break;
      case Form::AlongAxis:
      case Form::Dot:
        require_domain(op);
        check_tile_arithmetic(op);
        break;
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
      case Form::Unpack: check_unpack(); break;
      case Form::GatherWords: check_gather_words(); break;
      case Form::MaskQuery: check_mask_query(op); break;
    }
  }

 private:
  Type operand(std::size_t position) const { return op_.operands[position]->type; }
  Type result() const { return op_.result()->type; }

  void require_result(Type type) const {
    if (result() != type) throw BrokenRule(concat("the result must be ", to_string(type)));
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
    if (!is_number(type) || !fits)
      throw BrokenRule(concat("it does not apply to ", to_string(type)));
  }

  void check_arithmetic(const Op& op, Type result_type) const {
    require_one_operand_type(op);
    require_domain(op);
    require(!is_narrow_dot(op.opcode) || operand(0).scalar == Scalar::Int32,
            "the operands must be i32");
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
    if (op.is(StreamStore)) {
      require(is_true(op.mask()) && !op.index()->type.is_vector(), "it stores a whole vector");
    }
    if (op.is(AtomicCas)) require(operand(3) == value, "the two values must have one type");
    if (op.is(Update)) {
      require(made_by(op.operands[3], Load) != nullptr && operand(3) == value,
              "the old value must be a load of the same type");
    }
    if (op.is(ReduceAnd) || op.is(ReduceOr) || op.is(ReduceXor)) {
      require(is_integer(value.scalar), "it takes integers");
    }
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

  void check_block_reduction(const Op& op) const {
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

  void check_unpack() const {
    for (const Type type : {operand(0), result()}) {
      require(is_number(type) && is_integer(type.scalar), "it cuts integers into integers");
    }
    require(result().lanes * bit_size(result().scalar) ==
                operand(0).lanes * bit_size(operand(0).scalar),
            "the result must hold the same bits");
    require(op_.is(Unpack) ? result().lanes > operand(0).lanes : result().lanes < operand(0).lanes,
            "an unpack must give more lanes, and a pack fewer");
  }

  void check_gather_words() const {
    require(operand(0).is_buffer(), "the first operand must be a tensor");
    require(is_number(operand(1)) && operand(1).scalar == Scalar::Int32, "the indices must be i32");
    require_result(operand(1).with(Scalar::UInt32));
  }

  void check_mask_query(const Op& op) const {
    require(is_mask(operand(0)) || (op.is(FirstLane) && operand(0) == kInt),
            "the operand must hold bools");
    require(!op.is(LaneBits) || operand(0).lanes <= 64, "the operand has too many lanes");
    require_result(op.is(Any) || op.is(All) ? kBool : kInt);
  }

  const Op& op_;
  std::span<const Parameter* const> parameters_;
};

}  // namespace

void check_types(const Op& op, std::span<const Parameter* const> parameters) {
  TypeRules(op, parameters).check_form(op);
}

}  // namespace lanewise::ir::verifier
