#include "passes/cpu/legalizer/atomics.h"

#include "passes/cpu/legalizer/conversions.h"
#include "passes/cpu/legalizer/extrema.h"

namespace lanewise::passes::cpu::legalizer {
namespace {

using namespace ir;
using enum Opcode;

Value* same_bits(Builder& build, Value* first, Value* second) {
  Value* first_bits = build.bits_of(first);
  return build.equal(first_bits, build.bits_of(second));
}

class Atomic {
 public:
  Atomic(Builder& build, const Target& target, const Op& op)
      : build_(build), target_(target), op_(op) {}

  /// No other CPU thread touches the element, so nothing comes between this load and store.
  Values plainly() {
    Value* old = build_.load(op_.buffer(), op_.index(), op_.mask(), op_.value());
    build_.store(op_.buffer(), op_.index(), updated(old), op_.mask());
    return results(old);
  }

  Values atomically() {
    return build_.branch(
        op_.mask(), [&] { return unmasked(); }, [&] { return results(op_.value()); });
  }

 private:
  Values results(Value* old) const { return op_.has(kAtomic) ? Values{old} : Values{}; }
  Value* load() {
    return build_.load(op_.buffer(), op_.index(), nullptr, build_.zero(op_.value()->type));
  }
  bool may_skip_write() const {
    return op_.has(kReduces) && !op_.is(ReduceSum) && !op_.is(ReduceXor);
  }

  Value* updated(Value* old) {
    if (op_.is(AtomicExchange)) return op_.value();
    if (op_.is(AtomicCas)) {
      return build_.select(same_bits(build_, old, op_.operands[3]), op_.value(), old);
    }
    const Scalar stored = old->type.scalar;
    const Scalar computed = is_narrow_float(stored) ? Scalar::Float32 : stored;
    Value* running = legal_cast(build_, target_, old, computed);
    Value* fresh = legal_cast(build_, target_, op_.value(), computed);
    const Opcode opcode = combiner(op_.opcode);
    Value* combined = opcode == Max || opcode == Min
                          ? legal_extremum(build_, target_, opcode, running, fresh)
                          : build_.apply(opcode, {running, fresh});
    return legal_cast(build_, target_, combined, stored);
  }

  Values unmasked() {
    const Scalar scalar = op_.value()->type.scalar;
    const bool is_native = op_.is(AtomicCas) || op_.is(AtomicExchange) || is_integer(scalar) ||
                           (combiner(op_.opcode) == Add && !is_narrow_float(scalar));
    if (!is_native || op_.is(ReduceMul)) return results(swap_until_it_holds());
    if (op_.is(AtomicCas) && target_.is_x86()) return swap_if_it_may_succeed();
    if (!may_skip_write()) return instruction();
    Value* seen = load();
    build_.when(build_.not_equal(seen, updated(seen)), [&] { instruction(); });
    return {};
  }

  Values instruction() {
    Values operands = op_.operands;
    operands[1] = build_.boolean(true);
    return build_.append(op_.opcode, operands, types_of(op_.results))->results;
  }

  /// A swap that fails is only a load, and on x86 every load acquires. It takes no cache line away.
  Values swap_if_it_may_succeed() {
    Value* seen = load();
    return build_.branch(
        same_bits(build_, seen, op_.operands[3]), [&] { return instruction(); },
        [&] { return Values{seen}; });
  }

  Value* swap_until_it_holds() {
    const auto attempt = [&](const Values& carried) {
      Value* seen = carried[0];
      Value* wanted = updated(seen);
      const auto swap = [&] {
        const Values operands{op_.buffer(), build_.boolean(true), wanted, seen, op_.index()};
        return build_.append(AtomicCas, operands, {seen->type})->results;
      };
      Value* skip = may_skip_write() ? same_bits(build_, seen, wanted) : build_.boolean(false);
      Value* found = build_.branch(skip, [&] { return Values{seen}; }, swap)[0];
      return Values{found, build_.bit_not(same_bits(build_, found, seen))};
    };
    const auto failed = [](const Values& carried) { return carried[1]; };
    return build_.while_loop({load(), build_.boolean(true)}, failed, attempt)[0];
  }

  Builder& build_;
  const Target& target_;
  const Op& op_;
};

}  // namespace

Values legal_atomic(Builder& build, const Target& target, const Op& op) {
  ensure(!op.value()->type.is_vector(), "legalize takes reductions of one lane");
  Atomic atomic(build, target, op);
  return build.function.parameter_of(op.buffer()) != nullptr && !op.is_owned() ? atomic.atomically()
                                                                               : atomic.plainly();
}

}  // namespace lanewise::passes::cpu::legalizer
