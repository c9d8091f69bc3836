#include "passes/gpu/demote_doubles.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "passes/math/double_word.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::passes::gpu {
namespace {

using namespace ir;
using enum Opcode;

bool is_double(const Value* value) {
  return value->type.scalar == Scalar::Float64;
}

/// Empty unless the op shows that the user wants doubles.
std::string describe_demand(const Function& function, const Op& op) {
  if (op.has(kReads | kWrites) && is_double(op.buffer()) &&
      function.parameter_of(op.buffer()) != nullptr) {
    return concat('\'', function.name_of(op.buffer()), "' holds");
  }
  const bool is_mark = op.is(LocalArray) && op.numbers[0] == 0 && is_double(op.result());
  const bool needs_bits = op.is(Bitcast) && (is_double(op.operands[0]) || is_double(op.result()));
  return is_mark || needs_bits ? "this line needs" : "";
}

/// Each double becomes a UInt64 that holds a pair, so that it is still one value to a branch, a
/// loop, an array or a shuffle.
class Demoter : public Rewriter {
 public:
  explicit Demoter(Builder& builder) : Rewriter(builder) {
    Function& function = build.function;
    std::set<const Value*> needs_pair;
    const auto note = [&](const Values& used, bool is_narrowed) {
      for (Value* value : used) {
        if (!is_double(value)) continue;
        if (!is_narrowed) needs_pair.insert(value);
        if (value->is_constant) bind(value, pack(constant_pair(value)));
      }
    };
    walk(*function.body, [&](const Op& op) {
      note(op.operands, op.is(Cast) && is_float(op.result()->type.scalar));
      for (const Region* region : op.regions) note(region->yields, false);
    });
    // The host rounds a parameter that is only ever rounded, and passes the bits of any other.
    const Region& old = build.begin_body();
    for (Parameter& parameter : function.parameters) {
      if (parameter.value->type != kFloat64) continue;
      const Value* given = parameter.value;
      parameter.value = function.new_value(needs_pair.contains(given) ? kInt : kFloat32, nullptr);
      const math::Expr passed = wrap(parameter.value);
      bind(given, pack(passed.is_float32() ? math::Pair{passed, passed.constant(0)}
                                           : math::pair_from_double_bits(passed.bits())));
    }
    inline_region(old);
  }

 private:
  math::Expr wrap(Value* value) const { return {build, machine_, value}; }

  math::Pair constant_pair(Value* value) const {
    const math::Expr high = wrap(value).cast(Scalar::Float32);
    const bool has_rest = std::isfinite(constant_float(high.value()).value_or(0));
    return {high, has_rest ? (wrap(value) - high.cast(Scalar::Float64)).cast(Scalar::Float32)
                           : high.constant(0)};
  }

  Value* pack(const math::Pair& pair) {
    const auto word = [](math::Expr part) { return part.bits().cast(Scalar::UInt64); };
    Value* packed = ((word(pair.high) << 32) | word(pair.low)).value();
    parts_.insert_or_assign(packed, pair);
    return packed;
  }

  math::Pair unpack(Value* packed) const {
    if (const auto known = parts_.find(packed); known != parts_.end()) return known->second;
    const auto part = [](math::Expr word) { return word.cast(Scalar::UInt32).as_float(); };
    return {part(wrap(packed) >> 32), part(wrap(packed))};
  }

  Value* convert(const Op& cast, Value* operand) {
    const Scalar to = cast.result()->type.scalar;
    if (is_double(cast.operands[0])) {
      const math::Pair pair = unpack(operand);
      return (is_integer(to) ? math::pair_to_integer(pair, to) : pair.high.cast(to)).value();
    }
    if (is_integer(operand->type.scalar)) return pack(math::pair_from_integer(wrap(operand)));
    const math::Expr high = wrap(operand).cast(Scalar::Float32);
    return pack({high, high.constant(0)});
  }

  /// Null if the op has no form for pairs.
  Value* compute(const Op& op, const Values& operands) {
    if (op.is(Cast)) return convert(op, operands[0]);
    const auto pairs = mapped(operands, [&](Value* operand) { return unpack(operand); });
    if (op.form() == Form::Compare)
      return math::compare_pairs(op.opcode, pairs[0], pairs[1]).value();
    const std::optional<math::Pair> result = math::apply_to_pairs(op.opcode, pairs);
    return result ? pack(*result) : nullptr;
  }

  /// Builds the op with its doubles in the type `held`.
  Value* copy_as(const Op& op, const Values& operands, Scalar held) {
    Types types = types_of(op.results);
    if (!types.empty() && is_double(op.result())) types[0].scalar = held;
    const Op* copied = build.append(op.opcode, operands, types, op.numbers, op.text);
    return types.empty() ? nullptr : copied->result();
  }

  void rewrite(const Op& op) override {
    const bool gives_double = !op.results.empty() && is_double(op.result());
    if (!op.regions.empty() || op.form() == Form::BufferQuery ||
        (!gives_double && std::ranges::none_of(op.operands, is_double))) {
      copy(op);
      return;
    }
    Values operands = lookup(op.operands);
    const bool only_moves = op.is(Select) || op.is(Splat) || op.is(Load) || op.is(Store) ||
                            op.form() == Form::Array || op.form() == Form::Exchange;
    Value* result = nullptr;
    if (only_moves) {
      result = copy_as(op, operands, Scalar::UInt64);
    } else if (is_elementwise(op.opcode)) {
      result = compute(op, operands);
    }
    if (result == nullptr && !only_moves) {
      for (std::size_t at = 0; at < operands.size(); ++at) {
        if (is_double(op.operands[at])) operands[at] = unpack(operands[at]).high.value();
      }
      result = copy_as(op, operands, Scalar::Float32);
      if (gives_double) result = pack({wrap(result), wrap(result).constant(0)});
    }
    if (result != nullptr) bind(op.result(), result);
  }

  Target machine_{.has_fma = true};
  std::map<const Value*, math::Pair> parts_;
};

}  // namespace

void demote_doubles(Function& function, const GpuTarget& target) {
  if (target.has_float64) return;
  walk(*function.body, [&](const Op& op) {
    const std::string demand = describe_demand(function, op);
    if (demand.empty()) return;
    throw Error(ErrorKind::Device,
                concat(demand, " Float64, which ", target.name, " does not have"),
                function.span(op.location), "Use Float32, or another device.");
  });
  Builder build(function);
  const Demoter demoter(build);
}

}  // namespace lanewise::passes::gpu
