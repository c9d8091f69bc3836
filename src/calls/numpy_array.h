// The leading fields of NumPy's objects, which are the same in its 1.x and 2.x ABIs. Reading them
// needs no NumPy at build time, and unlike DLPack it works for bfloat16. Each struct is what
// follows the object's header.
#pragma once

#include <bit>
#include <optional>

#include "runtime/foreign_view.h"

namespace lanewise::calls {

struct NumpyDescriptor {
  /// Null if kernels have no such type. `name` is that of `scalar_type`.
  std::optional<ir::Scalar> dtype(const char* name) const {
    using enum ir::Scalar;
    static_assert(sizeof(long) == sizeof(std::int64_t));
    static constexpr std::array kByNumber{Bool,  Int8,   UInt8, Int16,  UInt16,  Int32,  UInt32,
                                          Int64, UInt64, Int64, UInt64, Float32, Float64};
    constexpr int kHalfNumber = 23;
    if (number >= 0 && number < std::ssize(kByNumber)) return kByNumber[number];
    if (number == kHalfNumber) return Float16;
    const std::string_view text = name;
    if (text == "ml_dtypes.bfloat16" || text == "bfloat16") return BFloat16;
    if (text.ends_with("float8_e4m3fn")) return Float8E4M3FN;
    if (text.ends_with("float8_e5m2")) return Float8E5M2;
    return std::nullopt;
  }

  void* scalar_type;
  char kind;
  char letter;
  char byte_order;
  char unused;
  int number;
};

struct NumpyArray {
  /// Throws `UnsuitableArray`.
  void read(char byte_order, ir::Scalar dtype, runtime::View& view) const {
    constexpr int kWritable = 0x400;
    if (byte_order == (std::endian::native == std::endian::little ? '>' : '<')) {
      throw runtime::UnsuitableArray("elements in this machine's byte order",
                                     "a byte-swapped array");
    }
    view.address = data;
    view.dtype = dtype;
    view.read_only = (flags & kWritable) == 0;
    lay_out(view, rank, shape, byte_strides, true);
  }

  /// `ndarray.resize` changes an array's size, and perhaps its address. The view may read the bytes
  /// as another type.
  bool holds(const runtime::View& view, std::optional<ir::Scalar> dtype) const {
    std::int64_t bytes = dtype ? ir::byte_size(*dtype) : 0;
    for (int axis = 0; axis < rank; ++axis) bytes *= shape[axis];
    return data == view.address && bytes >= view.size * ir::byte_size(view.dtype);
  }

  std::byte* data;
  int rank;
  const std::int64_t* shape;
  const std::int64_t* byte_strides;
  void* base;
  void* descriptor;
  int flags;
};

}  // namespace lanewise::calls
