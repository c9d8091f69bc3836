#include "devices/gpu/driver.h"

#include <algorithm>

#include "support/text.h"

namespace lanewise::devices::gpu {

void fit_blocks(emit::c_family::Variant& variant, const Kernel& kernel, const GpuTarget& target) {
  const std::int64_t allowed = kernel.max_threads;
  int& packed_programs = variant.geometry.block[0];
  while (variant.geometry.packed && packed_programs > 1 && packed_programs > allowed) {
    packed_programs /= 2;
  }
  if (block_threads(variant) <= allowed) return;
  throw Error(ErrorKind::Device,
              concat("device '", target.name, "' can run this kernel in blocks of at most ",
                     allowed, " threads, but it needs ", block_threads(variant)),
              {}, "Launch programs of fewer threads, or keep fewer values in each thread.");
}

Error compiler_error(const std::string& compiler, std::string log) {
  constexpr std::size_t kMostLogBytes = 4000;
  log.resize(std::min({log.size(), log.find('\0'), kMostLogBytes}));
  log.erase(log.find_last_not_of(" \n") + 1);
  return {ErrorKind::Device,
          concat(compiler, " could not compile the kernel's source", log.empty() ? "" : ":\n", log),
          {},
          "kernel[grid].compile(...).source(language) gives the source, on any device."};
}

}  // namespace lanewise::devices::gpu
