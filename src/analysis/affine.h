// The affine form, and a reader of the sums in which a function computes its integers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

#include "ir/function.h"

namespace lanewise::analysis {

class Facts;

/// A constant plus multiples of unknowns, which go by their numbers.
struct Affine {
  std::map<int, std::int64_t> terms;
  std::int64_t constant = 0;

  std::int64_t factor_of(int unknown) const {
    return terms.contains(unknown) ? terms.at(unknown) : 0;
  }
  friend auto operator<=>(const Affine&, const Affine&) = default;
};

Affine operator+(Affine sum, const Affine& other);
Affine operator*(Affine form, std::int64_t factor);
inline Affine operator-(const Affine& left, const Affine& right) {
  return left + right * -1;
}
inline Affine operator+(const Affine& form, std::int64_t constant) {
  return {form.terms, form.constant + constant};
}

/// Whether its factors are so small that products and sums of a few of them cannot overflow.
bool is_modest(const Affine& form);

/// Reads Int64 values as modest affine forms. The unknowns are the values that are no sum or
/// constant multiple, and the position of an element in its block.
class AffineValues {
 public:
  static constexpr int kElement = -1;

  /// With facts, a value whose range is one number counts as a constant.
  explicit AffineValues(const Facts* facts = nullptr) : facts_(facts) {}

  Affine of(const ir::Value* value, int depth = 0);
  static int unknown(const ir::Value* value) { return static_cast<int>(value->id); }

  /// The value behind an unknown of a form that `of` gave.
  ir::Value* value(int unknown) const {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the function owns it.
    return const_cast<ir::Value*>(read_.at(unknown).first);
  }

  /// Whether `test` holds for each value that is an unknown of the form.
  template <typename Test>
  bool all_unknowns(const Affine& form, const Test& test) const {
    return std::ranges::all_of(form.terms, [&](const auto& term) {
      return term.first == kElement || test(read_.at(term.first).first);
    });
  }

 private:
  std::optional<Affine> derive(const ir::Value* value, int depth);

  const Facts* facts_;
  std::unordered_map<int, std::pair<const ir::Value*, Affine>> read_;
};

}  // namespace lanewise::analysis
