#include "bindings/arrays.h"

#include <structmember.h>

#include <bit>
#include <optional>

#include "bindings/dlpack.h"
#include "bindings/torch.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

using ir::Scalar;

constinit Lazy numpy_array_class("numpy", "ndarray");
constinit Lazy find_numpy_meaning(hooks, "find_hidden_meaning");
constinit Lazy make_torch_opaque(torch::graph_helpers, "make_opaque");

// The leading fields of NumPy's objects, which are the same in its 1.x and 2.x ABIs. Reading them
// needs no NumPy at build time, and unlike DLPack it works for bfloat16.
struct NumpyDescriptor {
  PyObject head;
  PyTypeObject* scalar_type;
  char kind;
  char letter;
  char byte_order;
  char unused;
  int number;
};

struct NumpyArray {
  static constexpr int kWritable = 0x400;
  PyObject head;
  std::byte* data;
  int rank;
  const std::int64_t* shape;
  const std::int64_t* byte_strides;
  PyObject* base;
  NumpyDescriptor* descriptor;
  int flags;
};

std::optional<Scalar> dtype_of(const NumpyDescriptor& descriptor) {
  static_assert(sizeof(long) == sizeof(std::int64_t));
  constexpr std::array kByNumber{Scalar::Bool,   Scalar::Int8,  Scalar::UInt8,  Scalar::Int16,
                                 Scalar::UInt16, Scalar::Int32, Scalar::UInt32, Scalar::Int64,
                                 Scalar::UInt64, Scalar::Int64, Scalar::UInt64, Scalar::Float32,
                                 Scalar::Float64};
  constexpr int kHalfNumber = 23;
  const int number = descriptor.number;
  if (number >= 0 && number < std::ssize(kByNumber)) return kByNumber[number];
  if (number == kHalfNumber) return Scalar::Float16;
  const std::string_view name = descriptor.scalar_type->tp_name;
  if (name == "ml_dtypes.bfloat16" || name == "bfloat16") return Scalar::BFloat16;
  return std::nullopt;
}

void read_numpy(nb::handle object, runtime::View& view) {
  const auto& array = *reinterpret_cast<const NumpyArray*>(object.ptr());
  const std::optional<Scalar> dtype = dtype_of(*array.descriptor);
  if (!dtype) runtime::refuse_elements(to_text(nb::str(nb::handle(nb::getattr(object, "dtype")))));
  constexpr char kForeignOrder = std::endian::native == std::endian::little ? '>' : '<';
  if (array.descriptor->byte_order == kForeignOrder) {
    throw UnsuitableArray("elements in this machine's byte order", "a byte-swapped array");
  }
  view.address = array.data;
  view.dtype = *dtype;
  view.read_only = (array.flags & NumpyArray::kWritable) == 0;
  lay_out(view, array.rank, array.shape, array.byte_strides, true);
}

/// `ndarray.resize` changes an array's size, and perhaps its address.
bool numpy_holds(nb::handle object, const runtime::View& view) {
  const auto& array = *reinterpret_cast<const NumpyArray*>(object.ptr());
  if (array.data != view.address) return false;
  bool has_shape = array.rank == view.rank;
  for (int axis = 0; has_shape && axis < view.rank; ++axis) {
    has_shape = array.shape[axis] == view.shape[axis];
  }
  if (has_shape) return true;
  // The view may read the bytes as another type.
  const std::optional<Scalar> dtype = dtype_of(*array.descriptor);
  if (!dtype) return false;
  std::int64_t bytes = ir::byte_size(*dtype);
  for (int axis = 0; axis < array.rank; ++axis) bytes *= array.shape[axis];
  return bytes >= view.size * ir::byte_size(view.dtype);
}

/// The first class that was seen to keep `_lanewise_tensor` in a slot, and where that slot is.
PyTypeObject* wrapper_class = nullptr;
Py_ssize_t wrapper_slot = 0;

/// Launches on such objects then cost no more than on Tensors. Null for any other, or an empty
/// slot.
PyObject* tensor_in_slot(nb::handle object) {
  if (!Py_IS_TYPE(object.ptr(), wrapper_class)) return nullptr;
  return *reinterpret_cast<PyObject**>(reinterpret_cast<std::byte*>(object.ptr()) + wrapper_slot);
}

/// Null unless the object stands for a Tensor. It asks the class first, which raises nothing.
nb::object wrapped_tensor(nb::handle object) {
  static PyObject* const name = PyUnicode_InternFromString("_lanewise_tensor");
  PyObject* member = _PyType_Lookup(Py_TYPE(object.ptr()), name);
  if (member == nullptr) return {};
  if (wrapper_class == nullptr && Py_IS_TYPE(member, &PyMemberDescr_Type) &&
      PyDescr_TYPE(member) == Py_TYPE(object.ptr())) {
    wrapper_slot = reinterpret_cast<PyMemberDescrObject*>(member)->d_member->offset;
    wrapper_class = reinterpret_cast<PyTypeObject*>(Py_NewRef(Py_TYPE(object.ptr())));
  }
  nb::object tensor = checked(PyObject_GetAttr(object.ptr(), name));
  return Py_IS_TYPE(tensor.ptr(), tensor_class.type()) ? tensor : nb::object();
}

class TorchTensor final : public runtime::ForeignTensor {
 public:
  TorchTensor(nb::handle object, const Array& array)
      : object_(nb::borrow(object)), versioned_(nb::borrow(array.torch_tensor())) {
    if (array.loan() != nullptr) parameter_ = array.loan()->parameter;
  }

  bool is_in_place() const override {
    Array array;
    return array.try_open(object_) && has_same_elements(array.view(), view) && array.is_in_place();
  }

  Pin pin() const override {
    if (!is_own()) return nullptr;  // A Tensor has its pin already.
    const TorchStorage storage(object_);
    Pin pin = storage.pin();
    if (storage.holds(view)) return pin;
    throw Error(ErrorKind::Launch, "PyTorch has moved a tensor's storage as the launch began");
  }

  void note_write() const override { torch::bump_version(versioned_); }

  Gradient gradient() const override {
    const bool has_one =
        source() && torch::requires_gradient(source()) && torch::records_gradients();
    if (!has_one) return Gradient::None;
    return is_own() ? Gradient::Own : Gradient::Shared;
  }

  bool is_leaf() const override { return torch::is_of_leaf(object_).is(Py_True); }

  void make_opaque(std::span<const ForeignTensor* const> sources,
                   const std::string& kernel) const override {
    if (sources.empty() && !torch::requires_gradient(versioned_)) return;
    nb::list tensors;
    for (const auto* each : sources)
      tensors.append(static_cast<const TorchTensor*>(each)->source());
    make_torch_opaque(versioned_, tensors, kernel);
  }

 private:
  bool is_own() const { return object_.is(versioned_); }
  nb::handle source() const { return is_own() ? object_ : parameter_; }

  nb::object object_;     ///< PyTorch's, or a Tensor that shares its memory.
  nb::object versioned_;  ///< The one that is to learn of a write.
  nb::object parameter_;  ///< The Parameter that such a Tensor shares, or null.
};

}  // namespace

nb::object wrap(runtime::Tensor tensor) {
  nb::object object = nb::inst_alloc(tensor_class.get());
  std::construct_at(nb::inst_ptr<runtime::Tensor>(object), std::move(tensor));
  nb::inst_mark_ready(object);
  return object;
}

nb::object to_tuple(runtime::Extents numbers) {
  nb::object tuple = checked(PyTuple_New(std::ssize(numbers)));
  for (Py_ssize_t index = 0; index < std::ssize(numbers); ++index) {
    PyTuple_SET_ITEM(tuple.ptr(), index, nb::int_(numbers[index]).release().ptr());
  }
  return tuple;
}

bool shares_trained_parameter(const runtime::Tensor* tensor) {
  const Loan* loan = tensor != nullptr ? loan_of(*tensor) : nullptr;
  return loan != nullptr && loan->parameter.is_valid() && torch::requires_gradient(loan->parameter);
}

void check_loan(const runtime::Tensor& tensor) {
  const Loan* loan = loan_of(tensor);
  if (loan == nullptr || loan->storage.holds(tensor.view())) return;
  throw Error(ErrorKind::Launch, "PyTorch has moved the storage whose memory this Tensor shared",
              {}, "Share it again, with lw.from_dlpack.");
}

bool Array::open(nb::handle object) {
  if (PyObject* held = tensor_in_slot(object);
      held != nullptr && Py_IS_TYPE(held, tensor_class.type())) {
    object = capsule_ = nb::borrow(held);
  }
  object_ = object;
  if (Py_IS_TYPE(object.ptr(), tensor_class.type()) && nb::inst_ready(object)) {
    tensor_ = nb::inst_ptr<runtime::Tensor>(object);
    view_ = &tensor_->view();
    return true;
  }
  if (PyObject_TypeCheck(object.ptr(), numpy_array_class.type())) {
    if (!Py_IS_TYPE(object.ptr(), numpy_array_class.type())) {
      torch::refuse_hidden_meaning(find_numpy_meaning(object.type()));
    }
    read_numpy(object, foreign_view_);
  } else if (nb::object wrapped = wrapped_tensor(object)) {
    capsule_ = std::move(wrapped);
    return open(capsule_);
  } else if (torch::is_tensor(object)) {
    is_torch_ = true;
    capsule_ = torch::read_tensor(object, foreign_view_);
    torch_item_bytes_ = static_cast<std::uint8_t>(ir::byte_size(foreign_view_.dtype));
  } else if (!PyType_Check(object.ptr()) && !PyDict_Check(object.ptr()) &&
             nb::hasattr(object, "__dlpack__")) {
    capsule_ = import_dlpack(object, foreign_view_);
  } else {
    return false;
  }
  view_ = &foreign_view_;
  return true;
}

bool Array::try_open(nb::handle object) {
  try {
    return open(object);
  } catch (const UnsuitableArray&) {
    return false;
  }
}

const Array& Array::require(nb::handle object, const char* subject, const char* needed) {
  try {
    if (open(object)) return *this;
    throw UnsuitableArray(needed, describe_object(object));
  } catch (const UnsuitableArray& error) {
    throw Error(ErrorKind::Launch, concat(subject, ' ', error.what()));
  }
}

void Array::reinterpret(Scalar dtype) {
  if (view_->dtype == dtype) return;
  if (view_ != &foreign_view_) foreign_view_ = *view_;
  view_ = &foreign_view_;
  runtime::reinterpret(foreign_view_, dtype);
}

bool Array::is_in_place() const {
  if (is_torch_) {
    return torch::is_unmoved(object_, *view_, torch_item_bytes_) ||
           TorchStorage(object_).holds(*view_);
  }
  if (loan() != nullptr) return loan()->storage.holds(*view_);
  return !is_numpy() || numpy_holds(object_, *view_);
}

void Array::check_place() const {
  if (tensor_ != nullptr) return check_loan(*tensor_);
  if (is_in_place()) return;
  throw Error(ErrorKind::Launch,
              "an array's elements lie outside its memory, which has been resized, freed or moved",
              {}, "Give the array its memory before the call, and leave it there until the end.");
}

std::shared_ptr<const void> Array::owner() const {
  if (!is_torch_) return pin();
  check_place();
  // A PyTorch tensor may be given other storage, as by `parameter.data = ...`.
  return keep(TorchStorage(object_).object());
}

Pin Array::pin() const {
  Pin pin;
  if (tensor_ != nullptr) {
    pin = tensor_->owner();
  } else if (is_torch_) {
    pin = TorchStorage(object_).pin();
  } else {
    pin = is_numpy() ? pin_numpy(object_) : keep(capsule_);
  }
  check_place();
  return pin;
}

std::shared_ptr<const runtime::ForeignTensor> Array::as_foreign(nb::handle opened,
                                                                bool is_written) const {
  if (!torch_tensor().is_valid()) return nullptr;
  const auto tensor = std::make_shared<TorchTensor>(opened, *this);
  tensor->identity = opened.ptr();
  tensor->view = view();
  tensor->is_written = is_written;
  return tensor;
}

}  // namespace lanewise::bindings
