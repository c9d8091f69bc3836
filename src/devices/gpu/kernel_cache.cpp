#include "devices/gpu/kernel_cache.h"

#include <utility>

#include "devices/gpu/fork.h"
#include "devices/gpu/host.h"
#include "devices/gpu/signals.h"
#include "support/text.h"

namespace lanewise::devices::gpu {
namespace {

struct UnloadUnlessForked {
  void operator()(Kernel* kernel) const {
    if (!is_forked()) std::default_delete<Kernel>()(kernel);
  }
};

}  // namespace

std::shared_ptr<Kernel> KernelCache::get(const emit::c_family::Variant& variant) {
  refuse_if_forked();
  const std::string key = key_of(variant);
  const std::size_t hash = std::hash<std::string>()(key);
  const auto matches = [&](const Entry& entry) { return entry.key == key; };
  if (const std::scoped_lock lock(mutex_); const auto known = recent_.find(hash, matches)) {
    recent_.touch(*known);
    return known->kernel;
  }
  std::shared_ptr<Kernel> kernel(load_or_compile(variant, key).release(), UnloadUnlessForked());
  Recent::Shared dropped;  // Unloading may wait for the device, so it follows the lock.
  const std::scoped_lock lock(mutex_);
  if (!recent_.find(hash, matches)) {
    dropped = recent_.insert(std::make_shared<Entry>(Entry{{hash}, key, kernel}));
  }
  return kernel;
}

void KernelCache::forget() {
  if (is_forked()) return;
  Recent dropped;
  const std::scoped_lock lock(mutex_);
  std::swap(dropped, recent_);
}

std::string KernelCache::key_of(const emit::c_family::Variant& variant) const {
  const Properties& properties = driver_.properties();
  std::string key = concat(name_of(properties.target.language), '\n', properties.model, '\n',
                           properties.version, '\n', block_threads(variant), '\n');
  for (const std::string& option : variant.options) key += concat(option, '\n');
  return key + variant.source;
}

std::unique_ptr<Kernel> KernelCache::load_or_compile(const emit::c_family::Variant& variant,
                                                     const std::string& key) {
  const std::string stored = host.load_binary(key);
  std::unique_ptr<Kernel> kernel;
  bool is_fresh = false;
  host.work_aside([&] {
    const KeptSignals kept;
    try {
      if (!stored.empty()) kernel = driver_.load(variant, stored);
    } catch (const Error&) {
      kernel = nullptr;  // A driver may change without changing its version.
    }
    is_fresh = kernel == nullptr;
    if (is_fresh) kernel = driver_.compile(variant);
  });
  if (is_fresh) host.store_binary(key, [&] { return kernel->binary(); });
  return kernel;
}

}  // namespace lanewise::devices::gpu
