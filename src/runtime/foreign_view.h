// The rules that another library's array must meet to become a view.
#pragma once

#include <stdexcept>
#include <string>

#include "runtime/view.h"

namespace lanewise::runtime {

/// An array that kernels cannot work on. `what()` reads "needs ..., but got ...". Every function
/// here throws it.
class UnsuitableArray : public std::invalid_argument {
 public:
  UnsuitableArray(const std::string& needed, const std::string& found);
};

/// One whose address alone is at fault, so that a copy with the same strides would do.
class MisalignedArray : public UnsuitableArray {
 public:
  using UnsuitableArray::UnsuitableArray;
};

[[noreturn]] void refuse_elements(const std::string& type);

/// Whether so many bytes hold all of the view. Their address is the library's own even on a GPU.
bool lies_within(const View& view, std::uintptr_t start, std::uintptr_t bytes);

/// Completes a view that has its address and its dtype. `strides` count bytes if `in_bytes`, and
/// are null for a contiguous array.
void lay_out(View& view, int rank, const std::int64_t* shape, const std::int64_t* strides,
             bool in_bytes);

/// Takes the view's bytes as elements of this type.
void reinterpret(View& view, ir::Scalar dtype);

}  // namespace lanewise::runtime
