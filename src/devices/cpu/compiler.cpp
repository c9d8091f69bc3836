#include "devices/cpu/compiler.h"

namespace lanewise::cpu {
namespace {
[[noreturn]] void refuse() { throw Error(ErrorKind::Device, "the CPU compiler is not built"); }
}  // namespace
struct PreparedKernel::State {};
PreparedKernel::PreparedKernel(const ir::Function&, const ir::Specialization&, Target) { refuse(); }
PreparedKernel::~PreparedKernel() = default;
const ir::Function& PreparedKernel::function() const { refuse(); }
const ir::ArgumentWords& PreparedKernel::words() const { refuse(); }
const ir::Sites& PreparedKernel::sites() const { refuse(); }
std::array<int, 3> PreparedKernel::axis_order() const { refuse(); }
Proof PreparedKernel::prove(std::span<const std::int64_t>) const { refuse(); }
Variant PreparedKernel::lower(const Claims&) const { refuse(); }
}  // namespace lanewise::cpu
