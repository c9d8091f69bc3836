#include "passes/cpu/pair_products.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "analysis/uses.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "passes/common/remove_dead_code.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

constexpr int kHalfBits = 16;
constexpr int kDeepestField = 6;
constexpr std::size_t kMostUnpaired = 32;

/// The factors that go into the low and the high half of a lane.
struct Halves {
  Value* low = nullptr;
  Value* high = nullptr;
};

struct ProductPair {
  Halves left;
  Halves right;
};

/// An integer that equals some neighbouring bits of another, extended.
struct Field {
  Value* word = nullptr;
  int offset = 0;
  int width = 0;
  bool is_signed = false;

  bool fits_signed(int bits) const { return width + (is_signed ? 0 : 1) <= bits; }
  friend bool operator==(const Field&, const Field&) = default;
};

/// The k of `x << k` or `x * 2^k`.
std::optional<int> left_shift(const Op* op) {
  if (op == nullptr || !(op->is(Shl) || op->is(Mul))) return std::nullopt;
  const std::int64_t constant = constant_integer(op->operands[1]).value_or(0);
  if (constant <= 0) return std::nullopt;
  if (op->is(Shl)) return static_cast<int>(std::min<std::int64_t>(constant, 64));
  const auto factor = static_cast<std::uint64_t>(constant);
  return std::has_single_bit(factor) ? std::optional(std::countr_zero(factor)) : std::nullopt;
}

Field field_of(Value* value, int depth = kDeepestField) {
  const Scalar scalar = value->type.scalar;
  const int bits = bit_size(scalar);
  const Field whole{value, 0, bits, is_signed(scalar)};
  const Op* op = value->producer;
  if (depth == 0 || op == nullptr || !(op->is(Cast) || op->is(And) || op->is(Shr)) ||
      !is_integer(op->operands[0]->type.scalar)) {
    return whole;
  }
  const Field inner = field_of(op->operands[0], depth - 1);
  if (op->is(Cast)) {
    if (bits <= inner.width) return {inner.word, inner.offset, bits, whole.is_signed};
    return whole.is_signed || !inner.is_signed ? inner : whole;
  }
  const std::int64_t constant = constant_integer(op->operands[1]).value_or(0);
  if (constant <= 0) return whole;
  if (op->is(And)) {
    const auto mask = static_cast<std::uint64_t>(constant);
    const int ones = std::countr_one(mask);
    const bool keeps_low_bits = std::has_single_bit(mask + 1) && ones <= inner.width;
    return keeps_low_bits ? Field{inner.word, inner.offset, ones, false} : whole;
  }
  if (constant >= inner.width) return whole;
  const auto down = static_cast<int>(constant);
  const Op* raised = op->operands[0]->producer;
  if (const auto up = left_shift(raised); up && *up <= down) {
    const Field source = field_of(raised->operands[0], depth - 1);
    if (source.width >= bits - *up)
      return {source.word, source.offset + down - *up, bits - down, whole.is_signed};
  }
  return {inner.word, inner.offset + down, inner.width - down, inner.is_signed};
}

/// The scalar that every lane holds, if it fits in a half.
Value* small_scalar(const Value* vector) {
  const Op* splat = made_by(vector, Splat);
  const bool fits = splat != nullptr && field_of(splat->operands[0]).fits_signed(kHalfBits);
  return fits ? splat->operands[0] : nullptr;
}

/// Whether the two are cheap to put in one lane: scalars, or like fields of a word's two halves.
bool go_together(const Halves& halves) {
  if (small_scalar(halves.low) != nullptr && small_scalar(halves.high) != nullptr) return true;
  Field field = field_of(halves.low);
  if (!field.fits_signed(kHalfBits) || field.offset + field.width > kHalfBits ||
      bit_size(field.word->type.scalar) != 2 * kHalfBits) {
    return false;
  }
  field.offset += kHalfBits;
  return field == field_of(halves.high);
}

std::optional<ProductPair> pair_up(const Op& first, const Op& second) {
  for (const auto& [low, high] : {std::pair{&first, &second}, std::pair{&second, &first}}) {
    for (const std::size_t side : {0, 1}) {
      const ProductPair pair{{low->operands[0], high->operands[side]},
                             {low->operands[1], high->operands[1 - side]}};
      if (go_together(pair.left) && go_together(pair.right)) return pair;
    }
  }
  return std::nullopt;
}

bool may_pair(const Op& op, const Target& target) {
  if (!op.is(Mul) && !op.is(Add)) return false;
  const Type type = op.result()->type;
  return type.scalar == Scalar::Int32 && std::has_single_bit(static_cast<unsigned>(type.lanes)) &&
         type.lanes >= 4 && type.lanes <= target.lanes();
}

class Pairer : public Rewriter {
 public:
  /// Finds the pairs of products that meet in one sum, and whose factors lie side by side.
  Pairer(Builder& builder, const Target& target) : Rewriter(builder) {
    const analysis::Uses uses(builder.function);
    std::unordered_map<const Value*, Products> unpaired_in;
    walk(*builder.function.body, [&](const Op& op) {
      if (!may_pair(op, target)) return;
      Products unpaired;
      if (op.is(Mul)) unpaired.push_back(&op);
      for (const Value* term : op.operands) {
        // Nothing else may see a value from which a product is moved.
        if (op.is(Mul) || uses.count(term) != 1 || term->region != op.result()->region) continue;
        for (const Op* product : unpaired_in[term]) add_product(op, *product, unpaired);
      }
      unpaired_in[op.result()] = std::move(unpaired);
    });
  }

  bool has_pairs() const { return !paired_.empty(); }

 private:
  using Products = std::vector<const Op*>;

  void add_product(const Op& sum, const Op& product, Products& unpaired) {
    for (const Op* other : unpaired) {
      const std::optional<ProductPair> pair = pair_up(*other, product);
      if (!pair) continue;
      pairs_of_sum_[&sum].push_back(*pair);
      paired_.insert({other, &product});
      std::erase(unpaired, other);
      return;
    }
    if (unpaired.size() == kMostUnpaired) unpaired.erase(unpaired.begin());
    unpaired.push_back(&product);
  }

  void rewrite(const Op& op) override {
    if (paired_.contains(&op)) return bind(op.result(), build.zero(op.result()->type));
    copy(op);
    const auto pairs = pairs_of_sum_.find(&op);
    if (pairs == pairs_of_sum_.end()) return;
    Value* sum = lookup(op.result());
    for (const auto& [left, right] : pairs->second) {
      const auto words = [&](const Halves& halves) {
        return build.make(Pack, sum->type, {side_by_side(halves)});
      };
      sum = build.apply(DotInt16, {words(left), words(right), sum});
    }
    bind(op.result(), sum);
  }

  Value* side_by_side(const Halves& halves) {
    const int lanes = halves.low->type.lanes;
    const Type type = Type::of(Scalar::Int16, 2 * lanes);
    const auto with = [&](Opcode opcode, Value* value, int constant) {
      return build.apply(opcode, {value, build.integer(value->type, constant)});
    };
    if (Value* low = small_scalar(halves.low)) {
      // Where they were loaded from neighbouring places, LLVM makes one load of this.
      Value* bottom = with(And, lookup(low), 0xffff);
      Value* top = with(Shl, lookup(small_scalar(halves.high)), kHalfBits);
      return build.make(Unpack, type, {build.splat(build.bit_or(bottom, top), lanes)});
    }
    const Field field = field_of(halves.low);
    Value* both = build.make(Unpack, field.is_signed ? type : type.with(Scalar::UInt16),
                             {lookup(field.word)});
    const int spare = kHalfBits - field.width;
    if (field.is_signed) return with(Shr, with(Shl, both, spare - field.offset), spare);
    return build.bitcast(with(And, with(Shr, both, field.offset), (1 << field.width) - 1),
                         Scalar::Int16);
  }

  std::unordered_set<const Op*> paired_;
  std::unordered_map<const Op*, std::vector<ProductPair>> pairs_of_sum_;
};

}  // namespace

void pair_products(Function& function, const Target& target) {
  const auto multiplies = [&](const Op& op) { return op.is(Mul) && may_pair(op, target); };
  if (!target.dots.int16 || !contains(*function.body, multiplies)) return;
  Builder builder(function);
  Pairer pairer(builder, target);
  if (!pairer.has_pairs()) return;
  pairer.run();
  remove_dead_code(function);
}

}  // namespace lanewise::passes::cpu
