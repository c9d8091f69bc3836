// The way to machine code and to the cache of GPUs' binaries, which leads through Python.
#include <bit>

#include "devices/emulated/device.h"
#include "devices/gpu/host.h"
#include "devices/registry.h"
#include "interpreter/casters.h"
#include "interpreter/embedding.h"
#include "runtime/running.h"

namespace lanewise::interpreter {
namespace {

constinit Lazy jit(hooks, "jit");

nb::bytes to_bytes(const std::string& bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}

using Lower = std::function<compile::Variant()>;

nb::object ask_jit(const char* action, const std::string& key, const Target& target,
                   const Lower& lower) {
  // A traceback may keep the callback after `lower` has gone.
  const auto lent = std::make_shared<const Lower*>(&lower);
  const nb::object callback = nb::cpp_function([weak = std::weak_ptr(lent)] {
    const auto borrowed = weak.lock();
    ensure(borrowed != nullptr, "a variant was lowered after its launch");
    const runtime::Unlocked unlocked;
    return (**borrowed)();
  });
  return jit.ask(action, to_bytes(key), target, callback);
}

compile::MachineCode load(const std::string& key, const Target& target, const Lower& lower) {
  const WithGil gil;
  const nb::object loaded = ask_jit("load", key, target, lower);
  const auto entry = std::bit_cast<RtKernel*>(nb::cast<std::uintptr_t>(loaded.attr("address")));
  return {entry, nb::cast<compile::Plan>(loaded.attr("plan")), keep(loaded)};
}

compile::MachineCode link(const std::string& key, const Target& target, const Lower& lower) {
  const WithGil gil;
  const nb::object linked = ask_jit("link", key, target, lower);
  return {.plan = nb::cast<compile::Plan>(linked.attr("plan")),
          .image = std::make_shared<const std::string>(to_text(linked.attr("code")))};
}

void compile_together(const std::vector<std::function<void()>>& jobs, int threads) {
  nb::list callables;
  for (const auto& job : jobs) callables.append(nb::cpp_function([job] { job(); }));
  jit.ask("compile_together", callables, threads);
}

std::string load_binary(const std::string& key) {
  const WithGil gil;
  return to_text(jit.ask("load_binary", to_bytes(key)));
}

void work_aside(const std::function<void()>& work) {
  const WithGil gil;
  const runtime::Unlocked unlocked;
  work();
}

void store_binary(const std::string& key, const std::function<std::string()>& make_binary) {
  const WithGil gil;
  if (!hooks.ask("has_cache").is(Py_True)) return;
  std::string binary;
  work_aside([&] { binary = make_binary(); });
  if (!binary.empty()) jit.ask("store_binary", to_bytes(key), to_bytes(binary));
}

void warn_of_gpu(const std::string& message) {
  const WithGil gil;
  hooks.ask("warn_of_device", message);
}

std::vector<std::string> package_folders() {
  const WithGil gil;
  std::vector<std::string> folders;
  const nb::handle path = PySys_GetObject("path");
  if (!path.is_valid() || !PyList_Check(path.ptr())) return folders;
  for (const nb::handle entry : nb::borrow<nb::list>(path)) {
    // No library is loaded from wherever the process happens to be.
    if (PyUnicode_Check(entry.ptr()) && to_text(entry).starts_with('/')) {
      folders.push_back(to_text(entry));
    }
  }
  return folders;
}

}  // namespace

void install_loaders() {
  devices::cpu_device().set_loader(load);
  devices::emulated::set_loader(link);
  runtime::embedder.compile_together = compile_together;
  devices::gpu::host = {load_binary, store_binary, work_aside, warn_of_gpu, package_folders};
}

}  // namespace lanewise::interpreter
