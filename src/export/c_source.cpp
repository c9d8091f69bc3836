#include "export/c_source.h"

#include <algorithm>
#include <array>
#include <set>

#include "export/c_header.h"
#include "export/c_trace.h"
#include "export/formulas.h"
#include "export/names.h"
#include "runtime/float_mode.h"
#include "runtime/running.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::exporting {
namespace {

using Rows = std::vector<std::string>;

std::string needs_of(const Target& target) {
  if (target.architecture == "aarch64") return "NEON";
  if (target.architecture == "riscv64") {
    return concat("RISC-V vectors 1.0 of at least ", 8 * target.vector_bytes, " bits");
  }
  if (target.name == "sse") return "SSE4.2 (x86-64-v2)";
  return target.name == "avx2" ? "AVX2 (x86-64-v3)" : "AVX-512 (x86-64-v4)";
}

schedules::Machine machine_for(const Target& target) {
  return target.runs_on_host() ? schedules::Machine::of_host(target)
                               : schedules::Machine::of(target);
}

std::string c_word(const Word& word) {
  switch (word.kind) {
    case Word::Kind::Parameter: return concat("call->arguments[", word.position, "].value");
    case Word::Kind::Temporary: return concat("address_of(block + offset", word.position, ')');
    case Word::Kind::Constant: return concat("address_of(SYMBOL(constant", word.position, "))");
    case Word::Kind::Size: break;
  }
  return c_expression(word.size);
}

/// Defines the function of that name, which runs the lowering.
std::string c_lowering(const std::string& name, const Lowering& lowering, const Target& target,
                       Modules& modules) {
  std::string stages;
  std::string text = begin_c_function("lanewise_status", name);
  const bool has_block = !lowering.temporaries.empty();
  if (has_block) {
    text += "  int64_t bytes = 0;\n";
    for (std::size_t at = 0; at < lowering.temporaries.size(); ++at) {
      const auto& [dtype, length] = lowering.temporaries[at];
      text += concat("  const int64_t offset", at, " = place(&bytes, ", c_expression(length), ", ",
                     ir::byte_size(dtype), ");\n");
    }
    text += "  char* block = take_block(kTemporariesShelf, bytes);\n";
    text += "  if (block == NULL) return refuse_for_memory(call->context);\n";
  }
  text += "  lanewise_status status = LANEWISE_OK;\n";
  for (std::size_t at = 0; at < lowering.stages.size(); ++at) {
    const std::string stage = concat(name, "_stage", at);
    stages += c_stage(stage, lowering.stages[at], target, modules);
    text += concat("  if (status == LANEWISE_OK) {\n    const int64_t words[] = {\n        ",
                   joined(lowering.stages[at].words, ",\n        ", c_word),
                   "};\n    status = run_stage(call->context, ", "threads_of(call), &", stage,
                   ", words);\n  }\n");
  }
  if (has_block) text += "  return_block(kTemporariesShelf, block);\n";
  return concat(stages, text, "  return status;\n}\n\n");
}

std::string c_parameter(const Parameter& parameter) {
  static constexpr auto kRoles = std::to_array<std::string_view>(
      {"kScalar", "kPrograms", "kUnused", "kRead", "kWritten", "kResult"});
  return concat('{', c_string(parameter.name), ", ",
                kRoles.at(static_cast<std::size_t>(parameter.role)), ", ",
                static_cast<int>(parameter.dtype), ", ", ir::byte_size(parameter.dtype), ", ",
                parameter.sizes.size(), ", ", c_bool(parameter.is_flat), '}');
}

/// The user's names could be those of the runtime's own functions.
std::vector<Parameter> with_plain_names(std::vector<Parameter> parameters) {
  int count = 0;
  const auto rename = [&count](std::string& name) { name = concat("given", count++); };
  for (Parameter& parameter : parameters) {
    rename(parameter.name);
    std::ranges::for_each(parameter.sizes, rename);
    std::ranges::for_each(parameter.strides, rename);
  }
  return parameters;
}

std::string c_value(const Parameter& parameter, Entry entry) {
  const bool is_integer = !parameter.is_array() && !ir::is_float(parameter.dtype);
  if (is_integer) return "(int64_t)" + parameter.name;
  if (entry == Entry::Shapes) return "0";
  if (parameter.is_array()) return concat("address_of(", parameter.name, ')');
  return concat("bits_of_", c_type(parameter.dtype), '(', parameter.name, ')');
}

std::string c_entry(const Subject& subject, Entry entry) {
  const std::vector<Parameter> parameters = with_plain_names(subject.parameters);
  Rows axes;
  const auto add_axes = [&](const Rows& names, bool are_given) -> std::string {
    if (names.empty()) return "NULL";
    for (const std::string& name : names) axes.push_back(are_given ? name : "0");
    return concat("axes + ", axes.size() - names.size());
  };
  Rows arguments;
  Rows outputs;
  std::size_t result_axes = 0;
  for (const Parameter& parameter : parameters) {
    const bool is_result = parameter.role == Role::Result;
    const std::string shape = add_axes(parameter.sizes, entry == Entry::Run || !is_result);
    const std::string strides = add_axes(parameter.strides, entry == Entry::Run);
    arguments.push_back(concat('{', c_value(parameter, entry), ", ", shape, ", ", strides, '}'));
    if (is_result && !parameter.sizes.empty()) outputs.push_back(parameter.name);
    if (is_result) result_axes += parameter.sizes.size();
  }
  if (arguments.empty()) arguments.emplace_back("{0, NULL, NULL}");
  std::size_t symbols = 0;
  for (const Trace& trace : subject.traces) symbols = std::max(symbols, trace.examples.size());

  std::string text = prototype(subject.name, parameters, entry) + " {\n";
  if (!axes.empty()) text += concat("  const int64_t axes[] = {", joined(axes, ", "), "};\n");
  text += concat("  Argument arguments[] = {\n      ", joined(arguments, ",\n      "), "};\n",
                 "  Span spans[", arguments.size(), "] = {{0, 0}};\n", "  int64_t symbols[",
                 symbols, "] = {0};\n  int64_t shapes[", result_axes + 1, "] = {0};\n",
                 "  const Call call = {context, arguments, spans, symbols, shapes};\n");
  if (entry == Entry::Run) return text + "  return run_call(&exported, &call);\n}\n";
  return concat(text, "  int64_t* const outputs[] = {", joined(outputs, ", "), "};\n",
                "  return find_shapes(&exported, &call, outputs);\n}\n");
}

std::string declare_symbols(const Subject& subject, std::size_t kernels) {
  std::string text;
  for (std::size_t at = 0; at < kernels; ++at) {
    text += concat("HIDDEN RtKernel SYMBOL(kernel", at, ");\n");
  }
  std::set<int> constants;
  for (const Trace& trace : subject.traces) {
    for (const Constant& constant : trace.constants) constants.insert(constant.number);
  }
  for (const int number : constants) {
    text += concat("HIDDEN extern const char SYMBOL(constant", number, ")[];\n");
  }
  return text + '\n';
}

}  // namespace

CpuExport export_for_cpu(const Subject& subject, const std::vector<Target>& targets) {
  const runtime::Unlocked unlocked;
  const runtime::DefaultFloatMode mode;
  const Target& least = targets.back();
  const std::string needs = concat(
      needs_of(least), least.extensions != 0 ? concat(" and all of ", least.full_name()) : "");
  CpuExport made{.header = c_header(subject, needs)};
  std::string text;

  Rows traces;
  for (const Trace& trace : subject.traces) {
    const std::string name = concat("trace", traces.size());
    text += c_trace(name, subject, trace);
    traces.push_back(concat('{', name, "_bind, ", name, "_check_windows}"));
  }
  Rows overlaps;
  for (const auto& [first, second, same_elements] : subject.overlaps) {
    overlaps.push_back(concat('{', first, ", ", second, ", ", c_bool(same_elements), '}'));
  }
  const std::string allowed =
      concat(overlaps.size(), ", ", add_c_table(text, "Overlap", "overlaps", overlaps));
  Rows lowerings;
  for (const Target& target : targets) {
    for (const Lowering& lowering : lower_all(subject, machine_for(target))) {
      const std::string name = concat(target.name, "_lowering", lowerings.size());
      text += c_lowering(name, lowering, target, made.modules);
      lowerings.push_back(concat('{', lowering.trace, ", ", target.vector_bytes, ", ",
                                 lowering.allows_any_overlap ? "-1, NULL" : allowed, ", ", name,
                                 '}'));
    }
  }
  const Rows parameters = mapped(subject.parameters, c_parameter);
  const std::string parameter_table = add_c_table(text, "Parameter", "parameters", parameters);
  add_c_table(text, "Trace", "traces", traces);
  add_c_table(text, "Lowering", "lowerings", lowerings);
  text += concat("static const Export exported = {\n    ", c_string(subject.name), ", ",
                 c_string(needs), ", ", least.extensions, ", ", c_bool(!subject.kernel), ", ",
                 parameters.size(), ", ", traces.size(), ", ", lowerings.size(), ", ",
                 parameter_table, ", traces, lowerings};\n\n", c_entry(subject, Entry::Run));
  if (has_shapes(subject)) text += '\n' + c_entry(subject, Entry::Shapes);
  made.source = declare_symbols(subject, made.modules.size()) + text;
  return made;
}

}  // namespace lanewise::exporting
