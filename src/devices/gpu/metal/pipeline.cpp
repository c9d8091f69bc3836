#include "devices/gpu/metal/pipeline.h"

#include <algorithm>
#include <array>

#include "support/text.h"

namespace lanewise::devices::gpu::metal {
namespace {

/// `NSOperatingSystemVersion`
struct SystemVersion {
  long major_number;
  long minor_number = 0;
  long patch_number = 0;
};

struct Language {
  SystemVersion since;
  Unsigned version;  ///< `MTLLanguageVersion`
};

/// The newest first.
constexpr std::array<Language, 3> kLanguages{
    {{{15}, (3 << 16) + 2}, {{14}, (3 << 16) + 1}, {{13}, 3 << 16}}};

Object process_info() {
  return send(find_class("NSProcessInfo"), "processInfo");
}

/// Left alone, Metal takes the language of the SDK that the interpreter was built with.
Unsigned newest_language() {
  const auto* found = std::ranges::find_if(kLanguages, [](const Language& language) {
    return send<bool>(process_info(), "isOperatingSystemAtLeastVersion:", language.since);
  });
  if (found != kLanguages.end()) return found->version;
  throw Error(ErrorKind::Device, concat("it needs macOS 13 or later, not ", system_version()));
}

Owned compile_function(Object device, const emit::c_family::Variant& variant) {
  const Owned options(send(find_class("MTLCompileOptions"), "new"));
  send<void>(options.get(), "setFastMathEnabled:", false);
  send<void>(options.get(), "setLanguageVersion:", newest_language());
  Object error = nullptr;
  // There may be an error beside a library, and then it holds only warnings.
  const Owned library(send(device, "newLibraryWithSource:options:error:",
                           to_string_object(variant.source), options.get(), &error));
  if (!library) throw gpu::compiler_error("Metal", describe_error(error));
  Owned function(send(library.get(), "newFunctionWithName:", to_string_object(variant.entry)));
  if (!function) throw gpu::compiler_error("Metal", concat("it has no kernel ", variant.entry));
  return function;
}

}  // namespace

Pipeline::Pipeline(Object device, const GpuTarget& target, const emit::c_family::Variant& variant) {
  const AutoreleasePool pool;
  const Owned function = compile_function(device, variant);
  const Owned descriptor(send(find_class("MTLComputePipelineDescriptor"), "new"));
  send<void>(descriptor.get(), "setComputeFunction:", function.get());
  // The compiler then leaves registers for that many threads.
  send<void>(descriptor.get(), "setMaxTotalThreadsPerThreadgroup:",
             static_cast<Unsigned>(gpu::block_threads(variant)));
  Object error = nullptr;
  state_.reset(send(device, "newComputePipelineStateWithDescriptor:options:reflection:error:",
                    descriptor.get(), Unsigned{0}, static_cast<Object*>(nullptr), &error));
  if (!state_) throw gpu::compiler_error("Metal", describe_error(error));

  max_threads = send<long>(state(), "maxTotalThreadsPerThreadgroup");
  const auto width = send<long>(state(), "threadExecutionWidth");
  if (target.simd_width != 0 && width != target.simd_width) {
    throw Error(ErrorKind::Device, concat("Metal runs this kernel in SIMD groups of ", width,
                                          ", but its source is for ", target.simd_width));
  }
}

std::string system_version() {
  return text_of(send(process_info(), "operatingSystemVersionString"));
}

void check_system_version() {
  newest_language();
}

}  // namespace lanewise::devices::gpu::metal
