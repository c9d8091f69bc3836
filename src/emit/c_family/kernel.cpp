#include "emit/c_family/kernel.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/reductions.h"
#include "analysis/uniformity.h"
#include "emit/c_family/arithmetic.h"
#include "emit/c_family/body.h"
#include "emit/c_family/entry.h"
#include "ir/constant.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::emit::c_family {
namespace {

using namespace ir;
using enum Opcode;
using enum Scalar;

constexpr std::size_t kFailureDetails = std::tuple_size_v<decltype(Status::details)>;

/// The helper that gives an exchange's source lane, or combines two values.
std::string_view op_word(const Op& op) {
  switch (op.opcode) {
    case SimdBroadcast: return "broadcast";
    case SimdShuffleDown: return "down";
    case SimdShuffleXor: return "xor";
    case AtomicExchange: return "exchange";
    case AtomicCas: return "cas";
    case ReduceXor: return "toggle";
    default: return info(combiner(op.opcode)).mnemonic;
  }
}

class KernelWriter : public BodyWriter {
 public:
  KernelWriter(const Function& function, HelperLibrary& library, Names& names,
               const Storage& storage, const Assumptions& assumptions, const Listing& listing)
      : BodyWriter(function, library, names, &assumptions.facts, listing),
        storage_(storage),
        entry_(function, storage, library, names, assumptions.fills_every_block) {}

  Variant write_all(bool has_claims) {
    for (const Parameter& parameter : function.parameters) {
      if (!parameter.value->type.is_buffer() && is_used(parameter.value)) {
        define_narrowed(parameter.value, entry_.argument(parameter.value), parameter.name);
      }
    }
    const std::string body = write();
    Variant variant = entry_.finish(
        body, has_claims
                  ? "// It relies on what was proved of one launch's grid, sizes and integers.\n"
                  : "");
    variant.prints = contains(*function.body, having(Report));
    return variant;
  }

 private:
  void write_op(const Op& op) override {
    switch (op.form()) {
      case Form::Query:
      case Form::AxisQuery:
      case Form::BufferQuery: return write_query(op);
      case Form::Array: return;
      case Form::Access:
        return op.is(Load) ? write_load(op) : op.is(Store) ? write_store(op) : write_atomic(op);
      case Form::Barrier:
        return statement(library.expand(is_program_wide(op) ? "$barrier;" : "$simdBarrier;"));
      case Form::Collective:
      case Form::Exchange: return write_collective(op);
      case Form::Splat:
      case Form::MatrixMac:
      case Form::MatrixAccess: return write_matrix_op(op);
      case Form::Report: return op.is(Report) ? write_print(op) : write_check(op);
      case Form::Exit: return write_poll();
      default: break;
    }
    if (op.is(For) && library.target().is_cpu) find_sums(op);
    if (sums_.contains(&op)) return write_sum(op);
    BodyWriter::write_op(op);
  }

  // A CPU's compiler vectorises a loop over a sum only if it is told that it may regroup it.

  void find_sums(const Op& loop) {
    for (std::size_t at = 0; at < loop.results.size(); ++at) {
      if (!is_float(loop.results[at]->type.scalar)) continue;
      if (analysis::find_reduction(loop, at, function.math) != Add) continue;
      std::unordered_set<const Value*> states{loop.body().carried()[at]};
      const auto is_state = [&](const Value* value) { return states.contains(value); };
      for (const Op* op : loop.body().ops) {
        if (!(op->is(Add) || op->is(MulAdd)) || std::ranges::none_of(op->operands, is_state))
          continue;
        states.insert(op->result());
        sums_.insert(op);
      }
    }
  }

  void write_sum(const Op& op) {
    const Scalar type = op.result()->type.scalar;
    const std::string helper =
        library.helper(op.is(Add) ? "accumulate" : "accumulateProduct", {type});
    define(op.result(), call(helper, get_all(op.operands), type));
  }

  void define_narrowed(const Value* value, const Expression& expression, std::string_view name) {
    define(value, c_cast(library, expression, held_type(value)), name);
  }

  void write_query(const Op& op) {
    const int axis = op.numbers.empty() ? 0 : static_cast<int>(op.numbers[0]);
    if (op.is(ThreadIndex)) return define(op.result(), entry_.thread_index());
    if (op.is(LocalId)) return define(op.result(), entry_.local_id(axis));
    if (op.is(ProgramId)) {
      if (library.target().is_cpu) return define(op.result(), entry_.program_id(axis));
      return define_narrowed(op.result(), entry_.program_id(axis), concat("xyz"[axis]));
    }
    const Expression field = entry_.argument(op.result());
    define_narrowed(op.result(), field, field.text.substr(field.text.find('.') + 1));
  }

  // Memory.

  std::string element(const Op& access) {
    return concat(entry_.pointer(access.buffer()), '[', get(access.index()).text, ']');
  }

  void write_load(const Op& op) {
    Expression loaded{element(op), op.result()->type.scalar};
    if (loaded.type == Bool) loaded = infix(loaded, "!=", {"0"}, Bool);
    if (!is_true(op.mask())) loaded = choice(get(op.mask()), loaded, get(op.value()));
    define(op.result(), loaded);
  }

  void masked_statement(const Op& op, const std::string& text) {
    statement(is_true(op.mask()) ? text : concat("if (", get(op.mask()).text, ") ", text));
  }

  void write_store(const Op& op) {
    masked_statement(op, concat(element(op), " = ", get(op.value()).text, ';'));
  }

  /// Without 64-bit atomics, these can still be done to each half, since nothing sees them midway.
  bool goes_by_words(const Op& op) const {
    const Scalar type = op.value()->type.scalar;
    return !library.target().has_64_bit_atomics && byte_size(type) == 8 && is_integer(type) &&
           (op.is(ReduceSum) || op.is(ReduceAnd) || op.is(ReduceOr) || op.is(ReduceXor));
  }

  std::string_view atomic_helper(const Op& op, Scalar type) const {
    if (byte_size(type) < 4) return op.is(AtomicCas) ? "narrowSwap" : "narrowAtomic";
    if (op.is(AtomicCas)) return "swap";
    if (op.is(ReduceMul)) return "swappingAtomic";
    if (goes_by_words(op)) return op.is(ReduceSum) ? "addByWords" : "atomicByWords";
    const bool adds = op_word(op) == "add";
    if (op.is(AtomicExchange) || (adds && is_integer(type))) {
      return is_unsigned(type) ? "nativeAtomic" : "wordAtomic";
    }
    // CUDA's own addition flushes subnormals to zero.
    const bool adds_floats =
        adds && function.math == MathMode::Fast && library.spells("atomicAddFloat");
    return byte_size(type) == 4 && (is_integer(type) || adds_floats) ? "nativeAtomic"
                                                                     : "swappingAtomic";
  }

  void require_wide_atomics(const Op& op, Scalar type) {
    entry_.use_wide_atomics();
    if (library.target().has_64_bit_atomics) return;
    throw Error(ErrorKind::Device,
                concat('\'', function.name_of(op.buffer()), "' holds ", user_name(type),
                       ", on which ", library.target().name, " has no atomics"),
                function.span(op.location),
                concat("Use a type of 32 bits, or another device.",
                       op.text.empty() ? ""
                                       : " If no two threads update one element, write the "
                                         "assignment out, as in X[i] = X[i] * v."));
  }

  void write_atomic(const Op& op) {
    const Scalar type = op.value()->type.scalar;
    if (byte_size(type) == 8 && !goes_by_words(op)) require_wide_atomics(op, type);
    const Expression index = get(op.index());
    Expressions arguments = byte_size(type) < 4
                                ? entry_.bytes_and_offset(op.buffer(), index)
                                : Expressions{entry_.plain_pointer(op.buffer(), index)};
    const Expression value = get(op.value());
    arguments.push_back(value);
    if (op.is(AtomicCas)) arguments.push_back(get(op.operands[3]));
    const Use use{.type = type, .op = op_word(op), .space = Entry::space_of(op.buffer())};
    const Expression old = call(library.helper(atomic_helper(op, type), use), arguments, type);

    if (op.orders_memory()) statement(library.expand("$fence;"));
    if (op.has(kAtomic) && is_used(op.result())) {
      define(op.result(), is_true(op.mask()) ? old : choice(get(op.mask()), old, value), "old");
    } else {
      masked_statement(op, old.text + ';');
    }
    if (op.orders_memory()) statement(library.expand("$fence;"));
  }

  // Threads that meet.

  bool is_program_wide(const Op& op) const {
    return storage_.meets_in_memory || analysis::synchronizes(op);
  }

  std::string collective_helper(const Op& op) const {
    if (storage_.geometry.packed) return "blockReduce";
    const char* word = op.form() == Form::Exchange ? "simdRead"
                       : op.has(kProgramWide)      ? "groupReduce"
                                                   : "simdReduce";
    return concat(word, storage_.meets_in_memory ? "InMemory" : "");
  }

  void write_collective(const Op& op) {
    const Scalar type = op.result()->type.scalar;
    Expressions arguments = get_all(op.operands);
    arguments.push_back(entry_.thread_index());
    if (is_program_wide(op)) arguments.push_back(entry_.exchange());
    if (storage_.geometry.packed) {
      arguments.push_back(entry_.block_size());
      arguments.push_back(literal(library, type, identity_bits(combiner(op.opcode), type)));
    }
    const std::string helper =
        library.helper(collective_helper(op), {.type = type, .op = op_word(op)});
    const Expression result = call(helper, arguments, type);
    if (!is_used(op.result())) return statement(result.text + ';');
    define_narrowed(op.result(), result, {});
  }

  void write_matrix_op(const Op& op) {
    if (op.form() != Form::MatrixAccess) {
      const std::string helper = library.helper(op.is(Splat) ? "matrixFill" : "matrixMac", {});
      return define(op.result(), call(helper, get_all(op.operands), Float32));
    }
    Expressions arguments = get_all(std::span(op.operands).subspan(1));
    arguments[0] = entry_.plain_pointer(op.buffer(), arguments[0]);
    const std::string helper = library.helper(op.is(MatrixLoad) ? "matrixLoad" : "matrixStore",
                                              {.space = Entry::space_of(op.buffer())});
    const Expression access = call(helper, arguments, Float32);
    if (op.is(MatrixLoad)) return define(op.result(), access);
    statement(access.text + ';');
  }

  // Speaking to the host.

  Expressions site_arguments(const Op& op) {
    return chained(entry_.status_and_tag(), {Expression{concat(op.numbers[0])}});
  }

  void write_check(const Op& op) {
    Expressions arguments = site_arguments(op);
    const std::size_t count = arguments.size() + kFailureDetails;
    for (const Value* detail : std::span(op.operands).subspan(1)) arguments.push_back(get(detail));
    arguments.resize(count, {"0"});
    open(concat("if (", condition(op.operands[0], false).text, ')'));
    statement(call(library.helper("fail", {}), arguments, Bool).text + ';');
    if (!storage_.threads_meet) statement("return;");
    close();
  }

  void write_print(const Op& op) {
    Expressions values;
    for (const Value* operand : op.operands) {
      const Expression value = get(operand);
      values.push_back(
          c_cast(library, is_float(value.type) ? write_bits(library, value) : value, Int64));
    }
    if (values.empty()) values.push_back({"0"});
    const std::string name = names.claim("printed");
    statement(concat("const ", library.type_name(Int64), ' ', name, "[] = {",
                     joined(values, ", ", &Expression::text), "};"));
    Expressions arguments = site_arguments(op);
    arguments.insert(arguments.end(), {{name}, {concat(op.operands.size())}});
    statement(call(library.helper("print", {}), arguments, Bool).text + ';');
  }

  /// The threads that meet in a loop must leave it together.
  void write_poll() {
    const Op& loop = *open_loops.back();
    Expression stops = call(library.helper("stops", {}),
                            {entry_.status_and_tag()[0], entry_.poll_counter()}, Bool);
    if (analysis::holds_meeting(loop)) {
      const Expression thread = entry_.thread_index();
      stops = is_program_wide(loop)
                  ? call(library.helper("allAgree", {}), {stops, thread, entry_.exchange()}, Bool)
                  : call(library.helper("shuffle", {Bool}), {stops, {"0"}}, Bool);
    }
    statement(concat("if (", stops.text, storage_.threads_meet ? ") break;" : ") return;"));
  }

  const Storage& storage_;
  Entry entry_;
  std::unordered_set<const Op*> sums_;
};

}  // namespace

Variant write_kernel(const Function& function, const MathFunctions& math, const GpuTarget& target,
                     const Storage& storage, const Assumptions& assumptions,
                     const Listing& listing) {
  const auto [x, y, z] = storage.geometry.block;
  HelperLibrary library(target, math, x * y * z, storage.exchange_word);
  Names names;
  return KernelWriter(function, library, names, storage, assumptions, listing)
      .write_all(assumptions.has_claims);
}

}  // namespace lanewise::emit::c_family
