// What has been compiled or chosen for each key, with a limit for keys that never repeat.
#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

namespace lanewise::runtime {

/// The base of an entry.
struct Cached {
  std::size_t hash = 0;
  std::uint64_t last_used = 0;
};

/// Comparing a key or releasing an entry may run the user's code, and so change the cache. It
/// therefore has no iterators, and is in order before an entry dies.
template <typename Entry, std::size_t Capacity>
class BoundedCache {
 public:
  using Shared = std::shared_ptr<Entry>;

  /// The entries with this hash, oldest first, and then null.
  Shared candidate(std::size_t hash, std::size_t position) const {
    const auto found = entries_.find(hash);
    if (found == entries_.end() || position >= found->second.size()) return nullptr;
    return found->second[position];
  }

  /// The first of them that matches, or null.
  template <typename Matches>
  Shared find(std::size_t hash, const Matches& matches) const {
    for (std::size_t position = 0;; ++position) {
      if (Shared entry = candidate(hash, position); !entry || matches(*entry)) return entry;
    }
  }

  void touch(Entry& entry) { entry.last_used = ++uses_; }

  /// If it is then too full, it drops the entry that has gone unused for longest, and gives that.
  Shared insert(const Shared& entry) {
    touch(*entry);
    entries_[entry->hash].push_back(entry);
    if (++count_ <= Capacity) return nullptr;
    const Shared* oldest = &entry;
    for_each([&](const Shared& other) {
      if (other->last_used < (*oldest)->last_used) oldest = &other;
    });
    Shared dropped = *oldest;
    erase(dropped);
    return dropped;
  }

  /// The caller holds the entry. It may be null, or gone already.
  void erase(const Shared& entry) {
    const auto found = entry ? entries_.find(entry->hash) : entries_.end();
    if (found == entries_.end()) return;
    count_ -= std::erase(found->second, entry);
    if (found->second.empty()) entries_.erase(found);
  }

  void clear() {
    count_ = 0;
    const auto dropped = std::exchange(entries_, {});
  }

  /// `visit` must not change the cache.
  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const auto& [hash, entries] : entries_) {
      for (const Shared& entry : entries) visit(entry);
    }
  }

 private:
  std::unordered_map<std::size_t, std::vector<Shared>> entries_;
  std::size_t count_ = 0;
  std::uint64_t uses_ = 0;
};

inline std::size_t mix_hash(std::size_t hash, std::size_t word) {
  return hash * 1000003 + word;
}

}  // namespace lanewise::runtime
