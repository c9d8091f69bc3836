#include "interpreter/arrays.h"

#include <structmember.h>

#include <bit>

#include "calls/numpy_array.h"
#include "interpreter/dlpack.h"
#include "support/text.h"

namespace lanewise::interpreter {
namespace {

using calls::Library;

constinit Lazy find_numpy_meaning(hooks, "find_hidden_meaning");

struct Numpy {
  std::optional<ir::Scalar> dtype() const {
    return descriptor.dtype(static_cast<PyTypeObject*>(descriptor.scalar_type)->tp_name);
  }

  nb::handle object;
  const calls::NumpyArray& array = *reinterpret_cast<calls::NumpyArray*>(object.ptr() + 1);
  const calls::NumpyDescriptor& descriptor =
      *reinterpret_cast<calls::NumpyDescriptor*>(static_cast<PyObject*>(array.descriptor) + 1);
};

void read_numpy(nb::handle object, runtime::View& view) {
  if (!Py_IS_TYPE(object.ptr(), numpy_array.type())) {
    torch::refuse_hidden_meaning(find_numpy_meaning(object.type()));
  }
  const Numpy numpy{object};
  const std::optional<ir::Scalar> dtype = numpy.dtype();
  if (!dtype) runtime::refuse_elements(to_text(nb::str(nb::handle(nb::getattr(object, "dtype")))));
  numpy.array.read(numpy.descriptor.byte_order, *dtype, view);
}

/// The first class that was seen to keep `_lanewise_tensor` in a slot, and where that slot is.
/// Launches on such objects then cost no more than on Tensors.
PyTypeObject* wrapper_class = nullptr;
Py_ssize_t wrapper_slot = 0;

/// Null unless the object stands for something. It asks the class first, which raises nothing.
nb::object wrapped_tensor(nb::handle object) {
  static PyObject* const name = PyUnicode_InternFromString("_lanewise_tensor");
  if (Py_IS_TYPE(object.ptr(), wrapper_class)) {
    auto* slot = reinterpret_cast<std::byte*>(object.ptr()) + wrapper_slot;
    if (PyObject* held = *reinterpret_cast<PyObject**>(slot)) return nb::borrow(held);
  }
  PyObject* member = _PyType_Lookup(Py_TYPE(object.ptr()), name);
  if (member == nullptr) return {};
  if (wrapper_class == nullptr && Py_IS_TYPE(member, &PyMemberDescr_Type) &&
      PyDescr_TYPE(member) == Py_TYPE(object.ptr())) {
    wrapper_slot = reinterpret_cast<PyMemberDescrObject*>(member)->d_member->offset;
    wrapper_class = reinterpret_cast<PyTypeObject*>(Py_NewRef(Py_TYPE(object.ptr())));
  }
  return checked(PyObject_GetAttr(object.ptr(), name));
}

class TorchTensor final : public runtime::ForeignTensor {
 public:
  TorchTensor(nb::handle object, nb::handle versioned, nb::handle trained)
      : object_(nb::borrow(object)),
        versioned_(nb::borrow(versioned)),
        trained_(nb::borrow(trained)) {}

  bool is_in_place() const override {
    PythonArray array;
    return array.try_open(object_) && has_same_elements(array.view(), view) && array.is_in_place();
  }

  Pin pin() const override {
    if (!object_.is(versioned_)) return nullptr;  // A Tensor has its pin already.
    const TorchStorage storage(object_);
    Pin pin = storage.pin();
    if (storage.holds(view)) return pin;
    throw Error(ErrorKind::Launch, "PyTorch has moved a tensor's storage as the launch began");
  }

  void note_write() const override { torch::bump_version(versioned_); }

  Gradient gradient() const override {
    if (!torch::requires_gradient(trained_) || !torch::records_gradients()) return Gradient::None;
    return object_.is(versioned_) ? Gradient::Own : Gradient::Shared;
  }

  bool is_leaf() const override { return torch::is_of_leaf(object_).is(Py_True); }

  void make_opaque(std::span<const ForeignTensor* const> sources,
                   const std::string& kernel) const override {
    if (sources.empty() && !torch::requires_gradient(versioned_)) return;
    const auto trained = [](auto* each) { return static_cast<const TorchTensor*>(each)->trained_; };
    torch::graph_helpers.ask("make_opaque", versioned_, tuple_of(sources, trained), kernel);
  }

 private:
  nb::object object_;  ///< PyTorch's, or a Tensor that shares its memory.
  nb::object versioned_;
  nb::object trained_;
};

/// The storage of a PyTorch tensor, or of a Tensor that shares one's memory.
class BareStorage final : public runtime::ForeignTensor {
 public:
  explicit BareStorage(nb::handle tensor) : storage_(tensor) {}

  bool is_in_place() const override { return storage_.holds(view); }
  Pin pin() const override {
    Pin pin = storage_.pin();
    if (is_in_place()) return pin;
    throw Error(ErrorKind::Launch, "PyTorch has moved a tensor's storage as the launch began");
  }
  void note_write() const override {}
  Gradient gradient() const override { return Gradient::None; }
  bool is_leaf() const override { return false; }
  void make_opaque(std::span<const ForeignTensor* const> /*sources*/,
                   const std::string& /*kernel*/) const override {}

 private:
  TorchStorage storage_;
};

}  // namespace

PythonArray::PythonArray(nb::handle object, const char* subject, const char* needed) {
  try {
    if (!open(object)) throw UnsuitableArray(needed, describe_object(object));
  } catch (const UnsuitableArray& error) {
    throw Error(ErrorKind::Launch, concat(subject, ' ', error.what()));
  }
}

bool PythonArray::open_tensor(nb::handle tensor, Library library) {
  if (!Py_IS_TYPE(tensor.ptr(), tensor_class.type()) || !nb::inst_ready(tensor)) return false;
  tensor_ = nb::inst_ptr<runtime::Tensor>(tensor);
  view_ = &tensor_->view();
  library_ = library;
  return true;
}

bool PythonArray::open(nb::handle object) {
  object_ = object;
  if (open_tensor(object, Library::Lanewise)) return true;
  view_ = &foreign_view_;
  if (!Py_IS_TYPE(object.ptr(), wrapper_class) &&
      PyObject_TypeCheck(object.ptr(), numpy_array.type())) {
    library_ = Library::Numpy;
    read_numpy(object, foreign_view_);
  } else if (held_ = wrapped_tensor(object); held_ && open_tensor(held_, Library::Alias)) {
    return true;
  } else if (torch::is_tensor(object)) {
    library_ = Library::Torch;
    held_ = torch::read_tensor(object, foreign_view_);
    torch_item_bytes_ = static_cast<std::uint8_t>(ir::byte_size(foreign_view_.dtype));
  } else if (!PyType_Check(object.ptr()) && !PyDict_Check(object.ptr()) &&
             nb::hasattr(object, "__dlpack__")) {
    held_ = import_dlpack(object, foreign_view_);
  } else {
    return false;
  }
  return true;
}

bool PythonArray::try_open(nb::handle object) {
  try {
    return open(object);
  } catch (const UnsuitableArray&) {
    return false;
  }
}

std::int64_t PythonArray::widen_to_storage() {
  const runtime::View& view = *view_;
  const auto address = std::bit_cast<std::uintptr_t>(view.address);
  const std::int64_t item_bytes = ir::byte_size(view.dtype);
  // An empty view may have no address.
  std::int64_t before = 0;
  std::int64_t bytes = 0;
  if (view.size != 0 && is_torch()) {
    const auto place = torch::find_place(object_);
    before = place.offset * item_bytes;
    bytes = place.storage_bytes;
  } else if (view.size != 0) {
    const std::uintptr_t first = tensor_ != nullptr ? tensor_->base().first_byte : view.first_byte;
    const std::uintptr_t end = tensor_ != nullptr ? tensor_->base().end_byte : view.end_byte;
    before = static_cast<std::int64_t>(address - first) / item_bytes * item_bytes;
    bytes = static_cast<std::int64_t>(end - address) + before;
  }
  foreign_view_.address = view.address - before;
  foreign_view_.dtype = view.dtype;
  foreign_view_.read_only = view.read_only;
  foreign_view_.rank = 1;
  foreign_view_.shape[0] = bytes / item_bytes;
  foreign_view_.strides[0] = 1;
  foreign_view_.measure();
  view_ = &foreign_view_;
  is_storage_ = true;
  return before;
}

bool PythonArray::is_in_place() const {
  if (is_storage_ && is_torch()) {
    const auto [address, offset, bytes] = torch::find_place(object_);
    const auto first = std::bit_cast<std::uintptr_t>(address) - offset * torch_item_bytes_;
    return runtime::lies_within(*view_, first, bytes) || TorchStorage(object_).holds(*view_);
  }
  if (is_torch()) {
    return torch::is_unmoved(object_, *view_, torch_item_bytes_) ||
           TorchStorage(object_).holds(*view_);
  }
  if (library_ != Library::Numpy) return !is_loan() || loan().storage.holds(tensor_->view());
  if (is_storage_) {
    runtime::View now;
    read_numpy(object_, now);
    return runtime::lies_within(*view_, now.first_byte, now.end_byte - now.first_byte);
  }
  const Numpy numpy{object_};
  return numpy.array.holds(*view_, numpy.dtype());
}

Pin PythonArray::hold(bool is_pinned) const {
  if (!is_torch()) return library_ == Library::Numpy ? pin_numpy(object_) : keep(held_);
  // A PyTorch tensor may be given other storage, as by `parameter.data = ...`.
  const TorchStorage storage(object_);
  return is_pinned ? storage.pin() : keep(storage.object());
}

std::shared_ptr<const runtime::ForeignTensor> PythonArray::as_foreign(bool is_written) const {
  std::shared_ptr<runtime::ForeignTensor> tensor;
  if (is_storage_) {
    tensor = std::make_shared<BareStorage>(versioned());
  } else {
    tensor = std::make_shared<TorchTensor>(object_, versioned(), trained());
  }
  tensor->identity = object_.ptr();
  tensor->view = view();
  tensor->is_written = is_written;
  return tensor;
}

}  // namespace lanewise::interpreter
