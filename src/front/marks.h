// What is known of a number that came through a join, and that its type does not say.
//
// A mark is a `cast` whose one number is a set of facts. `finish` leaves none of them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "ir/builder.h"

namespace lanewise::front {

/// What some path may bring.
using Facts = std::int64_t;
inline constexpr Facts kConstantBeyondUInt32 = 1;
inline constexpr Facts kBeyondSingle = 2;
inline constexpr Facts kBeyondDouble = 4;
/// A constant that Float32 would do more than round: 2**24 + 1, 1e300 or 1e-300.
inline constexpr Facts kUnfitForSingle = 8;
inline constexpr Facts kRunTimeInt = 16;
/// A result of arithmetic in Float64, which need not be a Float32 on any path.
inline constexpr Facts kComputed = 32;
inline constexpr Facts kMayBeInt = 64;
// No facts about paths, but the marks of `in_double` and of a flag that a join is yet to carry.
inline constexpr Facts kInDouble = 128;
inline constexpr Facts kCarriedFlag = 256;
/// Of a `min` or `max` whose long ints are all still at hand, as operands. No join passes it on.
inline constexpr Facts kOfWholeInts = 512;

ir::Value* mark(ir::Builder& build, ir::Value* value, ir::Type type, Facts facts);
bool is_mark(const ir::Op& op);
/// Zero unless `value` is marked.
Facts marked_facts(const ir::Value* value);

/// Whether `value` is a constant integer that the unsigned type `scalar` holds.
bool is_constant_within(const ir::Value* value, ir::Scalar scalar);

/// Whether `value` is a float that came through a join which rounding to Float32 would change.
bool has_more_digits(const ir::Value* value);
/// Whether it is an integer or a weak float, on some path.
bool may_be_pythons(const ir::Value* value);
/// `value`, or a form of it with more digits, for a conversion to `target`. An integer
/// target makes the launch fail if the value may be an int that even a double has rounded.
ir::Value* with_all_digits(ir::Builder& build, ir::Value* value, ir::Scalar target);
/// A number as a weak float with all its digits, which will be computed in Float64.
ir::Value* in_double(ir::Builder& build, ir::Value* value);

/// An unsigned number that on some paths is an int, and so does not wrap there.
struct MaybeInt {
  ir::Value* wrapped;
  ir::Value* is_int;  ///< One bool.
  /// Its value where `is_int` holds. Null if that is known to equal `wrapped`.
  ir::Value* whole = nullptr;
};
ir::Value* mark(ir::Builder& build, const MaybeInt& number, Facts facts);
std::optional<MaybeInt> maybe_int(const ir::Value* value);
bool may_have_wrapped(const ir::Value* value);
/// Whether the path in hand brings an int or a bool.
ir::Value* is_int_flag(ir::Builder& build, const ir::Value* value);

/// Calls `compute` with operands of which none `may_have_wrapped`, and selects among its results.
ir::Value* on_each_path(ir::Builder& build, ir::Values operands,
                        const std::function<ir::Value*(const ir::Values&)>& compute);

/// Makes the launch fail if `value` is an int that the unsigned `type` would wrap, where `is_taken`
/// holds or is null.
void require_fit(ir::Builder& build, ir::Value* value, ir::Scalar type,
                 ir::Value* is_taken = nullptr);

}  // namespace lanewise::front
