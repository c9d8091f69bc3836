#include "devices/gpu/opencl/program.h"

#include "support/text.h"

namespace lanewise::devices::gpu::opencl {

BuiltKernel::BuiltKernel(Handle context, Handle device, const emit::c_family::Variant& variant,
                         const std::string* binary) {
  if (binary != nullptr) {
    const Size size = binary->size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary->data());
    program_ = Owned(create(api_.program_from_binary, context, 1, &device, &size, &bytes, nullptr),
                     {&api_.release_program});
  } else {
    const char* text = variant.source.c_str();
    program_ = Owned(create(api_.program_from_source, context, 1, &text, nullptr),
                     {&api_.release_program});
  }

  // Some compilers count their warnings on the process's standard error.
  std::string options = "-w";
  for (const std::string& option : variant.options) options += concat(' ', option);
  const Code code =
      api_.build_program(program_.get(), 1, &device, options.c_str(), nullptr, nullptr);
  if (code == kBuildProgramFailure) {
    throw gpu::compiler_error("The OpenCL driver",
                              ask_bytes(api_.build_info, program_.get(), device, kProgramBuildLog));
  }
  check(code, api_.build_program.name());
  kernel_ = Owned(create(api_.create_kernel, program_.get(), variant.entry.c_str()),
                  {&api_.release_kernel});
}

std::string BuiltKernel::binary() const {
  // A driver that has no binary to give costs only the time to compile again.
  Size size = 0;
  if (api_.program_info(program_.get(), kProgramBinarySizes, sizeof size, &size, nullptr) != 0) {
    return {};
  }
  std::string bytes(size, '\0');
  char* first = bytes.data();
  const Code code =
      api_.program_info(program_.get(), kProgramBinaries, sizeof first, &first, nullptr);
  return code == 0 ? bytes : std::string();
}

}  // namespace lanewise::devices::gpu::opencl
