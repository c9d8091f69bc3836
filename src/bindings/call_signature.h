// Splits the arguments of an array function into what a trace depends on, and what it is run with.
#pragma once

#include <list>
#include <memory_resource>
#include <vector>

#include "bindings/arrays.h"
#include "runtime/arrangement.h"

namespace lanewise::bindings {

/// Everything about a call but its sizes, run-time scalars and elements.
struct SignatureKey {
  std::pmr::vector<std::uint64_t> words;
  std::pmr::vector<nb::object> objects;  ///< By `==` if they are built-in values, else by `is`.
  std::size_t hash = 0;

  /// It may run Python code.
  bool equals(const SignatureKey& other) const;
};

/// An array or a run-time scalar.
struct Input : runtime::Arrangement {
  enum class Kind : std::uint8_t { Array, Int, Float };

  Input(nb::handle object, std::size_t parameter)
      : object(nb::borrow(object)), parameter(parameter) {}

  nb::object object;
  std::size_t parameter;
  Kind kind = Kind::Array;
  Array array;
};

/// An input may point into itself, so it never moves.
using Inputs = std::pmr::list<Input>;

/// How the sizes of arrays bear on the choice of a trace. The numbers are shared with Python.
enum class SizePolicy : std::uint8_t {
  Guarded,      ///< By the trace's guards alone.
  Dynamic,      ///< Also by which axes have size 1.
  Elementwise,  ///< The same, but contiguous arrays of one shape count as having one axis.
};

class CallSignature {
 public:
  explicit CallSignature(std::pmr::memory_resource* memory);

  // These throw `UnsuitableArray`, and those that give false have added nothing.
  bool add_array(nb::handle value, std::size_t parameter);
  bool add_int(nb::handle value, std::size_t parameter);
  bool add_float(nb::handle value, std::size_t parameter);
  /// A constant, an array, or a container of both.
  void add_value(nb::handle value, std::size_t parameter, int depth = 0);

  /// Lays out the arrays and completes the key. It may be called again with another policy.
  void finish(SizePolicy policy);

  const SignatureKey& key() const { return key_; }
  const Inputs& inputs() const { return inputs_; }
  bool has_float_constant() const { return has_float_constant_; }
  /// The shape of the arrays, if they count as having one axis.
  const runtime::View* flattened() const { return flattened_; }

  /// For each input, the fields of the tracer's `Input`.
  nb::list describe() const;

 private:
  enum class Tag : std::uint8_t { Input, None, Bool, Int, Float, Object, Begin, End };

  void add_tag(Tag tag, std::uint64_t detail = 0);
  void add_object(nb::handle object);
  bool add_simple(nb::handle value);
  const runtime::View* find_common_shape() const;

  SignatureKey key_;
  Inputs inputs_;
  std::size_t input_words_ = 0;  ///< How many of the key's words `finish` added.
  const runtime::View* flattened_ = nullptr;
  bool has_float_constant_ = false;
};

}  // namespace lanewise::bindings
