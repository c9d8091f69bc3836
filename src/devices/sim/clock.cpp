#include "devices/sim/clock.h"

#include <array>
#include <bit>

namespace lanewise::devices::sim {

/// Every key beneath it has the bits of `key` above `branch`. A leaf's `branch` is 0.
struct Clock::Node {
  std::uint64_t key = 0;
  std::uint64_t branch = 0;
  std::uint64_t time = 0;
  std::array<Tree, 2> children;

  std::size_t side_of(std::uint64_t other) const { return (other & branch) != 0 ? 1 : 0; }
};

std::uint64_t Clock::at(std::uint64_t key) const {
  const Node* node = root_.get();
  if (node == nullptr) return 0;
  while (node->branch != 0) node = node->children.at(node->side_of(key)).get();
  return node->key == key ? node->time : 0;
}

void Clock::raise(std::uint64_t key, std::uint64_t time) {
  if (time == 0 || at(key) >= time) return;
  root_ = merge(root_, std::make_shared<const Node>(Node{.key = key, .time = time}));
}

void Clock::join(const Clock& other) {
  if (root_ != other.root_) root_ = merge(root_, other.root_);
}

// It returns one of its arguments wherever it can, so that later merges stop at equal pointers.
Clock::Tree Clock::merge(const Tree& first, const Tree& second) {
  if (first == second || second == nullptr) return first;
  if (first == nullptr) return second;
  if (first->branch < second->branch) return merge(second, first);

  Node merged{.key = first->key, .branch = std::bit_floor(first->key ^ second->key)};
  if (merged.branch > first->branch) {
    merged.children.at(merged.side_of(first->key)) = first;
    merged.children.at(merged.side_of(second->key)) = second;
    return std::make_shared<const Node>(std::move(merged));
  }
  if (first->branch == 0) return first->time >= second->time ? first : second;

  merged = *first;
  if (first->branch == second->branch) {
    merged.children = {merge(first->children[0], second->children[0]),
                       merge(first->children[1], second->children[1])};
  } else {
    Tree& child = merged.children.at(first->side_of(second->key));
    child = merge(child, second);
  }
  if (merged.children == first->children) return first;
  if (merged.children == second->children) return second;
  return std::make_shared<const Node>(std::move(merged));
}

}  // namespace lanewise::devices::sim
