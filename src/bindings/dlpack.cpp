#include "bindings/dlpack.h"

#include "devices/dlpack.h"
#include "runtime/foreign_view.h"
#include "runtime/remote.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

using devices::DlUnversioned;
using devices::DlVersioned;

/// `stream` is None for an array that is not known to be on a GPU.
nb::object ask_for_capsule(nb::handle object, nb::handle stream) {
  const nb::object ask = object.attr("__dlpack__");
  const bool has_stream = !stream.is_none();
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
    throw runtime::UnsuitableArray("an array that DLPack can share",
                                   "one that refused: " + to_text(nb::str(error.value())));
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
nb::object make_capsule(const runtime::Tensor& source, const Managed& header) {
  Managed* managed = devices::lend_by_dlpack(source, header);
  // A consumer renames the capsule, and then calls the deleter itself.
  PyObject* capsule = PyCapsule_New(managed, Managed::kCapsule, [](PyObject* dying) {
    if (auto* unused = open_capsule<Managed>(dying)) unused->deleter(unused);
  });
  if (capsule == nullptr) managed->deleter(managed);
  return checked(capsule);
}

nb::object import_capsule(nb::handle object, nb::handle stream, runtime::View& view) {
  const nb::object capsule = ask_for_capsule(object, stream);
  if (auto* managed = open_capsule<DlVersioned>(capsule.ptr())) {
    read_dlpack(*managed, view);
    return consume(capsule, managed);
  }
  if (auto* managed = open_capsule<DlUnversioned>(capsule.ptr())) {
    read_dlpack(managed->tensor, view);
    view.read_only = is_immutable(object);
    return consume(capsule, managed);
  }
  throw runtime::UnsuitableArray("a DLPack capsule from __dlpack__", describe_object(capsule));
}

}  // namespace

nb::object import_dlpack(nb::handle object, runtime::View& view) {
  nb::object owner = import_capsule(object, nb::none(), view);
  if (!runtime::is_remote(view.address)) return owner;
  // Only a producer that is told our stream, the default one, puts its own work ahead of ours.
  const bool is_cuda = devices::dlpack_device(view).first == devices::kDlCuda;
  return import_capsule(object, nb::int_(is_cuda ? 1 : 0), view);
}

bool borrow_dlpack(nb::handle object, runtime::View& view) {
  static PyObject* const name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(object.type(), name, nb::none());
  const auto* functions = open_capsule<devices::DlExchangeFunctions>(capsule.ptr());
  if (functions == nullptr || functions->major_version != 1 || functions->borrow == nullptr) {
    return false;
  }
  devices::DlTensor tensor;
  if (functions->borrow(object.ptr(), &tensor) != 0) {
    // The protocol's Python form gives the reason without a C++ backtrace.
    PyErr_Clear();
    return false;
  }
  // It would not wait for the producer's work on a GPU.
  if (tensor.device_type != devices::kDlCpu) return false;
  read_dlpack(tensor, view);
  return true;
}

nb::object export_dlpack(const runtime::Tensor& tensor, bool versioned, bool copied) {
  const int type = devices::dlpack_device(tensor.view()).first;
  if (type == devices::kDlMetal || type == devices::kDlOpenCl) {
    throw nb::buffer_error(concat("no other library can share the memory of device '",
                                  tensor.device().name(), "'. Pass a copy: x.to(\"cpu\").")
                               .c_str());
  }
  const bool read_only = tensor.view().read_only;
  if (versioned) {
    const std::uint64_t flags =
        (read_only ? DlVersioned::kReadOnly : 0) | (copied ? DlVersioned::kCopied : 0);
    return make_capsule(tensor, DlVersioned{.flags = flags});
  }
  if (read_only) throw nb::buffer_error("sharing a read-only tensor needs DLPack 1.0 or later");
  return make_capsule(tensor, DlUnversioned{});
}

}  // namespace lanewise::bindings
