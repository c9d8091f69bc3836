// Matches the arguments of a call to parameters, as Python would, for kernels and array functions.
#pragma once

#include <algorithm>

#include "interpreter/casters.h"

namespace lanewise::bindings {

using namespace interpreter;

struct Parameter {
  /// The numbers are those of `inspect.Parameter.kind`.
  enum class Passing : std::uint8_t { Position, Either, OtherPositions, Keyword, OtherKeywords };

  /// From a tuple of its name, what its function makes of it, its passing, and its default
  /// in a tuple that may be empty.
  explicit Parameter(nb::handle fields) : passing(nb::cast<Passing>(fields[2])) {
    // Keywords in calls are interned, so comparing addresses nearly always finds them.
    name = checked(PyUnicode_InternFromString(nb::str(fields[0]).c_str()));
    if (const nb::object given = fields[3]; nb::len(given) != 0) default_value = given[0];
  }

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

/// Holds what `*arguments` and `**keywords` are given.
struct OtherArguments {
  nb::object positional;
  nb::object keywords;
};

/// The position of the parameter that takes this keyword, or else their count.
inline std::size_t find_parameter(std::span<const Parameter> parameters, nb::handle name) {
  using enum Parameter::Passing;
  auto found = std::ranges::find_if(parameters, [&](auto& each) { return each.name.is(name); });
  if (found == parameters.end() && PyUnicode_CHECK_INTERNED(name.ptr()) == 0) {
    found = std::ranges::find_if(parameters, [&](auto& each) { return each.name.equal(name); });
  }
  const bool takes_it =
      found != parameters.end() && (found->passing == Either || found->passing == Keyword);
  return takes_it ? found - parameters.begin() : parameters.size();
}

/// Gives each parameter its value, which is borrowed. `values` start null. If the arguments do not
/// fit it gives false, and Python says why.
inline bool match_arguments(std::span<const Parameter> parameters, const CallArguments& given,
                            std::span<nb::handle> values, OtherArguments& others) {
  using enum Parameter::Passing;
  // Those that have a position come first.
  std::size_t next = std::min(given.positional, values.size());
  while (next > 0 && parameters[next - 1].passing > Either) --next;
  for (std::size_t at = 0; at < next; ++at) values[at] = given.values[at];
  if (next == values.size() && next == given.positional && given.keywords.empty()) return true;

  if (next < values.size() && parameters[next].passing == OtherPositions) {
    values[next] = others.positional = tuple_of({given.values + next, given.positional - next});
  } else if (next < given.positional) {
    return false;
  }
  const bool takes_any = !values.empty() && parameters.back().passing == OtherKeywords;
  if (takes_any) values.back() = others.keywords = nb::dict();
  for (std::size_t at = 0; at < given.keywords.size(); ++at) {
    const nb::handle name = given.keywords[at];
    const nb::handle value = given.values[given.positional + at];
    const std::size_t index = find_parameter(parameters, name);
    if (index < values.size() ? values[index].is_valid() : !takes_any) return false;
    if (index < values.size()) {
      values[index] = value;
    } else {
      others.keywords[name] = value;
    }
  }
  for (; next < values.size(); ++next) {
    if (values[next].is_valid()) continue;
    const Parameter& parameter = parameters[next];
    if (parameter.passing == OtherPositions) others.positional = nb::tuple();
    values[next] =
        parameter.passing == OtherPositions ? others.positional : parameter.default_value;
    if (!values[next].is_valid()) return false;
  }
  return true;
}

}  // namespace lanewise::bindings
