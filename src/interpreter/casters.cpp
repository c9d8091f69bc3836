#include "interpreter/casters.h"

namespace lanewise::interpreter {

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

std::string to_text(nb::handle string) {
  return nb::cast<std::string>(string);
}

std::string describe_object(nb::handle object) {
  return to_text(hooks.ask("describe_object", object));
}

}  // namespace lanewise::interpreter
