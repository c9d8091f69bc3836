// Matches the arguments of a call to parameters, as Python would, for kernels and array functions.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "bindings/python.h"

namespace lanewise::bindings {

struct Parameter {
  /// The numbers are those of `inspect.Parameter.kind`.
  enum class Passing : std::uint8_t { Position, Either, OtherPositions, Keyword, OtherKeywords };

  /// From a tuple of its name, a kind of the derived class's, its passing, and its default in a
  /// tuple that may be empty.
  explicit Parameter(nb::handle fields)
      : name(interned(nb::object(fields[0]))),
        passing(static_cast<Passing>(nb::cast<int>(fields[2]))) {
    if (const nb::object given = fields[3]; nb::len(given) != 0) default_value = given[0];
  }

  bool has_position() const { return passing <= Passing::Either; }
  bool has_name() const { return passing == Passing::Either || passing == Passing::Keyword; }

  nb::object name;
  Passing passing;
  nb::object default_value;  ///< Null if there is none.
};

/// As CPython's vectorcall passes them: the values of the keywords follow the positional ones.
struct CallArguments {
  PyObject* const* values;
  std::size_t positional;
  std::span<PyObject* const> keywords;
};

struct Mismatch {
  enum class Kind : std::uint8_t { TooMany, Unknown, Repeated, Missing };
  Kind kind;
  nb::handle name;
};

/// Holds what `*arguments` and `**keywords` are given.
struct OtherArguments {
  nb::object positional;
  nb::object keywords;
};

/// The position of the parameter that takes this keyword, or else their count.
template <typename Derived>
std::size_t find_parameter(std::span<const Derived> parameters, nb::handle name) {
  auto found = std::ranges::find_if(parameters, [&](auto& each) { return each.name.is(name); });
  if (found == parameters.end() && PyUnicode_CHECK_INTERNED(name.ptr()) == 0) {
    found = std::ranges::find_if(parameters, [&](auto& each) { return each.name.equal(name); });
  }
  const bool takes_it = found != parameters.end() && found->has_name();
  return takes_it ? found - parameters.begin() : parameters.size();
}

/// Gives each parameter its value, which is borrowed. `values` start null.
template <typename Derived>
std::optional<Mismatch> match_arguments(std::span<const Derived> parameters,
                                        const CallArguments& given, std::span<nb::handle> values,
                                        OtherArguments& others) {
  using enum Parameter::Passing;
  // Those that have a position come first.
  std::size_t next = std::min(given.positional, values.size());
  while (next > 0 && !parameters[next - 1].has_position()) --next;
  for (std::size_t at = 0; at < next; ++at) values[at] = given.values[at];
  if (next == values.size() && next == given.positional && given.keywords.empty()) return {};

  if (next < given.positional) {
    if (next == values.size() || parameters[next].passing != OtherPositions) {
      return Mismatch{Mismatch::Kind::TooMany};
    }
    values[next] = others.positional = checked(PyTuple_New(given.positional - next));
    for (std::size_t at = next; at < given.positional; ++at) {
      PyTuple_SET_ITEM(values[next].ptr(), at - next, Py_NewRef(given.values[at]));
    }
  }
  const bool takes_any = !values.empty() && parameters.back().passing == OtherKeywords;
  if (takes_any) values.back() = others.keywords = nb::dict();
  for (std::size_t at = 0; at < given.keywords.size(); ++at) {
    const nb::handle name = given.keywords[at];
    const nb::handle value = given.values[given.positional + at];
    if (const std::size_t index = find_parameter(parameters, name); index < values.size()) {
      if (values[index].is_valid()) return Mismatch{Mismatch::Kind::Repeated, name};
      values[index] = value;
    } else if (takes_any) {
      others.keywords[name] = value;
    } else {
      return Mismatch{Mismatch::Kind::Unknown, name};
    }
  }
  for (; next < values.size(); ++next) {
    if (values[next].is_valid()) continue;
    const Parameter& parameter = parameters[next];
    if (parameter.passing == OtherPositions) others.positional = nb::tuple();
    values[next] =
        parameter.passing == OtherPositions ? others.positional : parameter.default_value;
    if (!values[next].is_valid()) return Mismatch{Mismatch::Kind::Missing, parameter.name};
  }
  return std::nullopt;
}

}  // namespace lanewise::bindings
