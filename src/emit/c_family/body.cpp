#include "emit/c_family/body.h"

#include <algorithm>
#include <utility>

#include "emit/c_family/arithmetic.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::emit::c_family {

using namespace ir;
using analysis::Interval;
using enum Opcode;

namespace {

/// A name, a field or a number, which costs nothing to repeat.
bool is_plain(const Expression& expression) {
  return expression.text.find_first_of("([ ") == std::string::npos;
}

}  // namespace

BodyWriter::BodyWriter(const Function& function, HelperLibrary& library, Names& names,
                       const analysis::LaunchFacts* facts, Listing listing)
    : function(function),
      library(library),
      names(names),
      facts_(facts),
      listing_(std::move(listing)),
      inlining_(function,
                [&](const Op& op) {
                  return listing_.variable ? listing_.variable(function.span(op.location)) : "";
                }),
      expressions_(function.value_count()) {}

std::string BodyWriter::write() {
  write_region(*function.body);
  return std::move(text_);
}

Interval BodyWriter::range(const Value* value) const {
  return facts_ != nullptr ? facts_->range(value) : Interval::of(value->type.scalar);
}

Scalar BodyWriter::held_type(const Value* value) const {
  return value->type == kInt && range(value).fits_int32() ? Scalar::Int32 : value->type.scalar;
}

Expression BodyWriter::get(const Value* value) {
  if (!value->is_constant) return expressions_[value->id];
  Expression number = literal(library, value->type.scalar, value->bits);
  if (!value->type.is_matrix()) return number;
  return call(library.helper("matrixFill", {}), {number}, number.type);
}

Expressions BodyWriter::get_all(std::span<Value* const> values) {
  return mapped(values, [&](const Value* value) { return get(value); });
}

void BodyWriter::set(const Value* value, Expression expression) {
  expression.range = expression.range.meet(range(value)).meet(Interval::of(expression.type));
  expressions_[value->id] = std::move(expression);
}

Expression BodyWriter::condition(const Value* value, bool holds) {
  if (holds) return get(value);
  const Op* inverse = made_by(value, Not);
  if (inverse != nullptr && inlining_.is_inlined(value)) return get(inverse->operands[0]);
  return prefix("!", get(value), Scalar::Bool);
}

// Text.

void BodyWriter::comment_on_line() {
  const bool is_new = location_.line != commented_.line || location_.file != commented_.file;
  if (location_.line == 0 || !is_new || !listing_.line) return;
  commented_ = location_;
  const SourceSpan span = function.span(location_);
  const std::string file = span.file.substr(span.file.find_last_of('/') + 1);
  const std::string line = listing_.line(span);
  text_ += concat(std::string(2 * depth_, ' '), "// ",
                  comment_text(concat(file, ':', span.line, line.empty() ? "" : ": ", line)), '\n');
}

void BodyWriter::statement(const std::string& text) {
  comment_on_line();
  text_ += concat(std::string(2 * depth_, ' '), text, '\n');
}

void BodyWriter::open(const std::string& head) {
  statement(head.empty() ? "{" : head + " {");
  ++depth_;
}

void BodyWriter::close() {
  text_ += std::string(2 * --depth_, ' ') + "}\n";
}

// Variables.

std::string BodyWriter::type_text(const Value* value, Scalar held) {
  return value->type.is_matrix() ? library.expand("$matrix") : library.type_name(held);
}

void BodyWriter::define(const Value* value, Expression expression, std::string_view usual_name) {
  const std::string& own = inlining_.name(value);
  if (!inlining_.is_inlined(value) && (!is_plain(expression) || !own.empty())) {
    const std::string_view wish = own.empty() ? usual_name : own;
    const std::string name = wish.empty() ? names.temporary() : names.claim(wish);
    statement(concat("const ", type_text(value, expression.type), ' ', name, " = ", expression.text,
                     ';'));
    expression = {name, expression.type, Binding::Atom, expression.range};
  }
  set(value, std::move(expression));
}

/// After the first of the values that has a name, or that comes from one which has.
std::string BodyWriter::name_for(std::initializer_list<const Value*> sources) {
  for (const Value* source : sources) {
    while (source->producer != nullptr && !source->producer->regions.empty()) {
      const Op& control = *source->producer;
      const auto [first, last] = control.incoming(position_in(control.results, source));
      source = control.is(If) ? first : last;
    }
    if (!inlining_.name(source).empty()) return names.claim(inlining_.name(source));
  }
  return names.temporary();
}

void BodyWriter::assign(std::span<Value* const> variables, std::span<Value* const> values) {
  const Expressions targets = get_all(variables);
  Expressions sources = get_all(values);
  const auto changes = [&](std::size_t at) { return sources[at].text != targets[at].text; };
  // All are assigned at once, so whatever reads an earlier variable is computed first.
  for (std::size_t at = 0; at < sources.size(); ++at) {
    bool is_overwritten = false;
    for (std::size_t earlier = 0; earlier < at; ++earlier) {
      is_overwritten |= changes(earlier) && mentions(sources[at].text, targets[earlier].text);
    }
    if (!is_overwritten) continue;
    const std::string name = names.claim("next_" + targets[at].text);
    statement(concat("const ", type_text(values[at], targets[at].type), ' ', name, " = ",
                     sources[at].text, ';'));
    sources[at].text = name;
  }
  for (std::size_t at = 0; at < sources.size(); ++at) {
    const Op* source = values[at]->producer;
    if (source != nullptr && inlining_.is_inlined(values[at])) location_ = source->location;
    if (changes(at)) statement(concat(targets[at].text, " = ", sources[at].text, ';'));
  }
}

void BodyWriter::declare_carried(const Op& loop) {
  for (std::size_t at = 0; at < loop.results.size(); ++at) {
    const Value* result = loop.results[at];
    const std::string name = name_for({result, loop.initial()[at]});
    const Scalar type = result->type.scalar;
    statement(concat(type_text(result, type), ' ', name, " = ", get(loop.initial()[at]).text, ';'));
    set(result, {name, type});
    for (const Region* region : loop.regions) set(region->carried()[at], {name, type});
  }
}

// Ops.

void BodyWriter::write_region(const Region& region) {
  for (const Op* op : region.ops) {
    location_ = op->location;
    if (op->is_loop()) open_loops.push_back(op);
    write_op(*op);
    if (op->is_loop()) open_loops.pop_back();
  }
}

void BodyWriter::write_op(const Op& op) {
  if (is_elementwise(op.opcode)) {
    const Expressions operands = get_all(op.operands);
    const std::string callee = math_function_name(library.dialect(), op);
    if (!callee.empty() && !library.is_defined(callee)) define_math_function(callee);
    return define(op.result(),
                  write_elementwise(library, function.math, op, operands, range(op.result())));
  }
  switch (op.opcode) {
    case If: return write_if(op);
    case For: return write_for(op);
    case While: return write_while(op);
    case Table: return write_table(op);
    case Any:
    case All: return define(op.result(), get(op.operands[0]));
    case Load:
      return define(op.result(), {concat(get(op.buffer()).text, '[', get(op.index()).text, ']'),
                                  op.result()->type.scalar});
    default: throw InternalError(concat("no GPU source for ", info(op.opcode).mnemonic));
  }
}

void BodyWriter::define_math_function(const std::string& name) {
  const Function& callee = library.math().at(name);
  const Value* result = callee.body->yields[0];
  Names own_names;
  BodyWriter writer(callee, library, own_names, nullptr);
  const std::string type = library.type_name(result->type.scalar);
  std::string parameters;
  for (const Parameter& parameter : callee.parameters) {
    const std::string own = own_names.claim(parameter.name);
    writer.set(parameter.value, {own, parameter.value->type.scalar});
    parameters += concat(parameters.empty() ? "" : ", ", type, ' ', own);
  }
  const std::string body = writer.write();
  library.define(name, concat(library.expand("$fn "), type, ' ', name, '(', parameters, ") {\n",
                              body, "  return ", writer.get(result).text, ";\n}\n"));
}

void BodyWriter::write_table(const Op& op) {
  const Scalar type = op.result()->type.scalar;
  const std::string name = concat("lw_table_", library.definitions().size());
  std::string text = concat(library.expand("$constant $T ", {type}), name, "[] = {");
  for (std::size_t at = 0; at < op.numbers.size(); ++at) {
    const auto bits = static_cast<std::uint64_t>(op.numbers[at]);
    text += concat(at % 3 == 0 ? "\n    " : " ", literal(library, type, bits).text, ',');
  }
  library.define(name, text + "\n};\n");
  set(op.result(), {name, type});
}

void BodyWriter::write_if(const Op& op) {
  const Region* first = op.regions[0];
  const Region* second = op.regions[1];
  const bool is_turned = first->ops.empty() && !second->ops.empty();
  if (is_turned) std::swap(first, second);
  // A branch that only passes values on needs no `else`.
  const bool is_one_sided = second->ops.empty();
  for (std::size_t at = 0; at < op.results.size(); ++at) {
    const Value* result = op.results[at];
    const std::string name = name_for({first->yields[at], second->yields[at]});
    const Scalar type = held_type(result);
    const std::string usual = is_one_sided ? " = " + get(second->yields[at]).text : "";
    statement(concat(type_text(result, type), ' ', name, usual, ';'));
    set(result, {name, type});
  }
  open(concat("if (", condition(op.operands[0], !is_turned).text, ')'));
  write_region(*first);
  assign(op.results, first->yields);
  if (!is_one_sided) {
    text_ += std::string(2 * (depth_ - 1), ' ') + "} else {\n";
    write_region(*second);
    assign(op.results, second->yields);
  }
  close();
}

/// Empty unless the direction is known, and the index cannot overflow as it passes the stop.
std::string BodyWriter::counted_loop_head(const Op& op, const std::string& index) {
  const Expression start = get(op.start());
  const Expression stop = get(op.stop());
  const Expression step = get(op.step());
  const bool rises = step.range.low > 0;
  if (!rises && step.range.high >= 0) return "";
  const bool is_unit = step.range.is_exact() && step.range.low == (rises ? 1 : -1);
  const Interval past =
      is_unit ? stop.range : analysis::result_interval(Add, Scalar::Int64, stop.range, step.range);
  if (!is_unit && !past.is_modest()) return "";
  const bool is_narrow = start.range.fits_int32() && stop.range.fits_int32() &&
                         step.range.fits_int32() && past.fits_int32();
  const Expression counter{index, is_narrow ? Scalar::Int32 : Scalar::Int64};
  set(op.body().arguments[0], counter);
  const std::string advance =
      is_unit ? concat(rises ? "++" : "--", index) : concat(index, " += ", step.text);
  return concat("for (", library.type_name(counter.type), ' ', index, " = ", start.text, "; ",
                infix(counter, rises ? "<" : ">", stop, Scalar::Bool).text, "; ", advance, ')');
}

void BodyWriter::write_for(const Op& op) {
  declare_carried(op);
  const std::string wish = listing_.variable ? listing_.variable(function.span(op.location)) : "";
  const std::string index = names.claim(wish.empty() ? "i" : wish);
  const std::string head = counted_loop_head(op, index);
  if (!head.empty()) {
    open(head);
  } else {
    const Expressions bounds = get_all(op.controls());
    const std::string length = names.claim(index + "_count");
    const std::string done = names.claim(index + "_done");
    const std::string word = library.type_name(Scalar::UInt64);
    statement(concat("const ", word, ' ', length, " = ",
                     call(library.helper("rangeLength", {}), bounds, Scalar::UInt64).text, ';'));
    open(concat("for (", word, ' ', done, " = 0; ", done, " < ", length, "; ++", done, ')'));
    const Expression moved =
        infix({done}, "*", c_cast(library, bounds[2], Scalar::UInt64), Scalar::UInt64);
    const Expression reached =
        infix(c_cast(library, bounds[0], Scalar::UInt64), "+", moved, Scalar::UInt64);
    const Scalar type = held_type(op.body().arguments[0]);
    statement(concat("const ", library.type_name(type), ' ', index, " = ",
                     c_cast(library, reached, type).text, ';'));
    set(op.body().arguments[0], {index, type});
  }
  write_region(op.body());
  assign(op.results, op.body().yields);
  close();
}

void BodyWriter::write_while(const Op& op) {
  declare_carried(op);
  const Region& test = *op.regions[0];
  const bool is_simple = std::ranges::all_of(test.ops, [&](const Op* part) {
    return part->results.size() == 1 && inlining_.is_inlined(part->result());
  });
  if (!is_simple) open("while (true)");
  write_region(test);
  if (is_simple) {
    open(concat("while (", get(test.yields[0]).text, ')'));
  } else {
    statement(concat("if (", condition(test.yields[0], false).text, ") break;"));
  }
  write_region(op.body());
  assign(op.results, op.body().yields);
  close();
}

}  // namespace lanewise::emit::c_family
