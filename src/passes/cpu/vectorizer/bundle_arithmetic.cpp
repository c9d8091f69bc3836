// Element-wise ops on bundles. Each keeps the cheapest form that it can: a scalar, a base with
// constant offsets, a look-up table, 32-bit lanes, and only then the full vector.
#include <algorithm>
#include <bit>

#include "analysis/alignment.h"
#include "ir/constant.h"
#include "passes/cpu/vectorizer/bundle.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using analysis::Interval;
using enum Opcode;

namespace {

std::int64_t fold_integers(Opcode opcode, std::int64_t a, std::int64_t b) {
  const std::array bits{static_cast<std::uint64_t>(a), static_cast<std::uint64_t>(b)};
  return static_cast<std::int64_t>(evaluate(opcode, Scalar::Int64, Scalar::Int64, bits));
}

/// The 32-bit type in which an op on 64-bit integers gives the same answer, if there is one.
std::optional<Scalar> word_for(Opcode opcode, Type type, const Values& operands,
                               const OperandRanges& ranges) {
  if (operands.back()->type.scalar != Scalar::Int64 || opcode == Bitcast) return std::nullopt;
  if (opcode == Cast && !is_float(type.scalar)) return std::nullopt;
  Interval range = type.scalar == Scalar::Int64 ? ranges.result : Interval::nothing();
  // A mask's result needs only the low half of what it masks.
  for (std::size_t at = opcode == Select ? 1 : 0; opcode != And && at < operands.size(); ++at)
    range = range.hull(ranges.operands.at(at));
  if (range.fits_int32()) return Scalar::Int32;
  return range.within(Interval::of(Scalar::UInt32)) ? std::optional(Scalar::UInt32) : std::nullopt;
}

/// A `//` or `%` of small numbers by a constant, through one product of 32 bits. Null for any
/// other.
Value* divide_by_product(Builder& build, Opcode opcode, const Values& operands,
                         Interval dividends) {
  constexpr std::int64_t kGreatest = 1 << 20;
  const Type type = operands[0]->type;
  if ((opcode != FloorDiv && opcode != Mod) || !type.is_vector() || !is_integer(type.scalar) ||
      !operands[1]->is_constant || dividends.is_empty() || !dividends.within({0, kGreatest})) {
    return nullptr;
  }
  const auto divisor = static_cast<std::int64_t>(operands[1]->bits);
  if (divisor < 1 || divisor > kGreatest || std::has_single_bit(operands[1]->bits)) return nullptr;
  Value* dividend = build.cast(operands[0], Scalar::UInt32);
  const auto number = [&](std::int64_t value) { return build.integer(dividend->type, value); };
  Value* quotient = nullptr;
  for (int shift = 1; shift < 32 && quotient == nullptr; ++shift) {
    const std::int64_t power = std::int64_t{1} << shift;
    const std::int64_t factor = power / divisor + 1;
    if (factor * dividends.high <= UINT32_MAX &&
        (factor * divisor - power) * dividends.high < power)
      quotient = build.apply(Shr, {build.mul(dividend, number(factor)), number(shift)});
  }
  if (quotient == nullptr) {
    // With half added, the true ratio is farther from a whole number than any rounding error.
    Value* real = build.cast(build.bitcast(dividend, Scalar::Int32), Scalar::Float32);
    const double inverse = 1 / static_cast<double>(divisor);
    Value* ratio = build.apply(MulAdd, {real, build.floating(real->type, inverse),
                                        build.floating(real->type, inverse / 2)});
    quotient =
        build.bitcast(build.make(CastInRange, type.with(Scalar::Int32), {ratio}), Scalar::UInt32);
  }
  if (opcode == Mod) quotient = build.sub(dividend, build.mul(quotient, number(divisor)));
  return build.cast(build.bitcast(quotient, Scalar::Int32), type.scalar);
}

}  // namespace

Bundle BundleBuilder::apply(Opcode opcode, const std::vector<Bundle>& operands) {
  const bool compares = info(opcode).form == Form::Compare;
  return apply(opcode, compares ? Scalar::Bool : operands.back()[0].scalar(), operands);
}

Bundle BundleBuilder::apply(Opcode opcode, Scalar result, const std::vector<Bundle>& operands,
                            const OperandRanges& ranges) {
  Bundle bundle;
  for (int at = 0; at < shape.pieces; ++at) {
    Bundle pieces;
    for (const Bundle& operand : operands) pieces.push_back(operand[at]);
    bundle.push_back(apply_to_piece(opcode, result, pieces, ranges));
  }
  return bundle;
}

Piece BundleBuilder::apply_to_piece(Opcode opcode, Scalar result, const Bundle& operands,
                                    const OperandRanges& ranges) {
  const bool all_same = std::ranges::all_of(operands, &Piece::is_same);
  if (!all_same) {
    if (opcode == Select && operands[1] == operands[2]) return operands[1];
    if (opcode == Select && operands[0].value->is_constant)
      return operands[is_true(operands[0].value) ? 1 : 2];
    if (opcode == Select && operands[0].is_same() && !operands[1].offsets.empty() &&
        operands[1].offsets == operands[2].offsets) {
      return {build_.select(operands[0].value, operands[1].value, operands[2].value),
              operands[1].offsets};
    }
    std::optional<Piece> cheap;
    if (result == Scalar::Int64 && operands.size() <= 2 &&
        std::ranges::all_of(operands, &Piece::is_affine)) {
      cheap = keep_affine(opcode, operands.front(), operands.back());
    } else if ((opcode == Lt || opcode == Le) && shape.lanes > target_.lanes() &&
               ranges.operands[0].is_modest() && ranges.operands[1].is_modest()) {
      cheap = compare_offsets(opcode, operands[0], operands[1]);
    } else if (result == Scalar::Float32 && opcode == Cast) {
      cheap = make_table(operands[0], ranges.operands[0]);
    } else if (result == Scalar::Float32) {
      cheap = map_table(opcode, operands);
    }
    if (cheap) return *cheap;
  }
  Values values;
  for (const Piece& operand : operands) {
    const bool is_scalar_condition = opcode == Select && values.empty() && operand.is_same();
    values.push_back(all_same || is_scalar_condition ? operand.value : vector(operand));
  }
  Value* computed = compute(opcode, Type::of(result, all_same ? 1 : shape.lanes), values, ranges);
  return all_same ? Piece{computed} : of_vector(computed);
}

std::optional<Scalar> narrowest(const Target& target, int lanes, Interval range) {
  for (int bytes = std::min(target.vector_bytes / lanes, 4); bytes <= 4; bytes *= 2) {
    for (const bool with_sign : {true, false}) {
      const Scalar scalar = integer_of_size(bytes, with_sign);
      if (range.within(Interval::of(scalar))) return scalar;
    }
  }
  return std::nullopt;
}

/// In 8 or 16 bits, or null if the op needs more.
Value* BundleBuilder::compute_in_short_lanes(Opcode opcode, Type type, Values operands,
                                             const OperandRanges& ranges) {
  const Scalar wide = operands.back()->type.scalar;
  const bool compares = info(opcode).form == Form::Compare;
  const bool wraps = opcode == Add || opcode == Sub || opcode == Mul || opcode == And ||
                     opcode == Or || opcode == Xor || opcode == Select;
  const bool divides = (opcode == FloorDiv || opcode == Mod) && operands[1]->is_constant;
  if (shape.lanes <= target_.lanes() || !type.is_vector() || !is_integer(wide) ||
      wide == Scalar::UInt64 ||
      !(wraps || compares || divides || opcode == Min || opcode == Max || opcode == Abs ||
        opcode == Shr)) {
    return nullptr;
  }
  Interval range = compares ? Interval::nothing() : ranges.result;
  for (std::size_t at = 0; !wraps && at < operands.size(); ++at)
    range = range.hull(ranges.operands.at(at));
  std::optional<Scalar> working = narrowest(target_, shape.lanes, range);
  if (working && divides && range.low >= 0) working = integer_of_size(byte_size(*working), false);
  if (!working || byte_size(*working) >= std::min(byte_size(wide), 4)) return nullptr;
  for (Value*& operand : operands) {
    if (operand->type.scalar == wide) operand = build_.cast(operand, *working);
  }
  Value* result = build_.make(opcode, compares ? type : type.with(*working), std::move(operands));
  return build_.cast(result, type.scalar);
}

Value* BundleBuilder::compute(Opcode opcode, Type type, Values operands,
                              const OperandRanges& ranges) {
  if (Value* result = compute_in_short_lanes(opcode, type, operands, ranges)) return result;
  if (Value* result = divide_by_product(build_, opcode, operands, ranges.operands[0]))
    return result;
  // A Float32 holds the quotients of 16-bit numbers, where others need a Float64.
  const Interval shorts{0, INT16_MAX};
  if (has(opcode, kDivides) && type.is_vector() && type.scalar == Scalar::Int64 &&
      !operands[1]->is_constant && ranges.operands[0].within(shorts) &&
      ranges.operands[1].within(shorts)) {
    for (Value*& operand : operands) operand = build_.cast(operand, Scalar::UInt16);
    return build_.cast(build_.apply(opcode, std::move(operands)), Scalar::Int64);
  }
  const std::optional<Scalar> narrow = type.is_vector() || has(opcode, kDivides)
                                           ? word_for(opcode, type, operands, ranges)
                                           : std::nullopt;
  // Unsigned division needs no correction for signs.
  const bool unsigned_division = has(opcode, kDivides) && type.scalar == Scalar::Int64 &&
                                 ranges.operands[0].low >= 0 && ranges.operands[1].low >= 0;
  if (!narrow && !unsigned_division) return build_.make(opcode, type, std::move(operands));

  const Scalar working = unsigned_division ? integer_of_size(narrow ? 4 : 8, false) : *narrow;
  for (Value*& operand : operands) {
    if (operand->type.scalar == Scalar::Int64) operand = build_.cast(operand, working);
  }
  if (type.scalar != Scalar::Int64) return build_.make(opcode, type, std::move(operands));
  Value* result = build_.make(opcode, type.with(working), std::move(operands));
  return build_.cast(narrow ? build_.bitcast(result, *narrow) : result, Scalar::Int64);
}

/// Compares affine pieces by how far their lanes have moved from the first, which fits in a byte.
std::optional<Piece> BundleBuilder::compare_offsets(Opcode opcode, const Piece& a, const Piece& b) {
  if (!a.is_affine() || !b.is_affine()) return std::nullopt;
  const Piece difference = *keep_affine(Sub, a, b);
  if (difference.offsets.empty()) return std::nullopt;
  Numbers moves = difference.offsets;
  for (std::int64_t& move : moves) move -= difference.offsets[0];
  if (std::ranges::any_of(moves, [](std::int64_t move) { return std::abs(move) >= INT8_MAX; }))
    return std::nullopt;
  Value* room = build_.sub(build_.integer(-difference.offsets[0]), difference.value);
  room = build_.min(build_.max(room, build_.integer(-INT8_MAX)), build_.integer(INT8_MAX));
  const Type bytes = Type::of(Scalar::Int8, shape.lanes);
  return of_vector(
      build_.apply(opcode, {build_.make(Lanes, bytes, {}, moves),
                            build_.splat(build_.cast(room, Scalar::Int8), shape.lanes)}));
}

std::optional<Piece> BundleBuilder::keep_affine(Opcode opcode, const Piece& a, const Piece& b) {
  const auto each_offset = [&](const auto& compute_offset) {
    Numbers offsets(shape.lanes);
    for (std::size_t lane = 0; lane < offsets.size(); ++lane) {
      offsets[lane] =
          compute_offset(a.is_same() ? 0 : a.offsets[lane], b.is_same() ? 0 : b.offsets[lane]);
    }
    return offsets;
  };
  if (opcode == Add || opcode == Sub) {
    const auto combine = [&](std::int64_t x, std::int64_t y) {
      return fold_integers(opcode, x, y);
    };
    return with_offsets(build_.apply(opcode, {a.value, b.value}), each_offset(combine));
  }
  if (opcode == Neg) {
    return with_offsets(build_.apply(Neg, {a.value}),
                        each_offset([](std::int64_t x, std::int64_t) { return -x; }));
  }
  if (has(opcode, kCommutes) && a.is_same()) return keep_affine(opcode, b, a);
  if (!b.is_same() || !b.value->is_constant) return std::nullopt;
  const auto constant = static_cast<std::int64_t>(b.value->bits);
  if (opcode != Mul) return split_at_alignment(opcode, a, constant);
  const auto scale = [&](std::int64_t x, std::int64_t) { return fold_integers(Mul, x, constant); };
  return with_offsets(build_.mul(a.value, b.value), each_offset(scale));
}

/// If the lanes differ only in bits that are zero in the base, then a bit op or a division works on
/// the two parts separately.
std::optional<Piece> BundleBuilder::split_at_alignment(Opcode opcode, const Piece& a,
                                                       std::int64_t constant) {
  const bool is_bitwise = opcode == And || opcode == Or || opcode == Xor;
  const bool is_division = (opcode == FloorDiv || opcode == Mod) && constant > 0;
  if (!is_bitwise && !is_division && opcode != Shr) return std::nullopt;
  int bits = std::min(analysis::known_zero_bits(a.value), 30);
  if (is_division) bits = std::min(bits, std::countr_zero(static_cast<std::uint64_t>(constant)));
  const std::int64_t low_mask = (std::int64_t{1} << bits) - 1;
  const std::int64_t shared = a.offsets[0] & ~low_mask;

  Numbers offsets;
  for (const std::int64_t offset : a.offsets) {
    if ((offset & ~low_mask) != shared) return std::nullopt;
    offsets.push_back(
        fold_integers(opcode, offset & low_mask, is_bitwise ? constant & low_mask : constant));
  }
  Value* high = build_.add(a.value, build_.integer(shared));
  Value* operand = build_.integer(is_bitwise ? constant & ~low_mask : constant);
  return with_offsets(build_.apply(opcode, {high, operand}), std::move(offsets));
}

/// Any function of an integer that has no more values than a vector has lanes is a look-up in a
/// register. This starts the table, and `map_table` applies each later op to its entries.
std::optional<Piece> BundleBuilder::make_table(const Piece& source, Interval range) {
  const int lanes = shape.lanes;
  if (!target_.has_permute || lanes != target_.lanes() || !is_integer(source.scalar()))
    return std::nullopt;
  if (!source.offsets.empty() || range.is_empty() || !range.fits_int32() ||
      range.high - range.low >= lanes) {
    return std::nullopt;
  }
  if (source.scalar() == Scalar::UInt64 && range.low < 0) return std::nullopt;
  // Only the index's low bits count, so a mask of them is needless and a sum turns the table.
  Value* table_index = build_.cast(source.value, Scalar::Int32);
  std::int64_t turn = 0;
  for (const Op* op = table_index->producer; op != nullptr && op->form() == Form::Binary;
       op = table_index->producer) {
    const auto constant = constant_integer(op->operands[1]);
    if (!constant || !(op->is(Add) || (op->is(And) && (~*constant & (lanes - 1)) == 0))) break;
    if (op->is(Add)) turn += *constant;
    table_index = op->operands[0];
  }
  Numbers entries(lanes);
  for (std::int64_t value = range.low; value < range.low + lanes; ++value) {
    const std::uint64_t bits = float_to_bits(Scalar::Float32, static_cast<double>(value));
    entries[(value - turn) & (lanes - 1)] = static_cast<std::int64_t>(bits);
  }
  return Piece{.value = build_.make(Lanes, kFloat32.with_lanes(lanes), {}, entries),
               .table_index = table_index};
}

std::optional<Piece> BundleBuilder::map_table(Opcode opcode, const Bundle& operands) {
  Value* table_index = nullptr;
  Values tables;
  for (const Piece& operand : operands) {
    if (operand.scalar() != Scalar::Float32) return std::nullopt;
    if (!operand.is_same()) {
      if (operand.table_index == nullptr ||
          (table_index != nullptr && table_index != operand.table_index))
        return std::nullopt;
      table_index = operand.table_index;
    }
  }
  for (const Piece& operand : operands) tables.push_back(build_.splat(operand.value, shape.lanes));
  return Piece{.value = build_.apply(opcode, tables), .table_index = table_index};
}

}  // namespace lanewise::passes::cpu::vectorizer
