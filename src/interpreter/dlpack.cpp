#include "interpreter/dlpack.h"

#include "devices/dlpack.h"
#include "runtime/foreign_view.h"

namespace lanewise::interpreter {
namespace {

using devices::DlForm;
using devices::kDlForms;

constinit Lazy ask_for_capsule(hooks, "ask_for_capsule");
constinit Lazy is_immutable(hooks, "is_immutable");

void* open_capsule(PyObject* capsule, const char* name) {
  return PyCapsule_IsValid(capsule, name) != 0 ? PyCapsule_GetPointer(capsule, name) : nullptr;
}

nb::object import_capsule(nb::handle object, std::optional<int> stream, runtime::View& view) {
  const auto [capsule, refusal] =
      nb::cast<std::pair<nb::object, std::string>>(ask_for_capsule(object, stream));
  if (!refusal.empty()) throw runtime::UnsuitableArray("an array that DLPack can share", refusal);
  for (const DlForm& form : kDlForms) {
    void* managed = open_capsule(capsule.ptr(), form.capsule);
    if (managed == nullptr) continue;
    form.read(managed, view);
    if (&form == kDlForms.data()) view.read_only = is_immutable(object).is(Py_True);
    // It takes over the duty to call the producer's deleter.
    nb::capsule owner(managed, form.release);
    PyCapsule_SetName(capsule.ptr(), form.used_capsule);
    return owner;
  }
  throw runtime::UnsuitableArray("a DLPack capsule from __dlpack__", describe_object(capsule));
}

}  // namespace

nb::object import_dlpack(nb::handle object, runtime::View& view) {
  nb::object owner = import_capsule(object, std::nullopt, view);
  const std::optional<int> stream = devices::dlpack_stream(view);
  return stream ? import_capsule(object, stream, view) : owner;
}

bool borrow_dlpack(nb::handle object, runtime::View& view) {
  using Functions = devices::DlExchangeFunctions;
  static PyObject* const name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(object.type(), name, nb::none());
  const auto* functions = static_cast<Functions*>(open_capsule(capsule.ptr(), Functions::kCapsule));
  if (borrow_by_dlpack(functions, object.ptr(), view)) return true;
  PyErr_Clear();  // The protocol's Python form gives the reason without a C++ backtrace.
  return false;
}

nb::object export_dlpack(const runtime::Tensor& tensor, bool versioned, bool copied) {
  const DlForm& form = kDlForms[versioned ? 1 : 0];
  void* managed = form.lend(tensor, copied);
  // A consumer renames the capsule, and then calls the deleter itself.
  PyObject* capsule = PyCapsule_New(managed, form.capsule, [](PyObject* dying) {
    for (const DlForm& each : kDlForms) {
      if (void* unused = open_capsule(dying, each.capsule)) each.release(unused);
    }
  });
  if (capsule == nullptr) form.release(managed);
  return checked(capsule);
}

}  // namespace lanewise::interpreter
