#include "devices/gpu/runtime_compiler.h"

#include <memory>
#include <utility>

#include "devices/gpu/driver.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::devices::gpu {
namespace {

constexpr int kOutOfMemory = 1;

}  // namespace

RuntimeCompiler::RuntimeCompiler(Library library, std::string prefix, std::string name)
    : library_(std::move(library)), prefix_(std::move(prefix)), name_(std::move(name)) {}

std::string RuntimeCompiler::version() const {
  int major_number = 0;
  int minor_number = 0;
  check(version_(&major_number, &minor_number), version_.name());
  return concat(major_number, '.', minor_number);
}

std::string RuntimeCompiler::compile(const std::string& source,
                                     const std::vector<std::string>& options) const {
  Handle program = nullptr;
  check(create_(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr), create_.name());
  const auto destroy = [this](Handle done) { destroy_(&done); };
  const std::unique_ptr<void, decltype(destroy)> owner(program, destroy);

  auto arguments = mapped(options, [](const std::string& option) { return option.c_str(); });
  arguments.push_back(architecture.option.c_str());
  const int code = compile_(program, static_cast<int>(arguments.size()), arguments.data());
  if (code == 0) return fetch(program, architecture.product);
  if (code == kOutOfMemory) check(code, compile_.name());
  throw compiler_error(name_, concat(error_name_(code), '\n', fetch(program, "ProgramLog")));
}

std::string RuntimeCompiler::fetch(Handle program, const std::string& product) const {
  const Function<int(Handle, std::size_t*)> get_size(library_,
                                                     concat(prefix_, "Get", product, "Size"));
  const Function<int(Handle, char*)> get(library_, concat(prefix_, "Get", product));
  std::size_t size = 0;
  check(get_size(program, &size), get_size.name());
  std::string bytes(size, '\0');
  if (size != 0) check(get(program, bytes.data()), get.name());
  return bytes;
}

void RuntimeCompiler::check(int code, const std::string& action) const {
  if (code == 0) return;
  const std::string cause = concat(action, " failed with ", error_name_(code));
  if (code == kOutOfMemory) throw runtime::OutOfMemory(cause);
  throw Error(ErrorKind::Device, cause);
}

}  // namespace lanewise::devices::gpu
