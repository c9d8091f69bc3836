// How the core's plain types cross to Python and back.
#pragma once

#include <nanobind/stl/array.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "interpreter/bridge.h"
#include "runtime/tensor.h"

namespace lanewise::interpreter {

inline constinit Lazy tensor_class(hooks, "tensor_class");

/// A new `lanewise.Tensor`, or null with Python's error set.
PyObject* wrap(runtime::Tensor tensor) noexcept;

std::string to_text(nb::handle string);

/// For errors: "None", "3.5 (a float)" or "a list".
std::string describe_object(nb::handle object);

}  // namespace lanewise::interpreter

namespace nanobind::detail {

/// In place of nanobind's own. It takes bytes too, and keeps those that are not UTF-8, as paths may
/// have.
template <>
struct type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    object encoded = PyBytes_Check(source.ptr()) ? borrow(source) : object();
    for (const char* errors : {"surrogateescape", "backslashreplace"}) {
      if (encoded.is_valid() || !PyUnicode_Check(source.ptr())) break;
      encoded = steal(PyUnicode_AsEncodedString(source.ptr(), "utf-8", errors));
      if (!encoded.is_valid()) PyErr_Clear();
    }
    if (!encoded.is_valid()) return false;
    value.assign(PyBytes_AS_STRING(encoded.ptr()), PyBytes_GET_SIZE(encoded.ptr()));
    return true;
  }
  static handle from_cpp(const std::string& text, rv_policy, cleanup_list*) noexcept {
    return PyUnicode_DecodeUTF8(text.c_str(), std::ssize(text), "surrogateescape");
  }
};

/// An enumerator crosses as its number, but an op comes as its mnemonic.
template <typename Enum>
  requires std::is_enum_v<Enum>
struct type_caster<Enum, enable_if_t<std::is_enum_v<Enum>>> {
  NB_TYPE_CASTER(Enum, const_name("int"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    namespace ir = lanewise::ir;
    int number = -1;
    if constexpr (std::is_same_v<Enum, ir::Opcode>) {
      std::string_view name;
      const auto found = try_cast(source, name) ? ir::find_opcode(name) : std::nullopt;
      if (found) number = static_cast<int>(*found);
    } else if (!try_cast(source, number)) {
      return false;
    }
    value = static_cast<Enum>(number);
    return number >= 0 && (!std::is_same_v<Enum, ir::Scalar> || number < ir::kScalarCount);
  }
  static handle from_cpp(Enum number, rv_policy, cleanup_list*) noexcept {
    return PyLong_FromLong(static_cast<long>(number));
  }
};

/// A struct crosses as the tuple that its `fields()` ties.
template <typename Record>
  requires requires(Record record) { record.fields(); }
struct type_caster<Record> {
  NB_TYPE_CASTER(Record, const_name("tuple"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    auto given = std::apply([](auto&... each) { return std::make_tuple(each...); }, value.fields());
    if (!try_cast(source, given)) return false;
    value.fields() = std::move(given);
    return true;
  }
  static handle from_cpp(Record record, rv_policy, cleanup_list* cleanup) noexcept {
    using Caster = make_caster<decltype(record.fields())>;
    return Caster::from_cpp(record.fields(), rv_policy::copy, cleanup);
  }
};

/// A span of numbers comes as any sequence, and goes as a tuple.
template <std::integral Number>
struct type_caster<std::span<const Number>> {
  NB_TYPE_CASTER(std::span<const Number>, const_name("tuple"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const bool is_read = try_cast(source, numbers);
    value = numbers;
    return is_read;
  }
  static handle from_cpp(Value numbers, rv_policy, cleanup_list*) noexcept {
    object tuple = steal(PyTuple_New(std::ssize(numbers)));
    for (Py_ssize_t at = 0; tuple.is_valid() && at < std::ssize(numbers); ++at) {
      PyObject* number = PyLong_FromLongLong(numbers[at]);
      if (number == nullptr) return {};
      PyTuple_SET_ITEM(tuple.ptr(), at, number);
    }
    return tuple.release();
  }

  std::vector<Number> numbers;
};

template <>
struct type_caster<lanewise::runtime::Tensor> : type_caster_base<lanewise::runtime::Tensor> {
  static handle from_cpp(Type tensor, rv_policy, cleanup_list*) noexcept {
    return lanewise::interpreter::wrap(std::move(tensor));
  }
};

}  // namespace nanobind::detail
