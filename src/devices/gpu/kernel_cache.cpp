#include "devices/gpu/kernel_cache.h"

#include <utility>

#include "devices/gpu/fork.h"
#include "devices/gpu/host.h"
#include "devices/gpu/signals.h"
#include "support/text.h"

namespace lanewise::devices::gpu {
namespace {

/// A kernel that is still defined keeps its own code, however many others come after it.
constexpr std::size_t kMostRemembered = 256;

struct UnloadUnlessForked {
  void operator()(Kernel* kernel) const {
    if (!is_forked()) std::default_delete<Kernel>()(kernel);
  }
};

}  // namespace

std::shared_ptr<Kernel> KernelCache::get(const emit::c_family::Variant& variant) {
  refuse_if_forked();
  std::string key = key_of(variant);
  if (std::shared_ptr<Kernel> known = recall(key)) return known;
  std::shared_ptr<Kernel> kernel(load_or_compile(variant, key).release(), UnloadUnlessForked());
  remember(std::move(key), kernel);
  return kernel;
}

void KernelCache::forget() {
  if (is_forked()) return;
  Recent dropped;
  const std::scoped_lock lock(mutex_);
  by_key_.clear();
  dropped.swap(recent_);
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

std::shared_ptr<Kernel> KernelCache::recall(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found->second);
  return recent_.front().kernel;
}

void KernelCache::remember(std::string key, const std::shared_ptr<Kernel>& kernel) {
  std::shared_ptr<Kernel> dropped;  // Unloading may wait for the device, so it follows the lock.
  const std::scoped_lock lock(mutex_);
  if (by_key_.contains(key)) return;
  recent_.push_front({std::move(key), kernel});
  by_key_.emplace(recent_.front().key, recent_.begin());
  if (recent_.size() <= kMostRemembered) return;
  dropped = std::move(recent_.back().kernel);
  by_key_.erase(recent_.back().key);
  recent_.pop_back();
}

}  // namespace lanewise::devices::gpu
