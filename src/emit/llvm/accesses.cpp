#include "emit/llvm/accesses.h"

#include "ir/constant.h"

namespace lanewise::emit::llvm {
namespace {

using enum ir::Opcode;
using ir::Scalar;

int element_bytes(const ir::Op& op) {
  return ir::byte_size(op.value()->type.scalar);
}

/// No x86 gathers or scatters narrower elements, and LLVM uses neither for two lanes.
bool suits_indexed_moves(const ir::Op& op) {
  return element_bytes(op) >= 4 && op.value()->type.lanes >= 4;
}

/// The body of a function that copies the elements whose bits are set.
std::string copy_lanes_body(const LlvmType& element) {
  return concat(
      "entry:\n"
      "  %none = icmp eq i64 %lanes, 0\n"
      "  br i1 %none, label %done, label %copy\n"
      "copy:\n"
      "  %left = phi i64 [%lanes, %entry], [%rest, %copy]\n"
      "  %lane = call i64 @llvm.cttz.i64(i64 %left, i1 true)\n",
      concat("  %source = getelementptr ", element, ", ptr %from, i64 %lane\n"),
      concat("  %sink = getelementptr ", element, ", ptr %to, i64 %lane\n"),
      concat("  %element = load ", element, ", ptr %source, align 1\n"),
      concat("  store ", element, " %element, ptr %sink, align 1\n"),
      "  %below = add i64 %left, -1\n"
      "  %rest = and i64 %left, %below\n"
      "  %more = icmp ne i64 %rest, 0\n"
      "  br i1 %more, label %copy, label %done\n"
      "done:\n"
      "  ret void\n");
}

std::string_view atomic_operation(const ir::Op& op) {
  if (op.is(AtomicExchange)) return "xchg";
  const Scalar scalar = op.value()->type.scalar;
  const ir::Opcode combiner = ir::combiner(op.opcode);
  if (combiner == Add && !is_narrow_float(scalar)) return is_float(scalar) ? "fadd" : "add";
  ensure(is_integer(scalar), "an atomic on floats was not legalised");
  if (combiner != Max && combiner != Min) return info(combiner).mnemonic;
  if (combiner == Max) return is_signed(scalar) ? "max" : "umax";
  return is_signed(scalar) ? "min" : "umin";
}

}  // namespace

Accesses::Accesses(Writer& out, Storage& storage, const ir::Function& function,
                   const Target& target)
    : out_(out), storage_(storage), target_(target) {
  ir::walk(*function.body, [&](const ir::Op& op) {
    if (op.has(ir::kAtomic | ir::kReduces)) contended_.insert(op.buffer());
  });
}

void Accesses::emit(const ir::Op& op) {
  ensure(op.indices().size() == 1, "the LLVM emitter takes accesses with one index");
  const ir::Type type = op.value()->type;
  ensure(type.lanes <= 64, "the LLVM emitter takes accesses of up to 64 lanes");
  const LlvmValue pointer = address(op);
  const LlvmValue value = out_.convert("zext", out_.operand(op.value()), memory_type(type));
  const bool indexed = pointer.type.lanes > 1;
  if (op.is(Load)) {
    LlvmValue loaded = indexed ? gather(op, pointer, value) : load(op, pointer, value);
    if (type.scalar == Scalar::Bool) {
      loaded = out_.compare("icmp ne", loaded, out_.constant(loaded.type, 0));
    }
    out_.bind(op.result(), loaded);
  } else if (op.is(Store)) {
    indexed ? scatter(op, pointer, value) : store(op, pointer, value);
  } else {
    const LlvmValue old = atomic(op, pointer, value);
    if (!op.results.empty()) out_.bind(op.result(), old);
  }
}

void Accesses::stream(const ir::Op& op) {
  // As `malloc` aligns, so NumPy's arrays qualify.
  constexpr int kAlignment = 16;
  const LlvmValue pointer = address(op);
  const LlvmValue value = out_.operand(op.value());
  const LlvmValue bits = out_.convert("ptrtoint", pointer, integer_type(64));
  const LlvmValue offset = out_.binary("and", bits, out_.int64(kAlignment - 1));
  const Label aligned = out_.new_label();
  const Label unaligned = out_.new_label();
  const Label after = out_.new_label();
  out_.branch(out_.compare("icmp eq", offset, out_.int64(0)), aligned, unaligned, Expect::True);
  out_.start_basic_block(aligned);
  out_.line("store ", value, ", ", pointer, ", align ", kAlignment, ", !nontemporal !{i32 1}");
  out_.jump(after);
  out_.start_basic_block(unaligned);
  // Were it not volatile, LLVM could merge the two stores.
  out_.line("store volatile ", value, ", ", pointer, ", align 1");
  out_.jump(after);
  out_.start_basic_block(after);
}

void Accesses::prefetch(const ir::Op& op) {
  const auto word = [&](int number) { return out_.constant(integer_type(32), number); };
  // For reading, into every cache, and as data.
  out_.intrinsic({"void"}, "prefetch.p0", {address(op), word(0), word(3), word(1)});
}

LlvmValue Accesses::gather_words(const ir::Op& op) {
  const LlvmType type = type_of(op.result()->type);
  const LlvmValue pointers = out_.define(pointer_type(type.lanes), "getelementptr ",
                                         memory_type(ir::Type::of(op.buffer()->type.scalar)), ", ",
                                         out_.operand(op.buffer()), ", ", out_.operand(op.index()));
  const LlvmValue every_lane = out_.constant(integer_type(1, type.lanes), 1);
  return out_.intrinsic(
      type, concat("masked.gather.", type.suffix(), '.', pointers.type.suffix()),
      {pointers, out_.constant(integer_type(32), 1), every_lane, out_.constant(type, 0)});
}

LlvmValue Accesses::address(const ir::Op& op) {
  // LLVM uses 32-bit indices only if it sees them widened in the block of the access.
  const ir::Op* widening = op.index()->type.is_vector() ? ir::made_by(op.index(), Cast) : nullptr;
  const Scalar from = widening != nullptr ? widening->operands[0]->type.scalar : Scalar::Int64;
  const bool is_narrow = is_integer(from) && (from == Scalar::Int32 || byte_size(from) < 4);
  LlvmValue index = out_.operand(is_narrow ? widening->operands[0] : op.index());
  if (is_narrow)
    index = out_.convert(is_signed(from) ? "sext" : "zext", index, index.type.with("i32"));
  return out_.define(pointer_type(index.type.lanes), "getelementptr ",
                     memory_type(op.value()->type.element()), ", ", out_.operand(op.buffer()), ", ",
                     index);
}

/// Given a mask whose lanes it knows, LLVM's x86 back end may touch others: it stores one narrowed
/// lane at its old width, and loads a whole vector if the first and last lanes go unused.
LlvmValue Accesses::access_mask(const LlvmValue& mask) {
  if (target_.can_mask(1)) return out_.hide_mask(mask);
  const int lanes = mask.type.lanes;
  if (lanes != 4 && lanes != 8) {
    const LlvmValue bits = out_.mask_bits(mask);
    const LlvmValue word = out_.hide(out_.convert("zext", bits, integer_type(64)), 'r');
    return out_.convert("bitcast", out_.convert("trunc", word, bits.type), mask.type);
  }
  const LlvmValue signs = out_.hide(out_.convert("sext", mask, integer_type(32, lanes)), 'x');
  return out_.compare("icmp slt", signs, out_.constant(signs.type, 0));
}

LlvmValue Accesses::lane_mask(const ir::Op& op) {
  const int lanes = op.value()->type.lanes;
  if (op.mask()->is_constant) return out_.constant(integer_type(1, lanes), op.mask()->bits);
  return out_.splat(out_.operand(op.mask()), lanes);
}

LlvmValue Accesses::alignment(const ir::Op& op) {
  return out_.constant(integer_type(32), element_bytes(op));
}

LlvmValue Accesses::load_whole(const ir::Op& op, const LlvmValue& pointer) {
  const LlvmType type = memory_type(op.value()->type);
  // A compare-and-swap loop starts with a load, which other CPU threads race with.
  const bool races = type.lanes == 1 && contended_.contains(op.buffer());
  const LlvmValue loaded = out_.define(type, races ? "load atomic " : "load ", type, ", ", pointer,
                                       races ? " monotonic" : "", ", align ", element_bytes(op));
  // An unwritten element must be some one number, or it could pass a check and then be another.
  return storage_.is_on_stack(op.buffer()) ? out_.define(type, "freeze ", loaded) : loaded;
}

LlvmValue Accesses::load(const ir::Op& op, const LlvmValue& pointer, const LlvmValue& other) {
  if (ir::is_true(op.mask())) return load_whole(op, pointer);
  // LLVM would make a branch of each choice between vectors.
  const bool masks = other.type.lanes > 1 && target_.can_mask(element_bytes(op));
  const LlvmValue mask = masks ? lane_mask(op) : out_.operand(op.mask());
  if (mask.type.lanes == 1) {
    const LlvmValue source = out_.select(mask, pointer, storage_.spare_source());
    return out_.select(mask, load_whole(op, source), other);
  }
  if (masks) {
    return out_.intrinsic(other.type, concat("masked.load.", other.type.suffix(), ".p0"),
                          {pointer, alignment(op), access_mask(mask), other});
  }
  const LlvmValue bits = out_.mask_bits(mask);
  const Label before = out_.current_label();
  const Label partial = out_.new_label();
  const Label after = out_.new_label();
  out_.branch(out_.compare("icmp eq", bits, {bits.type, "-1"}), after, partial, Expect::True);
  out_.start_basic_block(partial);
  const LlvmValue staged = storage_.spare_sink();
  out_.line("store ", other, ", ", staged, ", align 1");
  copy_lanes(op, staged, pointer, bits);
  out_.jump(after);
  out_.start_basic_block(after);
  return load_whole(op, out_.define(pointer_type(), "phi ptr [", pointer.name, ", ", before, "], [",
                                    staged.name, ", ", partial, ']'));
}

void Accesses::store(const ir::Op& op, const LlvmValue& pointer, const LlvmValue& value) {
  const auto store_whole = [&](const LlvmValue& to) {
    out_.line("store ", value, ", ", to, ", align ", element_bytes(op));
  };
  const LlvmValue mask = out_.operand(op.mask());
  if (ir::is_true(op.mask())) {
    store_whole(pointer);
  } else if (mask.type.lanes == 1) {
    store_whole(out_.select(mask, pointer, storage_.spare_sink()));
  } else if (target_.can_mask(element_bytes(op))) {
    out_.intrinsic({"void"}, concat("masked.store.", value.type.suffix(), ".p0"),
                   {value, pointer, alignment(op), access_mask(mask)});
  } else {
    const LlvmValue bits = out_.mask_bits(mask);
    const LlvmValue whole = out_.compare("icmp eq", bits, {bits.type, "-1"});
    const Label partial = out_.new_label();
    const Label after = out_.new_label();
    store_whole(out_.select(whole, pointer, storage_.spare_sink()));
    out_.branch(whole, after, partial, Expect::True);
    out_.start_basic_block(partial);
    copy_lanes(op, pointer, storage_.spare_sink(), bits);
    out_.jump(after);
    out_.start_basic_block(after);
  }
}

void Accesses::copy_lanes(const ir::Op& op, const LlvmValue& to, const LlvmValue& from,
                          const LlvmValue& bits) {
  const LlvmType element = integer_type(8 * element_bytes(op));
  // With this convention the caller keeps its vectors in registers across the call.
  const std::string callee =
      concat(target_.is_x86() ? "preserve_allcc " : "", "void @copy_lanes.", element);
  out_.add_global("declare i64 @llvm.cttz.i64(i64, i1)");
  out_.add_global(concat("define internal ", callee, "(ptr %to, ptr %from, i64 %lanes) #0 {\n",
                         copy_lanes_body(element), '}'));
  const LlvmValue lanes = out_.convert("zext", bits, integer_type(64));
  out_.line("call ", callee, '(', to, ", ", from, ", ", lanes, ')');
}

LlvmValue Accesses::gather(const ir::Op& op, const LlvmValue& pointers, const LlvmValue& other) {
  const LlvmType& type = other.type;
  const std::string callee = concat("masked.gather.", type.suffix(), '.', pointers.type.suffix());
  const LlvmValue mask = lane_mask(op);
  if (ir::is_true(op.mask()) || (target_.has_gather && suits_indexed_moves(op))) {
    const LlvmValue lanes = ir::is_true(op.mask()) ? mask : access_mask(mask);
    return out_.intrinsic(type, callee, {pointers, alignment(op), lanes, other});
  }
  const LlvmValue sources =
      out_.select(mask, pointers, out_.splat(storage_.spare_source(), type.lanes));
  const LlvmValue every_lane = out_.constant(mask.type, 1);
  return out_.select(
      mask, out_.intrinsic(type, callee, {sources, alignment(op), every_lane, other}), other);
}

void Accesses::scatter(const ir::Op& op, const LlvmValue& pointers, const LlvmValue& value) {
  LlvmValue mask = lane_mask(op);
  LlvmValue sinks = pointers;
  if (!ir::is_true(op.mask()) && !(target_.has_scatter && suits_indexed_moves(op))) {
    sinks = out_.select(mask, pointers, out_.splat(storage_.spare_sink(), value.type.lanes));
    mask = out_.constant(mask.type, 1);
  }
  out_.intrinsic({"void"}, concat("masked.scatter.", value.type.suffix(), '.', sinks.type.suffix()),
                 {value, sinks, alignment(op), mask});
}

LlvmValue Accesses::atomic(const ir::Op& op, const LlvmValue& pointer, const LlvmValue& value) {
  ensure(ir::is_true(op.mask()), "a masked atomic was not legalised");
  if (!op.is(AtomicCas)) {
    return out_.define(value.type, "atomicrmw ", atomic_operation(op), ' ', pointer, ", ", value,
                       op.has(ir::kReduces) ? " monotonic" : " acq_rel");
  }
  const LlvmType bits = integer_type(8 * element_bytes(op));
  const LlvmValue expected = out_.convert("bitcast", out_.operand(op.operands[3]), bits);
  const LlvmValue desired = out_.convert("bitcast", value, bits);
  const LlvmValue outcome = out_.define({concat('{', bits, ", i1}")}, "cmpxchg ", pointer, ", ",
                                        expected, ", ", desired, " acq_rel acquire");
  return out_.convert("bitcast", out_.define(bits, "extractvalue ", outcome, ", 0"), value.type);
}

}  // namespace lanewise::emit::llvm
