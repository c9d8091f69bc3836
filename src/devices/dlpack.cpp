#include "devices/dlpack.h"

#include <bit>
#include <tuple>

#include "devices/gpus.h"
#include "runtime/foreign_view.h"
#include "support/text.h"

namespace lanewise::devices {
namespace {

using runtime::UnsuitableArray;

enum DlCode : std::uint8_t {
  kDlInt,
  kDlUInt,
  kDlFloat,
  kDlBFloat = 4,
  kDlComplex,
  kDlBool,
  kDlFloat8E4M3FN = 10,
  kDlFloat8E5M2 = 12
};

DlCode code_of(ir::Scalar dtype) {
  if (dtype == ir::Scalar::Bool) return kDlBool;
  if (dtype == ir::Scalar::BFloat16) return kDlBFloat;
  if (dtype == ir::Scalar::Float8E4M3FN) return kDlFloat8E4M3FN;
  if (dtype == ir::Scalar::Float8E5M2) return kDlFloat8E5M2;
  if (ir::is_float(dtype)) return kDlFloat;
  return ir::is_signed(dtype) ? kDlInt : kDlUInt;
}

ir::Scalar dtype_of(const DlTensor& tensor) {
  for (int code = 0; code < static_cast<int>(ir::Scalar::WeakFloat) && tensor.lanes == 1; ++code) {
    const auto dtype = static_cast<ir::Scalar>(code);
    if (code_of(dtype) == tensor.code && ir::bit_size(dtype) == tensor.bits) return dtype;
  }
  runtime::refuse_elements(tensor.code == kDlComplex ? concat("complex", int{tensor.bits})
                                                     : concat("DLPack type ", int{tensor.code},
                                                              " with ", int{tensor.bits}, " bits"));
}

std::byte* address_of(const DlTensor& tensor) {
  const int type = tensor.device_type;
  if (type == kDlCpu) return static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  std::string found = concat("one on a device of DLPack type ", type);
  if (type == kDlCuda || type == kDlRocm) {
    try {
      if (auto* device = open_gpu(concat(type == kDlCuda ? "cuda:" : "hip:", tensor.device_id))) {
        return device->remote_address(std::bit_cast<gpu::Address>(tensor.data) +
                                      tensor.byte_offset);
      }
    } catch (const Error& error) {
      found += concat(", and ", error.what());
    }
  }
  throw UnsuitableArray("an array in the host's memory or on a CUDA or ROCm device", found);
}

}  // namespace

std::pair<int, int> dlpack_device(const runtime::View& view) {
  if (!runtime::is_remote(view.address)) return {kDlCpu, 0};
  const auto& device = dynamic_cast<gpu::Device&>(runtime::RemoteDevice::at(view.address));
  constexpr std::array kByLanguage{kDlCuda, kDlRocm, kDlMetal, kDlOpenCl};
  return {kByLanguage.at(static_cast<std::size_t>(device.properties().target.language)),
          device.index()};
}

std::optional<int> dlpack_stream(const runtime::View& view) {
  if (!runtime::is_remote(view.address)) return std::nullopt;
  return dlpack_device(view).first == kDlCuda ? 1 : 0;
}

void read_dlpack(const DlTensor& tensor, runtime::View& view) {
  view.address = address_of(tensor);
  view.dtype = dtype_of(tensor);
  view.read_only = false;
  runtime::lay_out(view, tensor.rank, tensor.shape, tensor.strides, false);
  if (tensor.data == nullptr && view.size != 0) {
    throw UnsuitableArray("an array with elements in memory", "one that has no storage");
  }
}

void read_dlpack(const DlVersioned& managed, runtime::View& view) {
  if (managed.major_version != 1) {
    throw UnsuitableArray("DLPack 1", concat("DLPack ", managed.major_version));
  }
  read_dlpack(managed.tensor, view);
  // What is written to a copy would be lost.
  view.read_only = (managed.flags & (DlVersioned::kReadOnly | DlVersioned::kCopied)) != 0;
}

bool borrow_by_dlpack(const DlExchangeFunctions* functions, void* object, runtime::View& view) {
  if (functions == nullptr || functions->major_version != 1 || functions->borrow == nullptr) {
    return false;
  }
  DlTensor tensor;
  // It would not wait for the producer's work on a GPU.
  if (functions->borrow(object, &tensor) != 0 || tensor.device_type != kDlCpu) return false;
  read_dlpack(tensor, view);
  return true;
}

namespace {

template <typename Managed>
void* lend(const runtime::Tensor& source, const Managed& header) {
  struct Lent {
    runtime::Tensor source;
    runtime::View view;
    Managed managed;
  };
  auto lent = std::make_unique<Lent>(Lent{source, source.handed_out(), header});
  runtime::View& view = lent->view;
  Managed& managed = lent->managed;
  DlTensor& tensor = managed.tensor;
  tensor.data = runtime::is_remote(view.address)
                    ? std::bit_cast<void*>(runtime::device_address(view.address))
                    : view.address;
  std::tie(tensor.device_type, tensor.device_id) = dlpack_device(view);
  tensor.rank = view.rank;
  tensor.code = code_of(view.dtype);
  tensor.bits = static_cast<std::uint8_t>(ir::bit_size(view.dtype));
  tensor.shape = view.shape.data();
  tensor.strides = view.strides.data();
  managed.deleter = [](Managed* self) {
    std::default_delete<Lent>()(static_cast<Lent*>(self->context));
  };
  managed.context = lent.release();
  return &managed;
}

template <typename Managed>
void release(void* managed) noexcept {
  auto* self = static_cast<Managed*>(managed);
  if (self->deleter != nullptr) self->deleter(self);
}

}  // namespace

constinit const std::array<DlForm, 2> kDlForms{
    DlForm{"dltensor", "used_dltensor",
           [](const void* managed, runtime::View& view) {
             read_dlpack(static_cast<const DlUnversioned*>(managed)->tensor, view);
           },
           [](const runtime::Tensor& source, bool) { return lend(source, DlUnversioned{}); },
           release<DlUnversioned>},
    DlForm{"dltensor_versioned", "used_dltensor_versioned",
           [](const void* managed, runtime::View& view) {
             read_dlpack(*static_cast<const DlVersioned*>(managed), view);
           },
           [](const runtime::Tensor& source, bool is_copy) {
             const std::uint64_t access = source.view().read_only ? DlVersioned::kReadOnly : 0;
             return lend(source,
                         DlVersioned{.flags = access | (is_copy ? DlVersioned::kCopied : 0)});
           },
           release<DlVersioned>}};

}  // namespace lanewise::devices
