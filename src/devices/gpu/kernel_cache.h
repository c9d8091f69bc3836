// From a variant's source to a loaded kernel: from memory, from disk or from the compiler.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "devices/gpu/driver.h"

namespace lanewise::devices::gpu {

/// Any thread may call any member.
class KernelCache {
 public:
  explicit KernelCache(Driver& driver) : driver_(driver) {}

  std::shared_ptr<Kernel> get(const emit::c_family::Variant& variant);
  /// Drops every kernel that no executable holds.
  void forget();

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<Kernel> kernel;
  };
  using Recent = std::list<Entry>;

  std::string key_of(const emit::c_family::Variant& variant) const;
  std::unique_ptr<Kernel> load_or_compile(const emit::c_family::Variant& variant,
                                          const std::string& key);
  std::shared_ptr<Kernel> recall(const std::string& key);
  void remember(std::string key, const std::shared_ptr<Kernel>& kernel);

  Driver& driver_;
  std::mutex mutex_;
  Recent recent_;  ///< The latest first.
  std::unordered_map<std::string_view, Recent::iterator> by_key_;
};

}  // namespace lanewise::devices::gpu
