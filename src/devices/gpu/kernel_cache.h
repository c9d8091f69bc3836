// From a variant's source to a loaded kernel: from memory, from disk or from the compiler.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "devices/gpu/driver.h"
#include "runtime/bounded_cache.h"

namespace lanewise::devices::gpu {

/// Any thread may call any member.
class KernelCache {
 public:
  explicit KernelCache(Driver& driver) : driver_(driver) {}

  std::shared_ptr<Kernel> get(const emit::c_family::Variant& variant);
  /// Drops every kernel that no executable holds.
  void forget();

 private:
  struct Entry : runtime::Cached {
    std::string key;
    std::shared_ptr<Kernel> kernel;
  };
  /// A kernel that is still defined keeps its own code, however many others come after it.
  using Recent = runtime::BoundedCache<Entry, 256>;

  std::string key_of(const emit::c_family::Variant& variant) const;
  std::unique_ptr<Kernel> load_or_compile(const emit::c_family::Variant& variant,
                                          const std::string& key);

  Driver& driver_;
  std::mutex mutex_;
  Recent recent_;
};

}  // namespace lanewise::devices::gpu
