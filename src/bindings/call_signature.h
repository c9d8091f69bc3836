// Reads the arguments of an array function into its signature.
#pragma once

#include <list>

#include "calls/signature.h"
#include "interpreter/arrays.h"
#include "interpreter/reference.h"

namespace lanewise::bindings {

using namespace interpreter;

/// It may point into itself, so it never moves.
struct PythonInput : calls::Input {
  PythonInput(nb::handle object, std::size_t parameter)
      : object(nb::borrow(object)), parameter(parameter) {}

  nb::object object;
  std::size_t parameter;
  PythonArray opened;
};

inline const PythonInput& in_python(const calls::Input* input) {
  return *static_cast<const PythonInput*>(input);
}

class SignatureReader {
 public:
  SignatureReader(calls::Signature& signature, calls::SizePolicy policy)
      : objects(signature.words.get_allocator()),
        inputs(signature.words.get_allocator()),
        signature_(signature),
        tells_classes_(policy == calls::SizePolicy::Guarded) {}

  // These throw `UnsuitableArray`, and those that give false have added nothing.
  bool add_array(nb::handle value, std::size_t parameter);
  /// `number` is null if the value is too large.
  template <typename Number>
  bool add_number(nb::handle value, std::size_t parameter, std::optional<Number> number) {
    if (!number) return false;
    inputs.emplace_back(value, parameter).set(*number);
    signature_.add(inputs.back(), 0);
    return true;
  }
  /// A constant, an array, or a container of both.
  void add_value(nb::handle value, std::size_t parameter, int depth = 0);

  /// By `==` if they are built-in values, else by `is`. It may run Python code.
  bool has_objects(std::span<const Reference> others) const;

  std::pmr::vector<nb::object> objects;
  std::pmr::list<PythonInput> inputs;  ///< The call adds its captured arrays and its results.

 private:
  using Tag = calls::Signature::Tag;
  void add_object(nb::handle object);
  bool add_simple(nb::handle value);

  calls::Signature& signature_;
  bool tells_classes_;
};

}  // namespace lanewise::bindings
