// The structures of dlpack.h, 1.x and before, and their conversion to and from views.
#pragma once

#include <cstdint>
#include <utility>

#include "runtime/tensor.h"

namespace lanewise::devices {

enum DlDeviceType : std::int32_t { kDlCpu = 1, kDlCuda, kDlOpenCl = 4, kDlMetal = 8, kDlRocm = 10 };

struct DlTensor {
  void* data = nullptr;
  std::int32_t device_type = 0;
  std::int32_t device_id = 0;
  std::int32_t rank = 0;
  std::uint8_t code = 0;
  std::uint8_t bits = 0;
  std::uint16_t lanes = 1;
  std::int64_t* shape = nullptr;
  std::int64_t* strides = nullptr;
  std::uint64_t byte_offset = 0;
};

struct DlUnversioned {
  static constexpr const char* kCapsule = "dltensor";
  static constexpr const char* kUsedCapsule = "used_dltensor";
  DlTensor tensor;
  void* context = nullptr;
  void (*deleter)(DlUnversioned*) = nullptr;
};

struct DlVersioned {
  static constexpr const char* kCapsule = "dltensor_versioned";
  static constexpr const char* kUsedCapsule = "used_dltensor_versioned";
  static constexpr std::uint64_t kReadOnly = 1;
  static constexpr std::uint64_t kCopied = 2;
  std::uint32_t major_version = 1;
  std::uint32_t minor_version = 0;
  void* context = nullptr;
  void (*deleter)(DlVersioned*) = nullptr;
  std::uint64_t flags = 0;
  DlTensor tensor;
};

struct DlExchangeFunctions {
  static constexpr const char* kCapsule = "dlpack_exchange_api";
  std::uint32_t major_version;
  std::uint32_t minor_version;
  std::array<void*, 4> unused;
  int (*borrow)(void* object, DlTensor* tensor);
};

/// The type and the number of the device whose memory holds the elements.
std::pair<int, int> dlpack_device(const runtime::View& view);

/// Both throw `UnsuitableArray`.
void read_dlpack(const DlTensor& tensor, runtime::View& view);
void read_dlpack(const DlVersioned& managed, runtime::View& view);

/// Fills in a copy of `header`, which keeps the tensor alive until its deleter is called.
template <typename Managed>
Managed* lend_by_dlpack(const runtime::Tensor& source, const Managed& header);

}  // namespace lanewise::devices
