#include "interpreter/reachable.h"

#include <Python.h>
#include <frameobject.h>

#include <algorithm>
#include <memory_resource>
#include <unordered_set>
#include <vector>

namespace lanewise::interpreter {
namespace {

bool leads_nowhere(PyObject* object) {
  static PyObject* const key = PyUnicode_InternFromString("__builtins__");
  return PyFrame_Check(object) || PyTraceBack_Check(object) || PyCode_Check(object) ||
         PyModule_Check(object) ||
         (PyDict_CheckExact(object) && PyDict_GetItem(object, key) != nullptr);
}

}  // namespace

void walk_references(const nb::list& roots, const nb::tuple& classes, nb::handle parts_of) {
  struct Walk {
    bool is_special(PyObject* object) const {
      return std::ranges::any_of(classes, [&](PyObject* each) {
        return PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(each)) != 0;
      });
    }
    void add(PyObject* object) {
      if (PyObject_IS_GC(object) == 0 && !is_special(object)) return;
      if (seen.insert(object).second) found.push_back(nb::borrow(object));
    }

    std::span<PyObject*> classes;
    std::pmr::monotonic_buffer_resource arena;
    std::pmr::unordered_set<PyObject*> seen{&arena};
    std::vector<nb::object> found;
  } walk{items_of(classes.ptr())};
  const auto add = [](PyObject* object, void* context) {
    static_cast<Walk*>(context)->add(object);
    return 0;
  };

  for (const nb::handle root : roots) walk.add(root.ptr());
  for (std::size_t next = 0; next < walk.found.size(); ++next) {
    PyObject* object = walk.found[next].ptr();
    if (walk.is_special(object)) {
      const nb::object parts = call(parts_of, nb::handle(object));
      for (const nb::handle part : parts) walk.add(part.ptr());
    } else if (!leads_nowhere(object)) {
      Py_TYPE(object)->tp_traverse(object, add, &walk);
    }
  }
}

}  // namespace lanewise::interpreter
