#include "devices/findings.h"

#include <algorithm>
#include <map>

#include "compile/traits.h"
#include "devices/registry.h"
#include "ir/label.h"
#include "runtime/bound_tensors.h"
#include "support/text.h"

namespace lanewise::devices {
namespace {

const char* name_of(passes::RemarkKind kind) {
  switch (kind) {
    case passes::RemarkKind::Vectorized: return "vectorized";
    case passes::RemarkKind::Scalar: return "scalar";
    case passes::RemarkKind::Cost: return "cost";
    case passes::RemarkKind::Access: return "access";
    case passes::RemarkKind::Bounds: return "bounds";
  }
  return "";
}

/// The memory that a launch may touch. A tensor that is passed twice counts once.
std::int64_t tensor_bytes(const runtime::Command& command) {
  std::map<const std::byte*, std::int64_t> by_address;
  for (const auto& [view, use, word] : operands_of(command.launch, command.specialization)) {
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

}  // namespace

Findings findings_of(const runtime::Command& command) {
  const ir::Function& function = command.launch.executable->function();
  const cpu::Inspection inspection = cpu_device().inspect(command.launch, command.specialization);
  const std::vector<std::int64_t>& words = command.launch.words;

  Findings found{.target = inspection.target.name,
                 .grid = {words[0], words[1], words[2]},
                 .threads = command.specialization.threads,
                 .flops = inspection.proof.flops,
                 .bytes = inspection.proof.bytes,
                 .tensor_bytes = tensor_bytes(command),
                 .has_unknown_loops = compile::traits_of(function).unbounded};
  for (const passes::Remark& remark : inspection.variant.remarks) {
    const SourceSpan span = function.span(remark.location);
    found.remarks.emplace_back(span.file, span.line, name_of(remark.kind), remark.text);
  }
  ir::walk(*function.body, [&](const ir::Op& op) {
    const SourceSpan span = function.span(op.location);
    if (span.line != 0) found.lines.emplace(span.file, span.line);
    if (op.has(ir::kWrites) && !op.text.empty()) {
      const std::string text = concat(
          op.text, " is atomic, which is slower: the launch could not prove that no two threads",
          " or lanes collide at an element of ", function.name_of(op.buffer()));
      found.remarks.emplace_back(span.file, span.line, "atomic", text);
    }
    if (const std::string_view label = ir::label_at(function, op.location); !label.empty()) {
      found.labels.emplace(span.file, span.line, label);
    }
  });

  return found;
}

}  // namespace lanewise::devices
