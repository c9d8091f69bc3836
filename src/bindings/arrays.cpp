#include "bindings/arrays.h"

#include <structmember.h>

#include <bit>
#include <optional>

#include "bindings/call.h"
#include "bindings/dlpack.h"
#include "bindings/torch.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

using ir::Scalar;

constinit Imported own_tensor_class("lanewise._tensor", "Tensor");
constinit Imported numpy_array_class("numpy", "ndarray");
constinit Imported find_numpy_meaning("lanewise._subclasses", "find_hidden_meaning");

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
  const Py_ssize_t* shape;
  const Py_ssize_t* byte_strides;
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
  if (!dtype)
    throw unsupported_elements(to_text(nb::str(nb::handle(nb::getattr(object, "dtype")))));
  constexpr char kForeignOrder = std::endian::native == std::endian::little ? '>' : '<';
  if (array.descriptor->byte_order == kForeignOrder) {
    throw UnsuitableArray("elements in this machine's byte order", "a byte-swapped array");
  }
  view.address = array.data;
  view.dtype = *dtype;
  view.read_only = (array.flags & NumpyArray::kWritable) == 0;
  set_rank(view, array.rank);
  const int item_bytes = ir::byte_size(*dtype);
  const int item_shift = std::countr_zero(static_cast<unsigned>(item_bytes));
  Py_ssize_t stride_bits = 0;
  for (int axis = 0; axis < array.rank; ++axis) {
    view.shape[axis] = array.shape[axis];
    view.strides[axis] = array.byte_strides[axis] >> item_shift;
    if (array.shape[axis] > 1) stride_bits |= array.byte_strides[axis];
  }
  view.measure();
  if (view.size != 0 && (stride_bits & (item_bytes - 1)) != 0) {
    throw UnsuitableArray(concat("elements aligned to ", item_bytes, " bytes"),
                          "an array whose strides leave them misaligned");
  }
  check_alignment(view);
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
  return Py_IS_TYPE(tensor.ptr(), own_tensor_class.type()) ? tensor : nb::object();
}

}  // namespace

UnsuitableArray::UnsuitableArray(const std::string& needed, const std::string& found)
    : std::invalid_argument(concat("needs ", needed, ", but got ", found)) {}

UnsuitableArray unsupported_elements(const std::string& type) {
  return {"an array of bools, integers or floats of 16 to 64 bits", concat("one of ", type)};
}

void refuse_hidden_meaning(nb::handle description) {
  if (description.is_none()) return;
  throw UnsuitableArray("an array whose memory holds its whole meaning", to_text(description));
}

bool shares_trained_parameter(const runtime::Tensor* tensor) {
  const Loan* loan = tensor != nullptr ? loan_of(*tensor) : nullptr;
  return loan != nullptr && loan->parameter.is_valid() && torch::requires_gradient(loan->parameter);
}

void check_loan(const runtime::Tensor& tensor) {
  const Loan* loan = loan_of(tensor);
  if (loan == nullptr || loan->storage.holds(tensor.view())) return;
  refuse_at_caller("PyTorch has moved the storage whose memory this Tensor shared",
                   "Share it again, with lw.from_dlpack.");
}

void set_rank(runtime::View& view, int rank) {
  if (rank < 0 || rank > kMaxRank) {
    throw UnsuitableArray(concat("an array of at most ", kMaxRank, " axes"),
                          concat("one of ", rank));
  }
  view.rank = rank;
}

void check_alignment(const runtime::View& view) {
  const auto item_bytes = static_cast<std::uintptr_t>(ir::byte_size(view.dtype));
  if (view.size != 0 && (reinterpret_cast<std::uintptr_t>(view.address) & (item_bytes - 1)) != 0) {
    throw UnsuitableArray(concat("elements aligned to ", item_bytes, " bytes"),
                          "a misaligned array");
  }
}

bool Array::open(nb::handle object) {
  if (PyObject* held = tensor_in_slot(object);
      held != nullptr && Py_IS_TYPE(held, own_tensor_class.type())) {
    object = capsule_ = nb::borrow(held);
  }
  object_ = object;
  if (Py_IS_TYPE(object.ptr(), own_tensor_class.type()) && nb::inst_ready(object)) {
    tensor_ = nb::inst_ptr<runtime::Tensor>(object);
    view_ = &tensor_->view();
    return true;
  }
  if (PyObject_TypeCheck(object.ptr(), numpy_array_class.type())) {
    if (!Py_IS_TYPE(object.ptr(), numpy_array_class.type())) {
      refuse_hidden_meaning(find_numpy_meaning(object.type()));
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

void Array::reinterpret(Scalar dtype) {
  if (view_->dtype == dtype) return;
  if (view_ != &foreign_view_) foreign_view_ = *view_;
  view_ = &foreign_view_;
  runtime::View& view = foreign_view_;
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
  check_alignment(view);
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
  refuse_at_caller(
      "an array's elements lie outside its memory, which has been resized, freed or moved",
      "Give the array its memory before the call, and leave it there until the end.");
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

}  // namespace lanewise::bindings
