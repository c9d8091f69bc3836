#include "passes/pipeline.h"

namespace lanewise::passes {
std::span<const Pass> preparing_passes() { return {}; }
std::span<const Pass> vectorizing_passes() { return {}; }
std::span<const Pass> finishing_passes() { return {}; }
const Pass* find_pass(std::string_view) { return nullptr; }
void run_passes(std::span<const Pass>, ir::Function&, Context&) {}
}  // namespace lanewise::passes
