#include "export/formulas.h"

#include <algorithm>
#include <array>
#include <limits>

#include "support/lists.h"
#include "support/text.h"

namespace lanewise::exporting {
namespace {

using graph::Atom;
using graph::Size;

std::string_view sign_of(graph::Relation relation) {
  static constexpr auto kSigns = std::to_array<std::string_view>({" == ", " != ", " < ", " <= "});
  return kSigns.at(static_cast<std::size_t>(relation));
}

std::string c_expression(const Atom& atom) {
  std::string_view function;
  switch (atom.kind) {
    case Atom::Kind::Symbol: return concat("symbols[", atom.id, ']');
    case Atom::Kind::Variable: throw InternalError("an exported size holds an index");
    case Atom::Kind::FloorDiv: function = "size_quotient"; break;
    case Atom::Kind::Mod: function = "size_remainder"; break;
    case Atom::Kind::Min: function = "rt_min"; break;
    case Atom::Kind::Max: function = "rt_max"; break;
  }
  return concat(function, '(', exporting::c_expression(atom.left), ", ",
                exporting::c_expression(atom.right), ')');
}

}  // namespace

Formulas::Formulas(const Subject& subject, const Trace& trace) : symbols_(trace.examples.size()) {
  for (std::size_t id = 0; id < symbols_.size(); ++id) symbols_[id] = concat("_start", id);
  symbols_[graph::kThreadCountSymbol] = "_threads";
  const auto name_all = [&](const graph::Shape& sizes, std::span<const std::string> names) {
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      if (const Atom* symbol = sizes[axis].atom()) {
        symbols_[symbol->id] = names[axis];
      } else {
        rules_.push_back(concat(names[axis], " == ", sizes[axis].offset()));
      }
    }
  };
  for (std::size_t at = 0; at < subject.parameters.size(); ++at) {
    const Parameter& parameter = subject.parameters[at];
    if (parameter.role == Role::Result) break;
    name_all(trace.operands[at].sizes,
             parameter.is_array() ? std::span(parameter.sizes) : std::span(&parameter.name, 1));
    name_all(trace.operands[at].strides, parameter.strides);
  }
  for (const graph::Guard& guard : trace.graph.guards) {
    const auto is_known = [&](const Size& left, const Size& right) {
      return std::ranges::count(rules_, (*this)({guard.relation, left, right})) != 0;
    };
    if (is_known(guard.left, guard.right)) continue;
    if (guard.relation == graph::Relation::Equal && is_known(guard.right, guard.left)) continue;
    rules_.push_back((*this)(guard));
  }
}

std::string Formulas::factor(const Atom& atom) const {
  const auto operand = [this](const Size& size) {
    const bool is_plain = size.atom() != nullptr || size.constant() >= 0;
    return is_plain ? (*this)(size) : concat('(', (*this)(size), ')');
  };
  switch (atom.kind) {
    case Atom::Kind::FloorDiv:
      return concat('(', operand(atom.left), " // ", operand(atom.right), ')');
    case Atom::Kind::Mod: return concat('(', operand(atom.left), " % ", operand(atom.right), ')');
    case Atom::Kind::Min: return concat("min(", (*this)(atom.left), ", ", (*this)(atom.right), ')');
    case Atom::Kind::Max: return concat("max(", (*this)(atom.left), ", ", (*this)(atom.right), ')');
    default: return symbols_.at(atom.id);
  }
}

std::string Formulas::operator()(const Size& size) const {
  std::string text;
  const auto add_term = [&](std::int64_t coefficient, std::vector<std::string> factors) {
    if (coefficient < 0) text += text.empty() ? "-" : " - ";
    if (coefficient >= 0 && !text.empty()) text += " + ";
    const std::string digits = concat(coefficient).substr(coefficient < 0 ? 1 : 0);
    if (digits != "1" || factors.empty()) factors.insert(factors.begin(), digits);
    text += joined(factors, " * ");
  };
  for (const Size::Monomial& monomial : size.monomials()) {
    add_term(monomial.coefficient,
             mapped(monomial.factors, [&](auto& atom) { return factor(*atom); }));
  }
  if (size.offset() != 0 || text.empty()) add_term(size.offset(), {});
  return text;
}

std::string Formulas::operator()(const graph::Guard& guard) const {
  return concat((*this)(guard.left), sign_of(guard.relation), (*this)(guard.right));
}

std::string c_expression(const Size& size) {
  std::string sum = size.offset() != 0 || size.constant() ? c_integer(size.offset()) : "";
  for (const Size::Monomial& monomial : size.monomials()) {
    std::string part = monomial.coefficient != 1 ? c_integer(monomial.coefficient) : "";
    for (const auto& atom : monomial.factors) {
      const std::string factor = c_expression(*atom);
      part = part.empty() ? factor : concat("size_product(", part, ", ", factor, ')');
    }
    sum = sum.empty() ? part : concat("size_sum(", sum, ", ", part, ')');
  }
  return sum;
}

std::string c_expression(const graph::Guard& guard) {
  return concat(c_expression(guard.left), sign_of(guard.relation), c_expression(guard.right));
}

std::string c_integer(std::int64_t value) {
  if (value == std::numeric_limits<std::int64_t>::min()) return "INT64_MIN";
  return value == std::numeric_limits<std::int64_t>::max() ? "INT64_MAX" : concat(value);
}

std::string c_bool(bool value) {
  return value ? "true" : "false";
}

std::string add_c_table(std::string& text, std::string_view type, const std::string& name,
                        const std::vector<std::string>& rows) {
  if (rows.empty()) return "NULL";
  text += concat("static const ", type, ' ', name, "[] = {\n    ", joined(rows, ",\n    "), "};\n");
  return name;
}

}  // namespace lanewise::exporting
