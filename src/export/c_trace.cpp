#include "export/c_trace.h"

#include <algorithm>

#include "export/formulas.h"
#include "export/messages.h"
#include "export/names.h"
#include "support/text.h"

namespace lanewise::exporting {
namespace {

std::string bind_size(const graph::Size& size, const std::string& value, const std::string& name) {
  if (const graph::Atom* symbol = size.atom()) {
    return concat("  symbols[", symbol->id, "] = rt_max(", value, ", -INT64_MAX);\n");
  }
  return concat("  if (", value, " != ", size.offset(), ") return ",
                c_string(concat(name, " == ", size.offset())), ";\n");
}

std::string bind_function(const std::string& name, const Subject& subject, const Trace& trace) {
  std::string text = begin_c_function("const char*", name);
  std::string shapes;
  int shape_count = 0;
  for (std::size_t at = 0; at < subject.parameters.size(); ++at) {
    const Parameter& parameter = subject.parameters[at];
    const auto& [sizes, strides] = trace.operands[at];
    const std::string argument = concat("call->arguments[", at, "].");
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      if (parameter.role == Role::Result) {
        shapes +=
            concat("  call->shapes[", shape_count++, "] = ", c_expression(sizes[axis]), ";\n");
      } else if (parameter.is_array()) {
        text +=
            bind_size(sizes[axis], concat(argument, "shape[", axis, ']'), parameter.sizes[axis]);
      } else {
        text += bind_size(sizes[axis], argument + "value", parameter.name);
      }
    }
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      text += bind_size(strides[axis], concat(argument, "strides[", axis, ']'), "");
    }
  }
  const Formulas formulas(subject, trace);
  for (const graph::Guard& guard : trace.graph.guards) {
    text += concat("  if (!(", c_expression(guard), ")) return ", c_string(formulas(guard)), ";\n");
  }
  return concat(text, shapes, "  return NULL;\n}\n\n");
}

bool has_windows(const graph::Graph& graph, int body) {
  return std::ranges::any_of(graph.windows, [&](const graph::Window& window) {
    return graph.is_within(window.body, body);
  });
}

/// Defines a function that checks the windows of `body`, and of every run of the bodies within it.
std::string windows_function(const std::string& name, const graph::Graph& graph, int body) {
  std::string inner_functions;
  std::string text = begin_c_function("lanewise_status", name);
  text += "  lanewise_status status = LANEWISE_OK;\n";
  const auto add_check = [&](const std::string& check) {
    text += concat("  if (status == LANEWISE_OK) status = ", check, ";\n");
  };
  for (const graph::Window& window : graph.windows) {
    if (window.body != body) continue;
    const std::string place = describe_place(graph.span(window.location), graph.name);
    add_check(concat("check_window(call, ", c_string(place + window.subject), ", ",
                     c_expression(window.begin), ", ", c_expression(window.end), ", ",
                     c_expression(window.extent), ')'));
  }
  for (int index = 0; index < std::ssize(graph.bodies); ++index) {
    const graph::Body& inner = graph.bodies[index];
    if (graph.loops[inner.loop].parent != body || !has_windows(graph, index)) continue;
    const std::string inner_name = concat(name, '_', index);
    inner_functions += windows_function(inner_name, graph, index);
    add_check(concat("check_runs(call, ", inner_name, ", ", inner.start.atom()->id, ", ",
                     c_expression(inner.first), ", ", inner.size, ", ", c_expression(inner.count),
                     ", ", c_bool(inner.windows_are_linear), ')'));
  }
  return concat(inner_functions, text, "  return status;\n}\n\n");
}

}  // namespace

std::string begin_c_function(std::string_view result, const std::string& name) {
  return concat("static ", result, ' ', name,
                "(const Call* call) {\n  int64_t* symbols = call->symbols;\n  (void)symbols;\n");
}

std::string c_trace(const std::string& name, const Subject& subject, const Trace& trace) {
  return bind_function(name + "_bind", subject, trace) +
         windows_function(name + "_check_windows", trace.graph, graph::kNone);
}

}  // namespace lanewise::exporting
