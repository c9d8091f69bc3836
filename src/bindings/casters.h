// How the core's plain types cross to Python and back.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <string>

#include "ir/function.h"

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

/// A dtype crosses as its code.
template <>
struct type_caster<lanewise::ir::Scalar> {
  NB_TYPE_CASTER(lanewise::ir::Scalar, const_name("int"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    int code = -1;
    if (!try_cast(source, code) || code < 0 || code >= lanewise::ir::kScalarCount) return false;
    value = static_cast<Value>(code);
    return true;
  }
  static handle from_cpp(Value dtype, rv_policy, cleanup_list*) noexcept {
    return PyLong_FromLong(static_cast<long>(dtype));
  }
};

/// An op comes as its mnemonic.
template <>
struct type_caster<lanewise::ir::Opcode> {
  NB_TYPE_CASTER(lanewise::ir::Opcode, const_name("str"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    std::string_view mnemonic;
    const auto found =
        try_cast(source, mnemonic) ? lanewise::ir::find_opcode(mnemonic) : std::nullopt;
    if (found) value = *found;
    return found.has_value();
  }
};

}  // namespace nanobind::detail
