#include "interpreter/torch.h"

#include "autograd/tape.h"
#include "interpreter/dlpack.h"
#include "runtime/foreign_view.h"

namespace lanewise::interpreter::torch {
namespace {

constinit Lazy base_class("torch", "Tensor");
constinit Lazy parameter_class("torch.nn", "Parameter");
constinit Lazy is_grad_enabled("torch", "is_grad_enabled");
constinit Lazy forward_mode_globals("torch.autograd.forward_ad", "__dict__");
constinit Lazy set_frame_callback("torch._C._dynamo.eval_frame", "set_eval_frame");
constinit Lazy is_negated(helpers, "is_negated");
constinit Lazy bump_versions(helpers, "bump_versions");
constinit Lazy refuse_transformed(helpers, "refuse_transformed");
constinit Lazy find_hidden_meaning(helpers, "find_hidden_meaning");
constinit Lazy native_functions(helpers, "native_functions");
constinit Lazy refuse_tracer(helpers, "refuse_tracer");

const calls::TorchFunctions& natives() {
  // The import may let other threads run, which the making of a static must not.
  const nb::handle addresses = native_functions.get();
  static const auto functions = nb::cast<calls::TorchFunctions>(addresses);
  return functions;
}

void* native_of(nb::handle tensor) {
  static PyObject* const name = PyUnicode_InternFromString("_cdata");
  return PyLong_AsVoidPtr(checked(PyObject_GetAttr(tensor.ptr(), name)).ptr());
}

bool is_in_forward_mode() {
  static PyObject* const name = PyUnicode_InternFromString("_current_level");
  PyObject* level = PyDict_GetItem(forward_mode_globals.get().ptr(), name);
  return level == nullptr || PyLong_AsLong(level) >= 0;
}

}  // namespace

void refuse_hidden_meaning(nb::handle description) {
  if (description.is_none()) return;
  throw runtime::UnsuitableArray("an array whose memory holds its whole meaning",
                                 to_text(description));
}

bool is_tensor(nb::handle object) {
  static bool has_torch = false;
  if (!has_torch) {
    const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
    has_torch = module.is_valid() && nb::hasattr(module, "Tensor");
  }
  return has_torch && PyObject_TypeCheck(object.ptr(), base_class.type());
}

nb::object read_tensor(nb::handle tensor, runtime::View& view) {
  // PyTorch's tracers record its own operations, and would replay a call without its launch.
  if (natives().may_be_traced()) refuse_tracer();
  if (!tensor.type().is(base_class.get()) && !tensor.type().is(parameter_class.get())) {
    refuse_hidden_meaning(find_hidden_meaning(tensor.type()));
  }
  if (is_negated(tensor).is(Py_True)) {
    throw runtime::UnsuitableArray("a tensor whose memory holds its values",
                                   "a lazily negated view, which resolve_neg() would mend");
  }
  if (is_in_forward_mode()) refuse_transformed(tensor);
  if (borrow_dlpack(tensor, view)) return {};
  refuse_transformed(tensor);
  // `__dlpack__` refuses a tensor that requires a gradient.
  return import_dlpack(call(tensor.attr("detach")), view);
}

bool is_unmoved(nb::handle tensor, const runtime::View& view, int item_bytes) {
  return natives().is_unmoved(native_of(tensor), view, item_bytes);
}

calls::TorchFunctions::Place find_place(nb::handle tensor) {
  if (const auto place = natives().find(native_of(tensor))) return *place;
  return {.offset = nb::cast<std::int64_t>(call(tensor.attr("storage_offset"))),
          .storage_bytes =
              nb::cast<std::int64_t>(call(call(tensor.attr("untyped_storage")).attr("nbytes")))};
}

bool records_gradients() {
  return autograd::is_enabled() && is_grad_enabled().is(Py_True);
}

bool requires_gradient(nb::handle tensor) {
  static PyObject* const name = PyUnicode_InternFromString("requires_grad");
  return tensor.is_valid() && checked(PyObject_GetAttr(tensor.ptr(), name)).is(Py_True);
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

}  // namespace lanewise::interpreter::torch
