// A product of narrow values, as a product of 32-bit words that each hold a few
// neighbours along the depth.
#include "schedules/cpu/matmul.h"
#include "schedules/loops.h"

namespace lanewise::schedules::cpu {
namespace {

using namespace ir;
using enum Opcode;

constexpr std::int64_t kByteBias = 128;
/// So many products of bytes cannot overflow 32 bits.
constexpr std::int64_t kMostByteProducts = 1 << 15;

bool is_byte(Scalar scalar) {
  return scalar == Scalar::Int8 || scalar == Scalar::UInt8;
}

class NarrowProduct : Loops {
 public:
  NarrowProduct(Builder& build, const Matmul& product, Opcode dot)
      : Loops(build),
        product_(product),
        dot_(dot),
        group_(dot == DotInt16 || dot == DotBFloat16 ? 2 : 4),
        is_left_signed_(is_signed(product.problem.left.source)) {
    // The instruction fixes the sign of the right operand, given that of the left.
    const bool must_be_signed = dot == DotInt8 || !is_left_signed_;
    if (group_ == 4 && is_signed(product.problem.right.source) != must_be_signed)
      bias_ = must_be_signed ? -kByteBias : kByteBias;
  }

  void emit(const Form& form) {
    if (bias_ == 0) return multiply({number(0), product_.rows}, product_.problem.rows, form);
    const std::int64_t most = fitted(product_.problem.rows, 1, kMostTileRows);
    excess_ = product_.scratch(Scalar::Int32, most);
    in_tiles(product_.rows, product_.problem.rows, most, [&](Value* top, Value* height) {
      in_order(height, [&](Value* line) { build_.store(excess_, line, excess_of(top, line)); });
      multiply({top, height}, most, form);
    });
  }

 private:
  Value* word(std::int64_t value) { return build_.integer(kInt32, value); }

  /// What the bias adds to each result of a row.
  Value* excess_of(Value* top, Value* line) {
    const auto add = [&](Value* k, const Values& sum) {
      Value* element = product_.left(build_.add(top, line), k);
      return Values{build_.add(sum[0], widened(element, product_.problem.left.source))};
    };
    const Values sum = build_.for_loop(number(0), product_.depth, number(1), {word(0)}, add,
                                       LoopKind::Independent);
    return build_.mul(sum[0], word(bias_));
  }

  /// An integer's value, or a float's bits.
  Value* widened(Value* element, Scalar source) {
    const Op* cast = made_by(element, Cast);
    const bool is_at_hand = cast != nullptr && cast->operands[0]->type.scalar == source;
    if (!is_at_hand && is_float(source))
      return build_.apply(Shr, {build_.bitcast(element, Scalar::Int32), word(16)});
    Value* narrow = is_at_hand ? cast->operands[0] : build_.cast(element, source);
    if (is_float(source)) narrow = build_.bitcast(narrow, Scalar::UInt16);
    return build_.cast(narrow, Scalar::Int32);
  }

  /// Past the end of the depth it holds zeros.
  Value* pack(Value* position, Scalar source, const std::function<Value*(Value* k)>& element) {
    const std::int64_t bits = 32 / group_;
    const bool is_whole = product_.depth->is_constant && product_.depth->bits % group_ == 0;
    Value* packed = word(0);
    for (std::int64_t place = 0; place < group_; ++place) {
      Value* k = at(position, group_, number(place));
      Value* exists =
          is_whole || place == 0 ? build_.boolean(true) : build_.less(k, product_.depth);
      Value* field = or_zero(exists, Scalar::Int32, [&] { return widened(element(k), source); });
      field = build_.bit_and(field, word((1 << bits) - 1));
      packed = build_.bit_or(packed, build_.apply(Shl, {field, word(place * bits)}));
    }
    return packed;
  }

  void multiply(Slice rows, std::optional<std::int64_t> most_rows, const Form& form) {
    const MatmulProblem& problem = product_.problem;
    Matmul words = product_;
    words.problem.dtype = dot_ == DotBFloat16 ? Scalar::Float32 : Scalar::Int32;
    words.problem.dot = dot_;
    words.problem.is_left_unsigned = !is_left_signed_;
    words.problem.rows = most_rows;
    if (problem.depth) words.problem.depth = divide_up(*problem.depth, group_);
    // Several loads make a word, so it is never read in place.
    words.problem.left.cost = std::max(problem.left.cost, 2);
    words.rows = rows.count;
    words.depth = build_.floor_div(round_up(product_.depth, group_), number(group_));
    words.left = [&](Value* row, Value* position) {
      return pack(position, problem.left.source,
                  [&](Value* k) { return product_.left(build_.add(rows.first, row), k); });
    };
    words.right = [&](Value* position, Value* column) {
      Value* packed =
          pack(position, problem.right.source, [&](Value* k) { return product_.right(k, column); });
      return bias_ == 0 ? packed : build_.apply(Xor, {packed, word(0x80808080)});
    };
    words.consume = [&](Value* row, Value* column, Value* sum) {
      if (bias_ != 0) sum = build_.sub(sum, build_.load(excess_, row));
      product_.consume(build_.add(rows.first, row), column, build_.cast(sum, problem.dtype));
    };
    form(words);
  }

  const Matmul& product_;
  Opcode dot_;
  std::int64_t group_;
  bool is_left_signed_;
  std::int64_t bias_ = 0;  ///< Added to each byte of the right operand.
  Value* excess_ = nullptr;
};

}  // namespace

std::optional<Opcode> choose_dot(const MatmulProblem& problem, MathMode math,
                                 const Machine& machine) {
  const Scalar left = problem.left.source;
  const Scalar right = problem.right.source;
  const NarrowDots& has = machine.dots;
  if (left == Scalar::BFloat16 && right == left && problem.dtype == Scalar::Float32)
    return has.bfloat16 && math == MathMode::Fast ? std::optional(DotBFloat16) : std::nullopt;
  const bool cannot_wrap =
      is_byte(left) && is_byte(right) && problem.depth.value_or(INT64_MAX) <= kMostByteProducts;
  if (!is_integer(problem.dtype) || (byte_size(problem.dtype) > 4 && !cannot_wrap))
    return std::nullopt;
  if (is_byte(left) && is_byte(right) && has.mixed_bytes) return DotMixedBytes;
  if (left == Scalar::Int8 && is_byte(right) && has.int8) return DotInt8;
  const auto fits = [](Scalar scalar) { return is_byte(scalar) || scalar == Scalar::Int16; };
  return fits(left) && fits(right) && has.int16 ? std::optional(DotInt16) : std::nullopt;
}

void emit_narrow_product(Builder& build, const Matmul& product, Opcode dot, const Form& form) {
  NarrowProduct(build, product, dot).emit(form);
}

}  // namespace lanewise::schedules::cpu
