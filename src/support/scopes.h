// Objects whose lifetime is their meaning.
#pragma once

#include <utility>

namespace lanewise::inline support {

/// The base of a class that is neither copied nor moved.
struct Immovable {
  Immovable() = default;
  Immovable(const Immovable&) = delete;
  Immovable& operator=(const Immovable&) = delete;
};

/// Gives a variable another value while it lives.
template <typename Type>
class SaveAndRestore : Immovable {
 public:
  SaveAndRestore(Type& variable, Type value)
      : variable_(variable), saved_(std::exchange(variable, std::move(value))) {}
  ~SaveAndRestore() { variable_ = std::move(saved_); }

 private:
  Type& variable_;
  Type saved_;
};

}  // namespace lanewise::inline support
