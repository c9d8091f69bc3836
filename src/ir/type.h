// The types of IR values.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/narrow_floats.h"

namespace lanewise::ir {

enum class Scalar : std::uint8_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Float8E4M3FN,
  Float8E5M2,
  /// A double that will take the type of the float that it meets. It exists only while a front end
  /// builds a function: no pass or device sees it.
  WeakFloat,
};
inline constexpr int kScalarCount = static_cast<int>(Scalar::WeakFloat) + 1;

constexpr bool is_signed(Scalar scalar) {
  return scalar >= Scalar::Int8 && scalar <= Scalar::Int64;
}
constexpr bool is_unsigned(Scalar scalar) {
  return scalar >= Scalar::UInt8 && scalar <= Scalar::UInt64;
}
constexpr bool is_integer(Scalar scalar) {
  return is_signed(scalar) || is_unsigned(scalar);
}
constexpr bool is_float(Scalar scalar) {
  return scalar >= Scalar::Float16;
}
constexpr bool is_float8(Scalar scalar) {
  return scalar == Scalar::Float8E4M3FN || scalar == Scalar::Float8E5M2;
}
/// These are storage: they are loaded, stored, cast and selected, but never computed with.
constexpr bool is_narrow_float(Scalar scalar) {
  return scalar == Scalar::Float16 || scalar == Scalar::BFloat16 || is_float8(scalar);
}
/// Of a narrow float.
constexpr FloatFormat format_of(Scalar scalar) {
  switch (scalar) {
    case Scalar::Float16: return {5, 10};
    case Scalar::BFloat16: return {8, 7};
    case Scalar::Float8E5M2: return {5, 2};
    default: return {4, 3, false};
  }
}

/// The size in memory. A Bool takes a byte, and any byte but zero is true.
int byte_size(Scalar scalar);
inline int bit_size(Scalar scalar) {
  return 8 * byte_size(scalar);
}
Scalar integer_of_size(int bytes, bool with_sign);
/// The spelling in IR text: `f32`.
std::string_view mnemonic(Scalar scalar);
/// The spelling that users know: `Float32`.
std::string_view user_name(Scalar scalar);

enum class Kind : std::uint8_t {
  Number,  ///< One number, or with `lanes` above 1 a user's block or a machine vector.
  Matrix,  ///< 8x8, row-major, one for a whole SIMD group. `lanes` is 64.
  Buffer,  ///< A tensor parameter or an array. Buffers never pass through a yield or a select.
};

struct Type {
  Scalar scalar = Scalar::Bool;
  Kind kind = Kind::Number;
  std::int32_t lanes = 1;

  static constexpr Type of(Scalar scalar, int lanes = 1) { return {scalar, Kind::Number, lanes}; }
  static constexpr Type matrix(Scalar scalar) { return {scalar, Kind::Matrix, 64}; }
  static constexpr Type buffer(Scalar scalar) { return {scalar, Kind::Buffer, 1}; }

  constexpr Type with(Scalar other) const { return {other, kind, lanes}; }
  constexpr Type with_lanes(int count) const { return of(scalar, count); }
  constexpr Type element() const { return of(scalar); }
  constexpr bool is_vector() const { return lanes > 1; }
  constexpr bool is_buffer() const { return kind == Kind::Buffer; }
  constexpr bool is_matrix() const { return kind == Kind::Matrix; }
  friend constexpr bool operator==(Type, Type) = default;
};

inline constexpr Type kBool = Type::of(Scalar::Bool);
inline constexpr Type kInt32 = Type::of(Scalar::Int32);
inline constexpr Type kInt = Type::of(Scalar::Int64);
inline constexpr Type kFloat32 = Type::of(Scalar::Float32);
inline constexpr Type kFloat64 = Type::of(Scalar::Float64);

/// `f32`, `f32x16`, `matrix<f32>` or `buffer<f32>`.
std::string to_string(Type type);

}  // namespace lanewise::ir
