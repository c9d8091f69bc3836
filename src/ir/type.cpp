#include "ir/type.h"

#include <array>
#include <bit>

#include "support/text.h"

namespace lanewise::ir {
namespace {

struct ScalarInfo {
  std::string_view mnemonic;
  std::string_view user_name;
  int bytes;
};

constexpr std::array<ScalarInfo, kScalarCount> kScalars{{
    {"bool", "Bool", 1},
    {"i8", "Int8", 1},
    {"i16", "Int16", 2},
    {"i32", "Int32", 4},
    {"i64", "Int64", 8},
    {"u8", "UInt8", 1},
    {"u16", "UInt16", 2},
    {"u32", "UInt32", 4},
    {"u64", "UInt64", 8},
    {"f16", "Float16", 2},
    {"bf16", "BFloat16", 2},
    {"f32", "Float32", 4},
    {"f64", "Float64", 8},
    {"f8e4m3", "Float8E4M3FN", 1},
    {"f8e5m2", "Float8E5M2", 1},
    {"weak", "float", 8},
}};

const ScalarInfo& info(Scalar scalar) {
  return kScalars[static_cast<std::size_t>(scalar)];
}

}  // namespace

int byte_size(Scalar scalar) {
  return info(scalar).bytes;
}
std::string_view mnemonic(Scalar scalar) {
  return info(scalar).mnemonic;
}
std::string_view user_name(Scalar scalar) {
  return info(scalar).user_name;
}

Scalar integer_of_size(int bytes, bool with_sign) {
  const int narrowest = static_cast<int>(with_sign ? Scalar::Int8 : Scalar::UInt8);
  return static_cast<Scalar>(narrowest + std::countr_zero(static_cast<unsigned>(bytes)));
}

std::string to_string(Type type) {
  const std::string_view name = mnemonic(type.scalar);
  if (type.is_buffer()) return concat("buffer<", name, '>');
  if (type.is_matrix()) return concat("matrix<", name, '>');
  return type.is_vector() ? concat(name, 'x', type.lanes) : std::string(name);
}

}  // namespace lanewise::ir
