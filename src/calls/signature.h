// Splits the arguments of an array function into what a trace depends on, and what it is run with.
#pragma once

#include <memory_resource>
#include <vector>

#include "calls/array.h"
#include "runtime/arrangement.h"

namespace lanewise::calls {

/// An array or a run-time scalar.
struct Input : runtime::Arrangement {
  /// The numbers are shared with Python.
  enum class Kind : std::uint8_t { Array, Int, Float };

  void set(std::int64_t integer) {
    kind = Kind::Int;
    argument.integer = integer;
  }
  void set(double real) {
    kind = Kind::Float;
    argument.real = real;
  }
  void set(const Array& opened) {
    array = &opened;
    argument.view = &opened.view();
  }
  /// For each of an array's axes as it is arranged, which of its own that is.
  std::vector<int> axes() const;

  Kind kind = Kind::Array;
  const Array* array = nullptr;  ///< Null for a scalar.
};

/// How the sizes of arrays bear on the choice of a trace. The numbers are shared with Python.
enum class SizePolicy : std::uint8_t {
  Guarded,      ///< By the trace's guards alone.
  Dynamic,      ///< Also by which axes have size 1.
  Elementwise,  ///< The same, but contiguous arrays of one shape count as having one axis.
};

/// Its words say everything about a call but its sizes, run-time scalars and elements. For an
/// object of the embedder's they have only a hash.
class Signature {
 public:
  enum class Tag : std::uint8_t { Input, None, Bool, Int, Float, Object, Begin, End };

  explicit Signature(std::pmr::memory_resource* memory) : words(memory), inputs(memory) {
    words.reserve(4 * runtime::kUsualParameters);
    inputs.reserve(runtime::kUsualParameters);
  }

  void add(Tag tag, std::uint64_t detail = 0) {
    words.push_back(static_cast<std::uint64_t>(tag));
    words.push_back(detail);
    if (tag == Tag::Float) has_float_constant = true;
  }
  /// `type` is zero, or the address of an array's class, if the function may call its methods.
  void add(Input& input, std::uintptr_t type) {
    add(Tag::Input, static_cast<std::uint64_t>(input.kind) ^ type);
    inputs.push_back(&input);
  }
  /// Before a value that is nested so deep is added. Throws `UnsuitableArray`.
  void check_size(int depth) const {
    if (depth > kMostDepth || words.size() > 2 * kMostParts) refuse_size();
  }

  /// Lays out the arrays and completes the words. It may be called again with another policy.
  void finish(SizePolicy policy);

  std::pmr::vector<std::uint64_t> words;
  std::size_t hash = 0;
  std::pmr::vector<Input*> inputs;
  /// The shape of the arrays, if they count as having one axis.
  const runtime::View* flattened = nullptr;
  bool has_float_constant = false;

 private:
  static constexpr int kMostDepth = 32;
  static constexpr std::size_t kMostParts = 100'000;

  [[noreturn]] static void refuse_size();
  const runtime::View* find_common_shape() const;

  std::size_t input_words_ = 0;  ///< How many of the words `finish` added.
};

}  // namespace lanewise::calls
