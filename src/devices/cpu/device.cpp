#include "devices/cpu/device.h"

#include <algorithm>
#include <utility>

#include "devices/cpu/executable.h"
#include "support/text.h"

namespace lanewise::devices::cpu {

void Device::request_target(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto position = std::ranges::find(requests_, name) - requests_.begin();
  if (position == std::ssize(requests_)) requests_.push_back(name);
  request_ = static_cast<int>(position);
}

Target Device::target() {
  const std::lock_guard lock(mutex_);
  const std::string& name = requests_[request_];
  if (name.empty()) return Target::host();
  try {
    Target target = Target::named(name);
    if (target.runs_on_host()) return target;
  } catch (const Error& error) {
    throw Error(error.kind, concat("LANEWISE_CPU: ", error.what()), {}, error.mend);
  }
  throw Error(ErrorKind::Device, concat("LANEWISE_CPU asks for ", name, ", which this CPU lacks"),
              {}, concat("Unset it to use ", Target::host().full_name(), '.'));
}

std::shared_ptr<runtime::Executable> Device::compile(std::shared_ptr<const ir::Function> function,
                                                     const ir::Specialization& specialization) {
  ensure(loader_ != nullptr, "the cpu device has no code loader");
  const Target wanted = target();
  std::string key = compile::code_key(*function, specialization, wanted);
  std::shared_ptr<compile::CpuVariants> variants = recall(key);
  if (!variants) {
    variants = std::make_shared<compile::CpuVariants>(std::move(key), *function, specialization,
                                                      wanted, loader_);
    remember(variants);
  }
  return std::make_shared<Executable>(std::move(function), specialization, std::move(variants));
}

Inspection Device::inspect(const runtime::BoundLaunch& launch,
                           const ir::Specialization& specialization) {
  const auto* ours = dynamic_cast<const runtime::CpuExecutable*>(launch.executable.get());
  Inspection inspection{.target = ours != nullptr ? ours->target() : target()};
  const compile::PreparedCpuKernel prepared(launch.executable->function(), specialization,
                                            inspection.target);
  inspection.proof = prepared.prove(launch.words);
  const auto* loaded =
      ours != nullptr ? static_cast<compile::LoadedCpuVariant*>(launch.choice.variant) : nullptr;
  inspection.variant =
      prepared.lower(loaded != nullptr ? loaded->claims : inspection.proof.claims, true);
  return inspection;
}

void Device::forget() {
  Recent dropped;  // Unloading calls the host program, so it waits until the lock has been let go.
  const std::lock_guard lock(mutex_);
  std::swap(dropped, recent_);
}

Device::Recent::Shared Device::find(const std::string& key) const {
  return recent_.find(std::hash<std::string>{}(key),
                      [&](const Remembered& entry) { return entry.variants->key() == key; });
}

std::shared_ptr<compile::CpuVariants> Device::recall(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const Recent::Shared found = find(key);
  if (!found) return nullptr;
  recent_.touch(*found);
  return found->variants;
}

void Device::remember(const std::shared_ptr<compile::CpuVariants>& variants) {
  const auto entry = std::make_shared<Remembered>();
  entry->hash = std::hash<std::string>{}(variants->key());
  entry->variants = variants;
  Recent::Shared dropped;
  const std::lock_guard lock(mutex_);
  if (!find(variants->key())) dropped = recent_.insert(entry);
}

}  // namespace lanewise::devices::cpu
