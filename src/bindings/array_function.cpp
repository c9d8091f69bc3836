#include "bindings/array_function.h"

#include <unordered_map>

namespace lanewise::bindings {

Trace::Trace(std::span<const nb::object> objects, nb::handle outcome)
    : objects(objects.begin(), objects.end()),
      captured(nb::cast<std::vector<nb::object>>(outcome.attr("captured"))),
      dependencies(outcome.attr("dependencies")),
      outputs(nb::cast<std::vector<Output>>(outcome.attr("outputs"))),
      assemble(outcome.attr("assemble")),
      precondition(outcome.attr("precondition")),
      conditioned(nb::cast<std::vector<Output>>(outcome.attr("conditioned"))),
      history(outcome.attr("history")),
      obstacle(outcome.attr("obstacle")) {
  guard = &dependencies;
  serves_one_call = !obstacle.is_none();
}

void Trace::traverse(Visitor& visit) const {
  visit(objects);
  visit(captured);
  dependencies.traverse(visit);
  visit(assemble);
  visit(precondition);
}

ArrayFunction::ArrayFunction(const std::string& name, const nb::sequence& described,
                             calls::SizePolicy policy, bool is_built_in)
    : calls::ArrayFunction{name, policy, is_built_in} {
  for (const nb::handle fields : described) {
    parameters.emplace_back(fields);
    kinds.push_back(nb::cast<Kind>(fields[1]));
  }
}

void ArrayFunction::drop_orphans() {
  using Counts = std::unordered_map<PyObject*, Py_ssize_t>;
  Counts held;
  const auto count = [](PyObject* object, void* counts) {
    ++(*static_cast<Counts*>(counts))[object];
    return 0;
  };
  const auto is_instance = [](const nb::object& object) {
    return PyType_HasFeature(Py_TYPE(object.ptr()), Py_TPFLAGS_HEAPTYPE) != 0;
  };
  std::vector<std::shared_ptr<Trace>> suspects;
  Visitor counter{count, &held};
  traces.for_each([&](const auto& each) {
    const auto trace = std::static_pointer_cast<Trace>(each);
    if (std::ranges::none_of(trace->objects, is_instance)) return;
    trace->traverse(counter);
    suspects.push_back(trace);
  });
  const auto is_orphan = [&](const nb::object& object) {
    return is_instance(object) && Py_REFCNT(object.ptr()) == held[object.ptr()];
  };
  for (const std::shared_ptr<Trace>& trace : suspects) {
    if (std::ranges::any_of(trace->objects, is_orphan)) traces.erase(trace);
  }
}

void ArrayFunction::traverse(Visitor& visit) const {
  for (const Parameter& parameter : parameters) visit(parameter.default_value);
  traces.for_each([&](const auto& trace) { static_cast<Trace&>(*trace).traverse(visit); });
}

void ArrayFunction::clear() {
  traces.clear();
  for (Parameter& parameter : parameters) std::exchange(parameter.default_value, {});
}

}  // namespace lanewise::bindings
