#include "bindings/array_function.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace lanewise::bindings {

Trace::Trace(const SignatureKey& signature, nb::handle outcome,
             std::shared_ptr<autograd::CompiledGraph> code)
    : Cached{signature.hash},
      key(signature),
      compiled(std::move(code)),
      dependencies(outcome.attr("dependencies")),
      assemble(outcome.attr("assemble")),
      precondition(outcome.attr("precondition")),
      history(outcome.attr("history")),
      obstacle(outcome.attr("obstacle")) {
  for (const nb::handle array : outcome.attr("captured")) captured.push_back(nb::borrow(array));
  for (const nb::handle pair : outcome.attr("outputs")) outputs.emplace_back(pair);
  for (const nb::handle pair : outcome.attr("conditioned")) conditioned.emplace_back(pair);
}

Trace::Output::Output(nb::handle pair) : kind(static_cast<Kind>(nb::cast<int>(pair[0]))) {
  if (kind == Kind::Size) {
    size = nb::cast<graph::Size>(pair[1]);
  } else {
    position = nb::cast<std::size_t>(pair[1]);
  }
}

void Trace::traverse(Visitor& visit) const {
  for (const nb::object& object : key.objects) visit(object);
  for (const nb::object& array : captured) visit(array);
  dependencies.traverse(visit);
  visit(assemble);
  visit(precondition);
}

ArrayFunction::ArrayFunction(std::string name, const nb::sequence& described, int policy,
                             bool is_built_in)
    : name(std::move(name)), policy(static_cast<SizePolicy>(policy)), is_built_in(is_built_in) {
  for (const nb::handle fields : described) parameters.emplace_back(fields);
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
  traces.for_each([&](const std::shared_ptr<Trace>& trace) {
    if (std::ranges::none_of(trace->key.objects, is_instance)) return;
    trace->traverse(counter);
    suspects.push_back(trace);
  });
  const auto is_orphan = [&](const nb::object& object) {
    return is_instance(object) && Py_REFCNT(object.ptr()) == held[object.ptr()];
  };
  for (const std::shared_ptr<Trace>& trace : suspects) {
    if (std::ranges::any_of(trace->key.objects, is_orphan)) traces.erase(trace);
  }
}

void ArrayFunction::traverse(Visitor& visit) const {
  for (const ArrayParameter& parameter : parameters) visit(parameter.default_value);
  traces.for_each([&](const auto& trace) { trace->traverse(visit); });
}

void ArrayFunction::clear() {
  traces.clear();
  for (ArrayParameter& parameter : parameters) {
    const nb::object dropped = std::move(parameter.default_value);
  }
}

}  // namespace lanewise::bindings
