// What `explain` says of a launch: the passes' remarks, and the work that it does.
#include <algorithm>
#include <map>

#include "bindings/call.h"
#include "bindings/devices.h"
#include "bindings/module.h"
#include "compile/habits.h"
#include "devices/registry.h"
#include "ir/label.h"
#include "runtime/operands.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

const char* name_of(passes::RemarkKind kind) {
  switch (kind) {
    case passes::RemarkKind::Vectorized: return "vectorized";
    case passes::RemarkKind::Scalar: return "scalar";
    case passes::RemarkKind::Access: return "access";
    case passes::RemarkKind::Bounds: return "bounds";
  }
  return "";
}

/// The memory that a launch may touch. A tensor that is passed twice counts once.
std::int64_t tensor_bytes(const Binding& binding) {
  std::map<const std::byte*, std::int64_t> by_address;
  for (const auto& [view, use, word] : operands_of(binding.launch, binding.specialization)) {
    if (!use.read && !use.written) continue;
    const auto reach = static_cast<std::int64_t>(view.end_byte - view.first_byte);
    const std::int64_t item = ir::byte_size(view.dtype);
    std::int64_t& bytes = by_address[view.address];
    bytes = std::max(bytes, std::min(view.size, reach / item) * item);
  }
  std::int64_t total = 0;
  for (const auto& [address, bytes] : by_address) total += bytes;
  return total;
}

nb::dict findings_of(const Binding& binding) {
  follow_environment();
  const ir::Function& function = binding.launch.executable->function();
  const cpu::Inspection inspection =
      devices::cpu_device().inspect(binding.launch, binding.specialization);

  nb::list remarks;
  for (const passes::Remark& remark : inspection.variant.remarks) {
    const SourceSpan span = function.span(remark.location);
    remarks.append(
        nb::make_tuple(to_str(span.file), span.line, name_of(remark.kind), to_str(remark.text)));
  }
  nb::set lines;
  nb::set labels;
  ir::walk(*function.body, [&](const ir::Op& op) {
    const SourceSpan span = function.span(op.location);
    if (span.line != 0) lines.add(nb::make_tuple(to_str(span.file), span.line));
    if (op.has(ir::kWrites) && !op.text.empty()) {
      const std::string text = concat(
          op.text, " is atomic, which is slower: the launch could not prove that no two threads",
          " or lanes collide at an element of ", function.name_of(op.buffer()));
      remarks.append(nb::make_tuple(to_str(span.file), span.line, "atomic", to_str(text)));
    }
    if (const std::string_view label = ir::label_at(function, op.location); !label.empty()) {
      labels.add(nb::make_tuple(to_str(span.file), span.line, to_str(label)));
    }
  });

  const std::vector<std::int64_t>& words = binding.launch.words;
  const auto [x, y, z] = binding.specialization.threads;
  nb::dict findings;
  findings["target"] = to_str(inspection.target.name);
  findings["grid"] = nb::make_tuple(words[0], words[1], words[2]);
  findings["threads"] = nb::make_tuple(x, y, z);
  findings["remarks"] = remarks;
  findings["lines"] = lines;
  findings["labels"] = labels;
  findings["flops"] = inspection.proof.flops;
  findings["bytes"] = inspection.proof.bytes;
  findings["tensor_bytes"] = tensor_bytes(binding);
  findings["has_unknown_loops"] = cpu::habits_of(function).unbounded;
  return findings;
}

}  // namespace

void bind_explain(nb::module_& module) {
  module.def("findings_of", findings_of);
}

}  // namespace lanewise::bindings
