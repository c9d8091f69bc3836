// Sizes as text: for people, and for a C compiler.
#pragma once

#include <string>
#include <vector>

#include "export/subject.h"

namespace lanewise::exporting {

/// Writes a trace's sizes as Python expressions over the names of the parameters.
class Formulas {
 public:
  Formulas(const Subject& subject, const Trace& trace);

  std::string operator()(const graph::Size& size) const;
  std::string operator()(const graph::Guard& guard) const;
  /// All that the trace asks of the sizes: those that are fixed, and then its guards.
  const std::vector<std::string>& rules() const { return rules_; }

 private:
  std::string factor(const graph::Atom& atom) const;

  std::vector<std::string> symbols_;
  std::vector<std::string> rules_;
};

/// In these, `symbols` is an array, and arithmetic saturates as that of `graph::evaluate` does.
std::string c_expression(const graph::Size& size);
std::string c_expression(const graph::Guard& guard);
std::string c_integer(std::int64_t value);
std::string c_bool(bool value);
/// Adds the definition of an array to `text`, and gives its name, or `NULL` if it has no rows.
std::string add_c_table(std::string& text, std::string_view type, const std::string& name,
                        const std::vector<std::string>& rows);

}  // namespace lanewise::exporting
