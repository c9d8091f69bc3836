#include "devices/emulated/processor.h"

#include <unistd.h>

#include <cstdlib>
#include <sstream>

#include "support/error.h"
#include "support/text.h"

namespace lanewise::devices::emulated {
namespace {

constexpr int kLeastVectorBits = 128;
constexpr int kMostVectorBits = 1024;

Processor riscv(int bits) {
  // Filling the lanes that an instruction leaves undefined exposes code that relies on them.
  return {.name = bits == kLeastVectorBits ? "riscv" : concat("riscv:", bits),
          .target = Target::named(bits == kLeastVectorBits ? "rvv128" : "rvv256"),
          .model = concat("rv64,v=true,vext_spec=v1.0,elen=64,vlen=", bits,
                          ",rvv_ta_all_1s=true,rvv_ma_all_1s=true")};
}

std::optional<std::string> find_program(const std::string& name) {
  const char* folders = std::getenv("PATH");
  std::istringstream list(folders != nullptr ? folders : "/usr/bin:/bin");
  for (std::string folder; std::getline(list, folder, ':');) {
    std::string path = concat(folder, '/', name);
    if (!folder.empty() && access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Processor> find_processor(std::string_view name) {
  // The Cortex-A53 has nothing beyond Armv8.0, which is all that the code may assume.
  if (name == "aarch64") return Processor{"aarch64", Target::named("neon"), "cortex-a53"};
  if (name == "aarch64:max")
    return Processor{"aarch64:max", Target::named("neon+dotprod+bf16"), "max"};
  if (name == "riscv") return riscv(kLeastVectorBits);
  if (!name.starts_with("riscv:")) return std::nullopt;
  for (int bits = kLeastVectorBits; bits <= kMostVectorBits; bits *= 2) {
    if (name == concat("riscv:", bits)) return riscv(bits);
  }
  throw Error(ErrorKind::Device, concat("there is no device '", name, "'"), {},
              "The number is the bits in a vector register: 128, 256, 512 or 1024.");
}

std::string find_emulator(const Processor& processor) {
  const std::string& architecture = processor.target.architecture;
  const auto missing = [&](const std::string& program) {
    return Error(
        ErrorKind::Device,
        concat("device '", processor.name, "' needs ", program, ", which is not on the PATH"), {},
        concat("On Linux, install it with: apt-get install qemu-user binutils-", architecture,
               "-linux-gnu"));
  };
  const std::string emulator = concat("qemu-", architecture);
  std::optional<std::string> path = find_program(emulator);
  if (!path) path = find_program(emulator + "-static");
  if (!path) throw missing(emulator);
  const std::string linker = concat(architecture, "-linux-gnu-ld");
  if (!find_program(linker)) throw missing(linker);
  return *path;
}

}  // namespace lanewise::devices::emulated
