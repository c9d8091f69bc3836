#include "bindings/torch.h"

#include "bindings/arrays.h"
#include "bindings/dlpack.h"
#include "bindings/tape.h"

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
