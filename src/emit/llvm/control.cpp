#include "emit/llvm/control.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <optional>
#include <span>

#include "ir/constant.h"

namespace lanewise::emit::llvm {
namespace {

using enum ir::Opcode;
using LlvmValues = std::vector<LlvmValue>;

/// The values that one block hands to the next.
struct Edge {
  Label from;
  LlvmValues values;
};

std::string phis(const LlvmValues& names, const Edge& first, const Edge& second) {
  std::string text;
  for (std::size_t index = 0; index < names.size(); ++index) {
    text += concat("  ", names[index].name, " = phi ", names[index].type, " [",
                   first.values[index].name, ", ", first.from, "], [", second.values[index].name,
                   ", ", second.from, "]\n");
  }
  return text;
}

bool is_cold(const ir::Region& region) {
  return std::ranges::any_of(region.ops, [](const ir::Op* op) { return op->is(Fail); });
}

/// How a loop knows whether to run, and when to stop. Distances are unsigned, so that its index may
/// come close to either end of i64.
struct Span {
  LlvmValue entered;
  /// The index after the last iteration, perhaps wrapped. Null where finding it would take a real
  /// division: that loop counts its distance down by its stride.
  std::optional<LlvmValue> end;
  LlvmValue distance;
  LlvmValue stride;
};

Span span_of_constant_step(Writer& out, const ir::Op& loop, std::int64_t step) {
  const auto step_bits = static_cast<std::uint64_t>(step);
  const LlvmValue start = out.operand(loop.start());
  const LlvmValue stop = out.operand(loop.stop());
  const std::int64_t trips = ir::constant_trip_count(loop).value_or(0);
  // The greatest count stands for any greater one too.
  if (trips > 0 && trips < std::numeric_limits<std::int64_t>::max()) {
    const std::uint64_t end = loop.start()->bits + static_cast<std::uint64_t>(trips) * step_bits;
    return {out.constant(integer_type(1), 1), out.constant(start.type, end)};
  }
  const LlvmValue& low = step > 0 ? start : stop;
  const LlvmValue& high = step > 0 ? stop : start;
  const LlvmValue entered = out.compare("icmp slt", low, high);
  if (step == 1 || step == -1) return {entered, stop};
  const LlvmValue stride = out.constant(start.type, step > 0 ? step_bits : 0 - step_bits);
  const LlvmValue to_last = out.binary("sub", out.binary("sub", high, low), out.int64(1));
  const LlvmValue count = out.binary("add", out.binary("udiv", to_last, stride), out.int64(1));
  return {entered, out.binary("add", start, out.binary("mul", count, out.int64(step)))};
}

Span span_of(Writer& out, const ir::Op& loop) {
  const std::int64_t constant_step = ir::constant_integer(loop.step()).value_or(0);
  if (constant_step != 0) return span_of_constant_step(out, loop, constant_step);
  const LlvmValue start = out.operand(loop.start());
  const LlvmValue stop = out.operand(loop.stop());
  const LlvmValue step = out.operand(loop.step());
  const LlvmValue rises = out.compare("icmp sgt", step, out.int64(0));
  const LlvmValue low = out.select(rises, start, stop);
  const LlvmValue high = out.select(rises, stop, start);
  const LlvmValue moves = out.compare("icmp ne", step, out.int64(0));
  return {.entered = out.binary("and", moves, out.compare("icmp slt", low, high)),
          .distance = out.binary("sub", high, low),
          .stride = out.select(rises, step, out.binary("sub", out.int64(0), step))};
}

class Control {
 public:
  Control(Writer& out, const Target& target, const ir::Op& op, const EmitRegion& emit_region)
      : out_(out), target_(target), op_(op), emit_region_(emit_region) {}

  void emit_if() {
    const Label if_true = out_.new_label();
    const Label if_false = out_.new_label();
    const Label after = out_.new_label();
    Expect expect = op_.is_likely() ? Expect::True : Expect::Either;
    if (is_cold(*op_.regions[0])) expect = Expect::False;
    if (is_cold(*op_.regions[1])) expect = Expect::True;
    out_.branch(out_.operand(op_.operands[0]), if_true, if_false, expect);
    const auto emit_branch = [&](Label label, const ir::Region& region) {
      out_.start_basic_block(label);
      emit_region_(region);
      Edge leaving = send(region.yields);
      out_.jump(after);
      return leaving;
    };
    const Edge first = emit_branch(if_true, *op_.regions[0]);
    const Edge second = emit_branch(if_false, *op_.regions[1]);
    join(after, first, second);
  }

  /// The test stands at the loop's end, so that an iteration takes one branch.
  void emit_for() {
    const Label head = out_.new_label();
    const Label after = out_.new_label();
    const Span span = span_of(out_, op_);
    const Edge skipped = send(op_.initial());
    out_.branch(span.entered, head, after);

    out_.start_basic_block(head);
    const std::size_t top = out_.place();
    const LlvmValues carried = receive(op_.body().carried());
    const LlvmValue index = receive(std::span(op_.body().arguments).first(1)).front();
    // LLVM would spend most of its time on the inner loops' addresses as functions of this index.
    if (contains(op_.body(), std::mem_fn(&ir::Op::is_loop))) {
      out_.bind(op_.body().arguments[0], out_.hide(index, 'r'));
    }
    emit_region_(op_.body());

    const Edge repeated = send(op_.body().yields);
    const auto counter = [&](const LlvmValue& name, const LlvmValue& first, const LlvmValue& next) {
      out_.insert(top, phis({name}, {skipped.from, {first}}, {repeated.from, {next}}));
    };
    const LlvmValue next = out_.binary("add", index, out_.operand(op_.step()));
    counter(index, out_.operand(op_.start()), next);
    if (span.end) {
      out_.branch(out_.compare("icmp ne", next, *span.end), head, after);
    } else {
      const LlvmValue left = out_.fresh(index.type);
      counter(left, span.distance, out_.binary("sub", left, span.stride));
      out_.branch(out_.compare("icmp ugt", left, span.stride), head, after);
    }
    out_.insert(top, phis(carried, skipped, repeated));
    join(after, skipped, repeated);
  }

  void emit_while() {
    const Label head = out_.new_label();
    const Label body = out_.new_label();
    const Label after = out_.new_label();
    const Edge entered = send(op_.initial());
    out_.jump(head);

    out_.start_basic_block(head);
    const std::size_t top = out_.place();
    const ir::Region& test = *op_.regions[0];
    const LlvmValues carried = receive(test.arguments);
    emit_region_(test);
    out_.branch(out_.operand(test.yields[0]), body, after);

    out_.start_basic_block(body);
    unpack(op_.body().arguments, carried);
    emit_region_(op_.body());
    const Edge repeated = send(op_.body().yields);
    out_.jump(head);
    out_.insert(top, phis(carried, entered, repeated));
    out_.start_basic_block(after);
    unpack(op_.results, carried);
  }

 private:
  Edge send(std::span<ir::Value* const> values) {
    Edge leaving{out_.current_label(), {}};
    for (const ir::Value* value : values) {
      LlvmValue sent = out_.operand(value);
      if (travels_as_floats(target_, value->type)) {
        sent = out_.convert("sext", sent, sent.type.with("i32"));
        sent = out_.fence(out_.convert("bitcast", sent, sent.type.with("float")));
      }
      leaving.values.push_back(std::move(sent));
    }
    return leaving;
  }

  /// Binds the values, and gives the names of the phis that must be inserted before this place.
  LlvmValues receive(std::span<ir::Value* const> values) {
    LlvmValues names;
    for (const ir::Value* value : values) {
      const LlvmType type = type_of(value->type);
      names.push_back(
          out_.fresh(travels_as_floats(target_, value->type) ? type.with("float") : type));
    }
    unpack(values, names);
    return names;
  }

  void unpack(std::span<ir::Value* const> values, const LlvmValues& names) {
    for (std::size_t index = 0; index < values.size(); ++index) {
      LlvmValue value = names[index];
      if (travels_as_floats(target_, values[index]->type)) {
        value = out_.convert("bitcast", value, value.type.with("i32"));
        value = out_.compare("icmp slt", value, out_.constant(value.type, 0));
      }
      out_.bind(values[index], value);
    }
  }

  void join(Label after, const Edge& first, const Edge& second) {
    out_.start_basic_block(after);
    const std::size_t top = out_.place();
    out_.insert(top, phis(receive(op_.results), first, second));
  }

  Writer& out_;
  const Target& target_;
  const ir::Op& op_;
  const EmitRegion& emit_region_;
};

}  // namespace

bool travels_as_floats(const Target& target, ir::Type type) {
  const bool is_avx2 = target.is_x86() && target.vector_bytes == 32;
  return is_avx2 && type.scalar == ir::Scalar::Bool && type.lanes == 8;
}

void emit_control(Writer& out, const Target& target, const ir::Op& op,
                  const EmitRegion& emit_region) {
  Control control(out, target, op, emit_region);
  if (op.is(If)) control.emit_if();
  if (op.is(For)) control.emit_for();
  if (op.is(While)) control.emit_while();
}

}  // namespace lanewise::emit::llvm
