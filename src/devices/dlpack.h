// The structures of dlpack.h, 1.x and before, and their conversion to and from views.
#pragma once

#include <cstdint>
#include <optional>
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
  DlTensor tensor;
  void* context = nullptr;
  void (*deleter)(DlUnversioned*) = nullptr;
};

struct DlVersioned {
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
/// The number of our stream there, the default one, or null for the host's memory. Only a producer
/// that is told it puts its own work ahead of ours.
std::optional<int> dlpack_stream(const runtime::View& view);

/// Both throw `UnsuitableArray`.
void read_dlpack(const DlTensor& tensor, runtime::View& view);
void read_dlpack(const DlVersioned& managed, runtime::View& view);

/// Through a producer's functions, which may be null. Gives false if they cannot serve, and may
/// then have left an error with the embedder.
bool borrow_by_dlpack(const DlExchangeFunctions* functions, void* object, runtime::View& view);

/// One of the two forms of a managed tensor, for code that only hands it on.
struct DlForm {
  const char* capsule;
  const char* used_capsule;
  /// Throws `UnsuitableArray`.
  void (*read)(const void* managed, runtime::View& view);
  /// Keeps the tensor alive until the result is released.
  void* (*lend)(const runtime::Tensor& source, bool is_copy);
  void (*release)(void* managed) noexcept;
};
/// The unversioned one is first.
extern const std::array<DlForm, 2> kDlForms;

}  // namespace lanewise::devices
