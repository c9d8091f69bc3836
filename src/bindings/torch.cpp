#include "bindings/torch.h"

#include <bit>

#include "bindings/arrays.h"
#include "bindings/dlpack.h"
#include "bindings/tape.h"
#include "bindings/torch_tracing.h"

namespace lanewise::bindings::torch {
namespace {

constinit Imported base_class("torch", "Tensor");
constinit Imported parameter_class("torch.nn", "Parameter");
constinit Imported is_grad_enabled("torch", "is_grad_enabled");
constinit Imported forward_mode_globals("torch.autograd.forward_ad", "__dict__");
constinit Imported set_frame_callback("torch._C._dynamo.eval_frame", "set_eval_frame");
constinit Imported is_negated("lanewise._torch", "is_negated");
constinit Imported bump_versions("lanewise._torch", "bump_versions");
constinit Imported refuse_transformed("lanewise._torch", "refuse_transformed");
constinit Imported find_hidden_meaning("lanewise._torch", "find_hidden_meaning");

constinit Imported native_getters("lanewise._torch", "native_getters");

/// Each takes the address of an `at::Tensor`, which is one pointer, and gives 0 if it succeeds.
struct NativeGetters {
  template <typename Value>
  using Getter = std::int32_t (*)(void** tensor, Value* result);

  template <typename Value>
  static Getter<Value> at(nb::handle addresses, int position) {
    return std::bit_cast<Getter<Value>>(nb::cast<std::uintptr_t>(addresses[position]));
  }

  explicit NativeGetters(nb::handle addresses)
      : storage_bytes(at<std::int64_t>(addresses, 0)),
        storage_offset(at<std::int64_t>(addresses, 1)),
        address(at<void*>(addresses, 2)) {}

  Getter<std::int64_t> storage_bytes;
  Getter<std::int64_t> storage_offset;
  Getter<void*> address;
};

bool is_in_forward_mode() {
  static PyObject* const name = PyUnicode_InternFromString("_current_level");
  PyObject* level = PyDict_GetItem(forward_mode_globals.get().ptr(), name);
  return level == nullptr || PyLong_AsLong(level) >= 0;
}

}  // namespace

bool is_tensor(nb::handle object) {
  static bool has_torch = false;
  if (!has_torch) {
    const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
    has_torch = module.is_valid() && nb::hasattr(module, "Tensor");
  }
  return has_torch && PyObject_TypeCheck(object.ptr(), base_class.type());
}

nb::object read_tensor(nb::handle tensor, runtime::View& view) {
  refuse_if_traced();
  if (!tensor.type().is(base_class.get()) && !tensor.type().is(parameter_class.get())) {
    refuse_hidden_meaning(find_hidden_meaning(tensor.type()));
  }
  if (is_negated(tensor).is(Py_True)) {
    throw UnsuitableArray("a tensor whose memory holds its values",
                          "a lazily negated view, which resolve_neg() would mend");
  }
  if (is_in_forward_mode()) refuse_transformed(tensor);
  if (borrow_dlpack(tensor, view)) return {};
  refuse_transformed(tensor);
  // `__dlpack__` refuses a tensor that requires a gradient.
  return import_dlpack(call(tensor.attr("detach")), view);
}

bool is_unmoved(nb::handle tensor, const runtime::View& view, int item_bytes) {
  // The import may let other threads run, which the making of a static must not.
  const nb::handle addresses = native_getters.get();
  static const NativeGetters get(addresses);
  static PyObject* const name = PyUnicode_InternFromString("_cdata");
  if (get.storage_bytes == nullptr || get.storage_offset == nullptr || get.address == nullptr) {
    return false;
  }
  void* native = PyLong_AsVoidPtr(checked(PyObject_GetAttr(tensor.ptr(), name)).ptr());
  std::int64_t bytes = 0;
  std::int64_t offset = 0;
  void* address = nullptr;
  const auto extent = static_cast<std::int64_t>(view.end_byte - view.first_byte);
  return view.size != 0 && view.first_byte == std::bit_cast<std::uintptr_t>(view.address) &&
         get.storage_bytes(&native, &bytes) == 0 && get.storage_offset(&native, &offset) == 0 &&
         offset * item_bytes + extent <= bytes && get.address(&native, &address) == 0 &&
         address == view.address;
}

bool records_gradients() {
  return tape::is_enabled() && is_grad_enabled().is(Py_True);
}

bool requires_gradient(nb::handle tensor) {
  static PyObject* const name = PyUnicode_InternFromString("requires_grad");
  return checked(PyObject_GetAttr(tensor.ptr(), name)).is(Py_True);
}

void bump_version(nb::handle tensor) {
  bump_versions(nb::make_tuple(tensor));
}

WithoutDynamo::WithoutDynamo() {
  if (_PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) == _PyEval_EvalFrameDefault ||
      PyDict_GetItemString(PyImport_GetModuleDict(), "torch._dynamo") == nullptr) {
    return;
  }
  callback_ = set_frame_callback(nb::none());
}

WithoutDynamo::~WithoutDynamo() {
  if (!callback_.is_valid()) return;
  const nb::error_scope pending;
  Py_XDECREF(PyObject_CallOneArg(set_frame_callback.get().ptr(), callback_.ptr()));
}

}  // namespace lanewise::bindings::torch
