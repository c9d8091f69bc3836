#include "bindings/python.h"

namespace lanewise::bindings {

PyObject* wrap(runtime::Tensor tensor) noexcept {
  try {
    nb::object object = nb::inst_alloc(tensor_class.get());
    std::construct_at(nb::inst_ptr<runtime::Tensor>(object), std::move(tensor));
    nb::inst_mark_ready(object);
    return object.release().ptr();
  } catch (const std::exception&) {
    set_python_error(std::current_exception());
    return nullptr;
  }
}

}  // namespace lanewise::bindings
