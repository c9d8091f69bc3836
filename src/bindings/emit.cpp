// The back end alone, so that tests reach every op at every width without the vectoriser.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "bindings/module.h"
#include "emit/llvm/emitter.h"
#include "ir/parser.h"
#include "passes/cpu/pipeline.h"

namespace lanewise::bindings {

void bind_emit(nanobind::module_& module) {
  module.def("emit_task", [](const std::string& ir_text, const std::string& target) {
    ir::Function function = ir::parse(ir_text);
    passes::Context context{.target = Target::named(target)};
    passes::run_passes(passes::finishing_passes(), function, context);
    llvm::Module emitted = llvm::emit(function, context.target);
    return std::pair(std::move(emitted.text), emitted.scratch_bytes);
  });
}

}  // namespace lanewise::bindings
