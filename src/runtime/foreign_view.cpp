#include "runtime/foreign_view.h"

#include <bit>

#include "runtime/remote.h"
#include "support/text.h"

namespace lanewise::runtime {
namespace {

/// `stride_bits` has every bit that is set in a stride, in bytes.
void check_alignment(const View& view, std::int64_t item_bytes, std::int64_t stride_bits) {
  const std::int64_t bits = std::bit_cast<std::intptr_t>(view.address) | stride_bits;
  if (view.size == 0 || (bits & (item_bytes - 1)) == 0) return;
  const std::string needed = concat("elements aligned to ", item_bytes, " bytes");
  if ((stride_bits & (item_bytes - 1)) == 0) throw MisalignedArray(needed, "a misaligned array");
  throw UnsuitableArray(needed, "an array whose strides leave them misaligned");
}

}  // namespace

UnsuitableArray::UnsuitableArray(const std::string& needed, const std::string& found)
    : std::invalid_argument(concat("needs ", needed, ", but got ", found)) {}

void refuse_elements(const std::string& type) {
  throw UnsuitableArray("an array of bools, integers or floats that Lanewise has",
                        "one of " + type);
}

void lay_out(View& view, int rank, const std::int64_t* shape, const std::int64_t* strides,
             bool in_bytes) {
  if (rank < 0 || rank > kMaxRank) {
    throw UnsuitableArray(concat("an array of at most ", kMaxRank, " axes"),
                          concat("one of ", rank));
  }
  view.rank = rank;
  const int item_bytes = ir::byte_size(view.dtype);
  const int shift = in_bytes ? std::countr_zero(static_cast<unsigned>(item_bytes)) : 0;
  std::int64_t stride_bits = 0;
  for (int axis = 0; axis < rank; ++axis) {
    view.shape[axis] = shape[axis];
    if (strides == nullptr) continue;
    view.strides[axis] = strides[axis] >> shift;
    if (shape[axis] > 1) stride_bits |= strides[axis];
  }
  if (strides == nullptr) view.lay_out_rows();
  view.measure();
  check_alignment(view, item_bytes, in_bytes ? stride_bits : 0);
}

bool lies_within(const View& view, std::uintptr_t start, std::uintptr_t bytes) {
  if (view.size == 0) return true;
  const auto* first_byte = std::bit_cast<const std::byte*>(view.first_byte);
  const std::uintptr_t first = is_remote(first_byte) ? device_address(first_byte) : view.first_byte;
  return start <= first && first - start + (view.end_byte - view.first_byte) <= bytes;
}

void reinterpret(View& view, ir::Scalar dtype) {
  const std::int64_t old_bytes = ir::byte_size(view.dtype);
  const std::int64_t new_bytes = ir::byte_size(dtype);
  if (old_bytes != new_bytes && !view.contiguous) {
    throw UnsuitableArray(concat("a contiguous tensor to read as ", ir::user_name(dtype)),
                          concat("a strided one of ", ir::user_name(view.dtype)));
  }
  view.dtype = dtype;
  if (old_bytes == new_bytes) return;

  // The last axis takes the change if its rows hold whole elements. Otherwise the view is flat.
  if (view.rank == 0 || view.shape[view.rank - 1] * old_bytes % new_bytes != 0) {
    view.rank = 1;
    view.shape[0] = view.size;
  }
  view.shape[view.rank - 1] = view.shape[view.rank - 1] * old_bytes / new_bytes;
  view.lay_out_rows();
  view.measure();
  check_alignment(view, new_bytes, 0);
}

}  // namespace lanewise::runtime
