#include "emit/llvm/control.h"

#include <algorithm>
#include <optional>
#include <span>

#include "ir/constant.h"

namespace lanewise::llvm {
namespace {

using enum ir::Opcode;
using Operands = std::vector<Operand>;

/// The values that one block hands to the next.
struct Edge {
  Label from;
  Operands values;
};

std::string phis(const Operands& names, const Edge& first, const Edge& second) {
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

/// The distance from start to stop and the size of a step, both unsigned, so that a loop may come
/// close to either end of i64. LLVM folds most of this for a constant step.
struct Span {
  Operand entered;
  Operand distance;
  Operand stride;
};

Span span_of(Writer& out, const ir::Op& loop) {
  const Operand start = out.operand(loop.start());
  const Operand stop = out.operand(loop.stop());
  const Operand step = out.operand(loop.step());
  if (ir::constant_integer(loop.step()) > 0) {
    return {out.compare("icmp slt", start, stop), out.binary("sub", stop, start), step};
  }
  const Operand rises = out.compare("icmp sgt", step, out.int64(0));
  const Operand low = out.select(rises, start, stop);
  const Operand high = out.select(rises, stop, start);
  const Operand moves = out.compare("icmp ne", step, out.int64(0));
  return {out.binary("and", moves, out.compare("icmp slt", low, high)),
          out.binary("sub", high, low),
          out.select(rises, step, out.binary("sub", out.int64(0), step))};
}

/// The index after the last iteration, perhaps wrapped, unless finding it takes a real division.
std::optional<Operand> final_index(Writer& out, const ir::Op& loop, const Span& span) {
  const std::int64_t step = ir::constant_integer(loop.step()).value_or(0);
  if (step == 0) return std::nullopt;
  if (step == 1 || step == -1) return out.operand(loop.stop());
  const Operand one = out.int64(1);
  const Operand repeats = out.binary("udiv", out.binary("sub", span.distance, one), span.stride);
  const Operand covered = out.binary("mul", out.binary("add", repeats, one), out.int64(step));
  return out.binary("add", out.operand(loop.start()), covered);
}

class Control {
 public:
  Control(Writer& out, const Target& target, const ir::Op& op, const EmitRegion& emit_region)
      : out_(out), target_(target), op_(op), emit_region_(emit_region) {}

  void emit_if() {
    const Label if_true = out_.new_label();
    const Label if_false = out_.new_label();
    const Label after = out_.new_label();
    Expect expect = Expect::Either;
    if (is_cold(*op_.regions[0])) expect = Expect::False;
    if (is_cold(*op_.regions[1])) expect = Expect::True;
    out_.branch(out_.operand(op_.operands[0]), if_true, if_false, expect);
    const auto emit_branch = [&](Label label, const ir::Region& region) {
      out_.start_block(label);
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
    const std::optional<Operand> end = final_index(out_, op_, span);
    const Edge skipped = send(op_.initial());
    out_.branch(span.entered, head, after);

    out_.start_block(head);
    const std::size_t top = out_.place();
    const Operands carried = receive(op_.body().carried());
    const Operand index = receive(std::span(op_.body().arguments).first(1)).front();
    emit_region_(op_.body());

    const Edge repeated = send(op_.body().yields);
    const auto counter = [&](const Operand& name, const Operand& first, const Operand& next) {
      out_.insert(top, phis({name}, {skipped.from, {first}}, {repeated.from, {next}}));
    };
    const Operand next = out_.binary("add", index, out_.operand(op_.step()));
    counter(index, out_.operand(op_.start()), next);
    if (end) {
      out_.branch(out_.compare("icmp ne", next, *end), head, after);
    } else {
      const Operand left = out_.fresh(index.type);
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

    out_.start_block(head);
    const std::size_t top = out_.place();
    const ir::Region& test = *op_.regions[0];
    const Operands carried = receive(test.arguments);
    emit_region_(test);
    out_.branch(out_.operand(test.yields[0]), body, after);

    out_.start_block(body);
    unpack(op_.body().arguments, carried);
    emit_region_(op_.body());
    const Edge repeated = send(op_.body().yields);
    out_.jump(head);
    out_.insert(top, phis(carried, entered, repeated));
    out_.start_block(after);
    unpack(op_.results, carried);
  }

 private:
  /// On AVX2, LLVM would pack a mask into 16-bit lanes for a phi and unpack it afterwards. So it
  /// travels in the sign bits of floats, behind a fence that keeps LLVM from undoing that.
  bool travels_as_floats(ir::Type type) const {
    return type.scalar == ir::Scalar::Bool && target_.vector_bytes == 32 && type.lanes == 8;
  }

  Edge send(std::span<ir::Value* const> values) {
    Edge leaving{out_.current_block(), {}};
    for (const ir::Value* value : values) {
      Operand sent = out_.operand(value);
      if (travels_as_floats(value->type)) {
        sent = out_.convert("sext", sent, sent.type.with("i32"));
        sent = out_.fence(out_.convert("bitcast", sent, sent.type.with("float")));
      }
      leaving.values.push_back(std::move(sent));
    }
    return leaving;
  }

  /// Binds the values, and gives the names of the phis that must be inserted before this place.
  Operands receive(std::span<ir::Value* const> values) {
    Operands names;
    for (const ir::Value* value : values) {
      const LlvmType type = type_of(value->type);
      names.push_back(out_.fresh(travels_as_floats(value->type) ? type.with("float") : type));
    }
    unpack(values, names);
    return names;
  }

  void unpack(std::span<ir::Value* const> values, const Operands& names) {
    for (std::size_t index = 0; index < values.size(); ++index) {
      Operand value = names[index];
      if (travels_as_floats(values[index]->type)) {
        value = out_.convert("bitcast", value, value.type.with("i32"));
        value = out_.compare("icmp slt", value, out_.constant(value.type, 0));
      }
      out_.bind(values[index], value);
    }
  }

  void join(Label after, const Edge& first, const Edge& second) {
    out_.start_block(after);
    const std::size_t top = out_.place();
    out_.insert(top, phis(receive(op_.results), first, second));
  }

  Writer& out_;
  const Target& target_;
  const ir::Op& op_;
  const EmitRegion& emit_region_;
};

}  // namespace

void emit_control(Writer& out, const Target& target, const ir::Op& op,
                  const EmitRegion& emit_region) {
  Control control(out, target, op, emit_region);
  if (op.is(If)) control.emit_if();
  if (op.is(For)) control.emit_for();
  if (op.is(While)) control.emit_while();
}

}  // namespace lanewise::llvm
