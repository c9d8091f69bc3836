// An array for the launch path, whose length is known only at run time but is nearly always small.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "support/scopes.h"

namespace lanewise::runtime {

/// Up to `Capacity` elements need no allocation. They are default-initialised, so numbers start
/// with no value.
template <typename Element, std::size_t Capacity>
class InlineArray : Immovable {
 public:
  InlineArray() = default;
  explicit InlineArray(std::size_t size) { create(size); }
  ~InlineArray() {
    if (elements_.size() <= Capacity) std::destroy(elements_.begin(), elements_.end());
  }

  /// Only for an array that is still empty.
  void create(std::size_t size) {
    if (size > Capacity) {
      overflow_ = std::vector<Element>(size);
      elements_ = overflow_;
      return;
    }
    auto* first = reinterpret_cast<Element*>(storage_.data());
    std::uninitialized_default_construct_n(first, size);
    elements_ = {first, size};
  }

  std::span<Element> span() const { return elements_; }
  Element& operator[](std::size_t index) const { return elements_[index]; }

 private:
  alignas(Element) std::array<std::byte, Capacity * sizeof(Element)> storage_;
  std::vector<Element> overflow_;
  std::span<Element> elements_;
};

}  // namespace lanewise::runtime
