#include "passes/common/pass.h"

#include "ir/printer.h"
#include "ir/verifier.h"
#include "support/pass_runner.h"

namespace lanewise::passes::inline common {

void run_passes(std::span<const Pass> passes, ir::Function& function, Context& context) {
  for (const Pass& pass : passes) {
    const PassRunner runner{function.name, "ir", [&] { return ir::print(function); },
                            [&] { ir::verify(function); }};
    runner.run(pass.name, [&] { pass.run(function, context); });
  }
}

}  // namespace lanewise::passes::inline common
