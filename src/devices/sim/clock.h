// A vector clock that is cheap to copy and to join.
#pragma once

#include <cstdint>
#include <memory>

namespace lanewise::devices::sim {

/// Maps keys to times, with 0 for most. It is an immutable binary trie that shares subtrees,
/// because a counter that a million threads add to hands each of them a clock of all the earlier
/// ones.
class Clock {
 public:
  bool empty() const { return root_ == nullptr; }
  std::uint64_t at(std::uint64_t key) const;
  /// Makes the key's time at least `time`.
  void raise(std::uint64_t key, std::uint64_t time);
  /// Takes the later time for every key.
  void join(const Clock& other);

 private:
  struct Node;
  using Tree = std::shared_ptr<const Node>;
  static Tree merge(const Tree& first, const Tree& second);

  Tree root_;
};

}  // namespace lanewise::devices::sim
