#include "bindings/array_function.h"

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
      obstacle(outcome.attr("obstacle")),
      find_link(outcome.attr("find_link")),
      suits_numpy(outcome.attr("suits_numpy")),
      watch_errors(outcome.attr("watch_errors")) {
  guard = &dependencies;
  serves_one_call = !obstacle.is_none();
}

void Trace::traverse(Visitor& visit) const {
  for (const Reference& each : objects) each.traverse(visit);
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
  if (is_built_in) return;
  watched.emplace([this](const WatchedCache::Visit& visit) {
    traces.for_each([&](const auto& each) {
      const auto& trace = static_cast<const Trace&>(*each);
      visit({trace.dependencies, [&](Visitor& visitor) { trace.traverse(visitor); },
             [this, each] { traces.erase(each); }});
    });
  });
}

void ArrayFunction::traverse(Visitor& visit) const {
  for (const Parameter& parameter : parameters) visit(parameter.default_value);
  traces.for_each([&](const auto& each) {
    const auto& trace = static_cast<const Trace&>(*each);
    if (!trace.dependencies.is_hidden()) trace.traverse(visit);
  });
}

void ArrayFunction::clear() {
  traces.clear();
  for (Parameter& parameter : parameters) std::exchange(parameter.default_value, {});
}

}  // namespace lanewise::bindings
