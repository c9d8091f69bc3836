#include "export/c_header.h"

#include <algorithm>

#include "export/formulas.h"
#include "export/names.h"
#include "support/text.h"

namespace lanewise::exporting {
namespace {

bool has_shape_to_give(const Parameter& parameter) {
  return parameter.role == Role::Result && !parameter.sizes.empty();
}

/// Empty if the entry does not take the parameter.
std::string declare(const Parameter& parameter, Entry entry) {
  const std::string_view type = c_type(parameter.dtype);
  if (!parameter.is_array()) {
    const bool is_taken = entry == Entry::Run || parameter.dtype == ir::Scalar::Int64;
    return is_taken ? concat(type, ' ', parameter.name) : "";
  }
  if (entry == Entry::Shapes && parameter.role == Role::Result) {
    if (!has_shape_to_give(parameter)) return "";
    return concat("int64_t ", parameter.name, '[', parameter.sizes.size(), ']');
  }
  std::vector<std::string> parts;
  if (entry == Entry::Run) {
    parts.push_back(
        concat(parameter.role < Role::Written ? "const " : "", type, "* ", parameter.name));
  }
  for (const std::string& size : parameter.sizes) parts.push_back("int64_t " + size);
  if (entry == Entry::Shapes) return joined(parts, ", ");
  for (const std::string& stride : parameter.strides) parts.push_back("int64_t " + stride);
  return joined(parts, ", ");
}

std::string describe_kernel(const Subject& subject) {
  const auto [x, y, z] = subject.specialization.threads;
  std::string threads = x == 1 ? "one thread" : concat(x, " threads");
  if (y != 1 || z != 1) threads = concat(x, " x ", y, " x ", z, " threads");
  return concat("/// Launches the kernel, in programs of ", threads, ", and waits for it.\n");
}

std::string describe_function(const Subject& subject) {
  const Trace& trace = subject.traces.back();
  const Formulas formulas(subject, trace);
  std::vector<std::string> rules = formulas.rules();
  for (std::size_t at = 0; at < subject.parameters.size(); ++at) {
    const Parameter& result = subject.parameters[at];
    for (std::size_t axis = 0; result.role == Role::Result && axis < result.sizes.size(); ++axis) {
      rules.push_back(concat(result.sizes[axis], " == ", formulas(trace.operands[at].sizes[axis])));
    }
  }
  const bool has_results = subject.count(Role::Result) != 0;
  return concat(
      "/// Calls the fused function",
      has_results ? ", and writes what it returns to the caller's memory" : "", ".\n",
      rules.empty() ? "" : concat("/// It needs:\n///   ", joined(rules, "\n///   "), '\n'));
}

}  // namespace

bool has_shapes(const Subject& subject) {
  return std::ranges::any_of(subject.parameters, has_shape_to_give);
}

std::string prototype(const std::string& name, const std::vector<Parameter>& spelled, Entry entry) {
  std::vector<std::string> lines{"lanewise_context* context"};
  for (const Parameter& parameter : spelled) lines.push_back(declare(parameter, entry));
  std::erase(lines, "");
  return concat("lanewise_status ", name, entry == Entry::Shapes ? "_shapes" : "", "(\n    ",
                joined(lines, ",\n    "), ')');
}

std::string c_header(const Subject& subject, const std::string& needs) {
  const auto is_strided = [](const Parameter& parameter) { return !parameter.strides.empty(); };
  std::string text =
      concat("#ifndef LANEWISE_EXPORT_", subject.name, "\n#define LANEWISE_EXPORT_", subject.name,
             "\n\n#include \"lanewise.h\"\n\n#if LANEWISE_INTERFACE_VERSION != ", kInterfaceVersion,
             "\n#error \"", subject.name, " was exported for version ", kInterfaceVersion,
             " of lanewise.h\"\n#endif\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n",
             subject.kernel ? describe_kernel(subject) : describe_function(subject),
             std::ranges::any_of(subject.parameters, is_strided)
                 ? "/// Sizes and strides count elements. An array without strides is in row-major "
                   "order.\n"
                 : "/// Sizes count elements, and arrays are in row-major order.\n",
             "/// The context may be null. The processor must have ", needs, ".\n",
             prototype(subject.name, subject.parameters, Entry::Run), ";\n\n");
  if (has_shapes(subject)) {
    text += concat("/// Gives the shape of each result, for inputs of these sizes.\n",
                   prototype(subject.name, subject.parameters, Entry::Shapes), ";\n\n");
  }
  return text + "#ifdef __cplusplus\n}\n#endif\n\n#endif\n";
}

}  // namespace lanewise::exporting
