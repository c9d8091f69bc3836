#include "bindings/dlpack.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <bit>
#include <tuple>

#include "bindings/arrays.h"
#include "devices/gpus.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

using DlTensor = nb::dlpack::dltensor;
using Code = nb::dlpack::dtype_code;

// The layouts of dlpack.h that nanobind does not declare.
struct Version {
  std::uint32_t major_number = 1;
  std::uint32_t minor_number = 0;
};

struct Unversioned {
  static constexpr const char* kCapsule = "dltensor";
  static constexpr const char* kUsedCapsule = "used_dltensor";
  DlTensor tensor;
  void* context = nullptr;
  void (*deleter)(Unversioned*) = nullptr;
};

struct Versioned {
  static constexpr const char* kCapsule = "dltensor_versioned";
  static constexpr const char* kUsedCapsule = "used_dltensor_versioned";
  static constexpr std::uint64_t kReadOnly = 1;
  static constexpr std::uint64_t kCopied = 2;
  Version version;
  void* context = nullptr;
  void (*deleter)(Versioned*) = nullptr;
  std::uint64_t flags = 0;
  DlTensor tensor;
};

struct ExchangeFunctions {
  static constexpr const char* kCapsule = "dlpack_exchange_api";
  Version version;
  std::array<void*, 4> unused;
  int (*borrow)(void* object, DlTensor* tensor);
};

Code code_of(ir::Scalar dtype) {
  if (dtype == ir::Scalar::Bool) return Code::Bool;
  if (dtype == ir::Scalar::BFloat16) return Code::Bfloat;
  if (ir::is_float(dtype)) return Code::Float;
  return ir::is_signed(dtype) ? Code::Int : Code::UInt;
}

nb::dlpack::dtype to_dlpack(ir::Scalar dtype) {
  return {static_cast<std::uint8_t>(code_of(dtype)), static_cast<std::uint8_t>(ir::bit_size(dtype)),
          1};
}

ir::Scalar from_dlpack(nb::dlpack::dtype type) {
  for (auto code = static_cast<int>(ir::Scalar::Float64); code >= 0; --code) {
    if (const auto dtype = static_cast<ir::Scalar>(code); to_dlpack(dtype) == type) return dtype;
  }
  const bool is_complex = type.code == static_cast<std::uint8_t>(Code::Complex);
  throw unsupported_elements(
      is_complex ? concat("complex", int{type.bits})
                 : concat("DLPack type ", int{type.code}, " with ", int{type.bits}, " bits"));
}

std::byte* address_of(const DlTensor& tensor) {
  const auto [type, index] = tensor.device;
  if (type == nb::device::cpu::value)
    return static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  std::string found = concat("one on a device of DLPack type ", type);
  if (type == nb::device::cuda::value || type == nb::device::rocm::value) {
    const char* kind = type == nb::device::cuda::value ? "cuda:" : "hip:";
    try {
      if (const gpu::Device* device = devices::open_gpu(concat(kind, index))) {
        return device->remote_address(std::bit_cast<gpu::Address>(tensor.data) +
                                      tensor.byte_offset);
      }
    } catch (const Error& error) {
      found += concat(", and ", error.what());
    }
  }
  throw UnsuitableArray("an array in the host's memory or on a CUDA or ROCm device", found);
}

void read_view(const DlTensor& tensor, runtime::View& view) {
  view.address = address_of(tensor);
  view.dtype = from_dlpack(tensor.dtype);
  view.read_only = false;
  set_rank(view, tensor.ndim);
  std::copy_n(tensor.shape, view.rank, view.shape.begin());
  if (tensor.strides != nullptr) {
    std::copy_n(tensor.strides, view.rank, view.strides.begin());
  } else {
    view.lay_out_rows();
  }
  view.measure();
  if (tensor.data == nullptr && view.size != 0) {
    throw UnsuitableArray("an array with elements in memory", "one that has no storage");
  }
  check_alignment(view);
}

[[noreturn]] void refuse_export(const nb::python_error& error) {
  throw UnsuitableArray("an array that DLPack can share",
                        concat("one that refused: ", to_text(nb::str(error.value()))));
}

/// `stream` is null for an array that is not known to be on a GPU.
nb::object ask_for_capsule(nb::handle object, nb::handle stream) {
  const nb::object ask = object.attr("__dlpack__");
  const bool has_stream = stream.is_valid();
  try {
    try {
      const nb::object version = nb::make_tuple(1, 0);
      return has_stream ? call_with(ask, std::array{version.ptr(), stream.ptr()},
                                    nb::make_tuple("max_version", "stream"))
                        : call_with(ask, std::array{version.ptr()}, nb::make_tuple("max_version"));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
    }
    return has_stream ? call_with(ask, std::array{stream.ptr()}, nb::make_tuple("stream"))
                      : call(ask);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
    refuse_export(error);
  }
}

template <typename Managed>
Managed* open_capsule(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, Managed::kCapsule) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kCapsule));
}

/// Takes over the duty to call the producer's deleter, which the result does when it dies.
template <typename Managed>
nb::object consume(nb::handle capsule, Managed* managed) {
  nb::capsule owner(managed, [](void* pointer) noexcept {
    auto* consumed = static_cast<Managed*>(pointer);
    if (consumed->deleter != nullptr) consumed->deleter(consumed);
  });
  PyCapsule_SetName(capsule.ptr(), Managed::kUsedCapsule);
  return owner;
}

/// The unversioned form has no flag for this, so the buffer protocol and the type must tell.
bool is_immutable(nb::handle object) {
  if (std::string_view(Py_TYPE(object.ptr())->tp_name).starts_with("jaxlib.")) return true;
  Py_buffer buffer;
  if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_FULL_RO) != 0) {
    PyErr_Clear();
    return false;
  }
  const bool read_only = buffer.readonly != 0;
  PyBuffer_Release(&buffer);
  return read_only;
}

template <typename Managed>
struct Export {
  runtime::Tensor source;
  runtime::View view;
  Managed managed;
};

template <typename Managed>
nb::object make_capsule(const runtime::Tensor& source, const Managed& header) {
  auto owned =
      std::make_unique<Export<Managed>>(Export<Managed>{source, source.handed_out(), header});
  DlTensor& tensor = owned->managed.tensor;
  const std::byte* address = owned->view.address;
  tensor.data = runtime::is_remote(address) ? std::bit_cast<void*>(runtime::device_address(address))
                                            : owned->view.address;
  std::tie(tensor.device.device_type, tensor.device.device_id) = dlpack_device(source.view());
  tensor.ndim = owned->view.rank;
  tensor.dtype = to_dlpack(owned->view.dtype);
  tensor.shape = owned->view.shape.data();
  tensor.strides = owned->view.strides.data();
  owned->managed.deleter = [](Managed* managed) {
    std::default_delete<Export<Managed>>()(static_cast<Export<Managed>*>(managed->context));
  };
  // A consumer renames the capsule, and then calls the deleter itself.
  const auto delete_if_unused = [](PyObject* capsule) {
    if (auto* managed = open_capsule<Managed>(capsule)) managed->deleter(managed);
  };
  nb::object capsule = checked(PyCapsule_New(&owned->managed, Managed::kCapsule, delete_if_unused));
  Managed& managed = owned->managed;
  managed.context = owned.release();
  return capsule;
}

nb::object import_capsule(nb::handle object, nb::handle stream, runtime::View& view) {
  const nb::object capsule = ask_for_capsule(object, stream);
  if (auto* managed = open_capsule<Versioned>(capsule.ptr())) {
    if (managed->version.major_number != 1) {
      throw UnsuitableArray("DLPack 1", concat("DLPack ", managed->version.major_number));
    }
    read_view(managed->tensor, view);
    // What is written to a copy would be lost.
    view.read_only = (managed->flags & (Versioned::kReadOnly | Versioned::kCopied)) != 0;
    return consume(capsule, managed);
  }
  if (auto* managed = open_capsule<Unversioned>(capsule.ptr())) {
    read_view(managed->tensor, view);
    view.read_only = is_immutable(object);
    return consume(capsule, managed);
  }
  throw UnsuitableArray("a DLPack capsule from __dlpack__", describe_object(capsule));
}

}  // namespace

std::pair<int, int> dlpack_device(const runtime::View& view) {
  if (!runtime::is_remote(view.address)) return {nb::device::cpu::value, 0};
  const auto& device = dynamic_cast<gpu::Device&>(runtime::RemoteDevice::at(view.address));
  // In the order of `GpuLanguage`.
  constexpr std::array kTypes{nb::device::cuda::value, nb::device::rocm::value,
                              nb::device::metal::value, nb::device::opencl::value};
  return {kTypes.at(static_cast<std::size_t>(device.properties().target.language)), device.index()};
}

nb::object import_dlpack(nb::handle object, runtime::View& view) {
  nb::object owner = import_capsule(object, nb::handle(), view);
  if (!runtime::is_remote(view.address)) return owner;
  // Only a producer that is told our stream, the default one, puts its own work ahead of ours.
  const bool is_cuda = dlpack_device(view).first == nb::device::cuda::value;
  return import_capsule(object, nb::int_(is_cuda ? 1 : 0), view);
}

bool borrow_dlpack(nb::handle object, runtime::View& view) {
  static PyObject* const name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(object.type(), name, nb::none());
  const auto* functions = open_capsule<ExchangeFunctions>(capsule.ptr());
  if (functions == nullptr || functions->version.major_number != 1) return false;
  if (functions->borrow == nullptr) return false;
  DlTensor tensor;
  if (functions->borrow(object.ptr(), &tensor) != 0) {
    // The protocol's Python form gives the reason without a C++ backtrace.
    PyErr_Clear();
    return false;
  }
  // It would not wait for the producer's work on a GPU.
  if (tensor.device.device_type != nb::device::cpu::value) return false;
  read_view(tensor, view);
  return true;
}

nb::object export_dlpack(const runtime::Tensor& tensor, bool versioned, bool copied) {
  const int type = dlpack_device(tensor.view()).first;
  if (type == nb::device::metal::value || type == nb::device::opencl::value) {
    throw nb::buffer_error(concat("no other library can share the memory of device '",
                                  tensor.device().name(), "'. Pass a copy: x.to(\"cpu\").")
                               .c_str());
  }
  const bool read_only = tensor.view().read_only;
  if (versioned) {
    const std::uint64_t flags =
        (read_only ? Versioned::kReadOnly : 0) | (copied ? Versioned::kCopied : 0);
    return make_capsule(tensor, Versioned{.flags = flags});
  }
  if (read_only) throw nb::buffer_error("sharing a read-only tensor needs DLPack 1.0 or later");
  return make_capsule(tensor, Unversioned{});
}

}  // namespace lanewise::bindings
