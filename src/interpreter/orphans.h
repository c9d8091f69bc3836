// Frees a trace, or a kernel's IR, when an object that it needs, such as a model, is deleted.
//
// A trace holds such an *anchor* weakly, and goes as soon as that does. But it also holds what it
// has read of the anchor, which may lead back to it, and some classes have no weak references.
// Those anchors are found by counting references, as Python's collector finds cycles. So are
// all of a kernel's, whose keys hold them.
#pragma once

#include "interpreter/dependency.h"
#include "support/scopes.h"

namespace lanewise::interpreter {

/// An entry of a cache, such as a trace.
struct CacheEntry {
  const Dependencies& guard;
  std::function<void(Visitor&)> traverse;
  std::function<void()> drop;  ///< It keeps the entry alive.
};

/// While one lives, its cache is searched for orphans. It must be the last member of its owner,
/// since the death of any other may run Python's collector.
class WatchedCache : Immovable {
 public:
  using Visit = std::function<void(const CacheEntry&)>;

  explicit WatchedCache(std::function<void(const Visit&)> for_each_entry);
  ~WatchedCache();
};

/// For a trace that its function is about to keep, with the objects of its signature.
void anchor(Dependencies& guard, std::span<Reference> objects);

/// For a guard that a kernel is about to keep, with the `constant_key` of each of its constants.
/// Gives whether any of those holds an anchor. No instance of `plain_class` is one.
bool anchor(Dependencies& guard, std::span<const nb::handle> keys, nb::handle plain_class);

/// Drops all that has an anchor to which only anchored things still lead.
void drop_orphans();

}  // namespace lanewise::interpreter
