#include "bindings/matched_call.h"

#include "bindings/scalars.h"
#include "support/text.h"

namespace lanewise::bindings {

bool MatchedCall::match(nb::handle positional, nb::handle keywords) {
  const std::span<PyObject*> items = items_of(positional.ptr());
  CallArguments arguments{items.data(), items.size()};
  if (keywords.is_valid()) {
    // In the form of a vectorcall, with the names after all of the values.
    const auto count = static_cast<std::size_t>(PyDict_GET_SIZE(keywords.ptr()));
    PyObject** values =
        std::pmr::polymorphic_allocator<PyObject*>(&arena_).allocate(items.size() + 2 * count);
    PyObject** named = std::ranges::copy(items, values).out;
    arguments = {values, items.size(), {named + count, count}};
    for (Py_ssize_t next = 0; PyDict_Next(keywords.ptr(), &next, named + count, named) != 0;
         ++named) {
      held_.push_back(nb::borrow(*named));
    }
  }
  if (match_arguments<ArrayParameter>(function_.parameters, arguments, values_, others_)) {
    self_.attr("_refuse_call")(positional, keywords.is_valid() ? keywords : nb::handle(Py_None));
    throw InternalError("Python accepts arguments that an array function does not");
  }
  for (std::size_t index = 0; index < values_.size(); ++index) {
    if (!convert(index)) return false;
  }
  signature_.finish(function_.policy);
  find_trace();
  return true;
}

nb::object MatchedCall::value_of(const Trace& trace, const Trace::Output& output) const {
  using Kind = Trace::Output::Kind;
  if (output.kind == Kind::Size) return nb::int_(graph::evaluate(output.size, symbols_));
  if (output.kind == Kind::Value) return nb::borrow(values_[output.position]);
  const Inputs& inputs = signature_.inputs();
  if (output.position >= inputs.size()) return trace.captured[output.position - inputs.size()];
  return std::next(inputs.begin(), static_cast<std::ptrdiff_t>(output.position))->object;
}

bool MatchedCall::convert(std::size_t index) {
  const ArrayParameter& parameter = function_.parameters[index];
  try {
    if (parameter.kind == ArrayParameter::Kind::Operand) return convert_operand(index);
    if (parameter.kind == ArrayParameter::Kind::Value || values_[index].is_none()) {
      signature_.add_value(values_[index], index);
    } else {
      convert_scalar(index, parameter.kind);
    }
    return true;
  } catch (const UnsuitableArray& error) {
    throw Error(ErrorKind::Launch,
                concat("parameter '", to_text(parameter.name), "' ", error.what()));
  }
}

bool MatchedCall::convert_operand(std::size_t index) {
  const nb::handle value = values_[index];
  const bool is_number = PyFloat_CheckExact(value.ptr()) || PyLong_Check(value.ptr());
  if (!is_number && signature_.add_array(value, index)) return true;
  const std::optional<ScalarKind> kind = scalar_kind(value);
  if (!kind) {
    self_.attr("_refuse_operand")(value);
    return false;
  }
  if (kind == ScalarKind::Int && signature_.add_int(value, index)) return true;
  if (kind == ScalarKind::Float && signature_.add_float(value, index)) return true;
  signature_.add_value(value, index);
  return true;
}

void MatchedCall::convert_scalar(std::size_t index, ArrayParameter::Kind wanted) {
  const nb::handle value = values_[index];
  const std::optional<ScalarKind> kind = scalar_kind(value);
  if (wanted == ArrayParameter::Kind::Float) {
    if (kind && signature_.add_float(value, index)) return;
    throw UnsuitableArray("a float", describe_object(value));
  }
  if (kind != ScalarKind::Int && !PyBool_Check(value.ptr())) {
    throw UnsuitableArray("an int", describe_object(value));
  }
  if (signature_.add_int(value, index)) return;
  throw UnsuitableArray("an int from -2**63 to 2**63 - 1", "one outside that range");
}

void MatchedCall::find_trace() {
  nb::object history = nb::none();
  const SignatureKey& key = signature_.key();
  std::size_t position = 0;
  while (std::shared_ptr<Trace> known = function_.traces.candidate(key.hash, position++)) {
    if (!known->key.equals(key)) continue;
    history = known->history;
    if (!known->dependencies.holds()) {
      function_.traces.erase(known);
      --position;
    } else if (adopt(std::move(known))) {
      return;
    }
  }
  const std::shared_ptr<Trace> made = make_trace(history);
  ensure(adopt(made), "a trace does not serve the call that it was made for");
  if (!made->obstacle.is_none()) return;
  if (!function_.is_built_in) function_.drop_orphans();
  function_.traces.insert(made);
}

std::shared_ptr<Trace> MatchedCall::make_trace(nb::handle history) {
  nb::list values;
  for (const nb::handle value : values_) values.append(value);
  const bool is_flattened = signature_.flattened() != nullptr;
  try {
    const nb::object outcome =
        self_.attr("_trace")(values, signature_.describe(), history, is_flattened);
    if (nb::object undo = outcome.attr("undo"); !undo.is_none()) undo_ = std::move(undo);
    auto& graph = nb::cast<graph::Graph&>(outcome.attr("graph"));
    return std::make_shared<Trace>(signature_.key(), outcome,
                                   function_.graphs.compile(std::move(graph)));
  } catch (const nb::python_error& error) {
    if (!is_flattened || !error.matches(PyExc_Exception)) throw;
  }
  // It fails again, and this time names the shapes that the user knows.
  signature_.finish(SizePolicy::Dynamic);
  return make_trace(history);
}

bool MatchedCall::adopt(std::shared_ptr<Trace> trace) {
  captured_.clear();
  arguments_.clear();
  arguments_.reserve(signature_.inputs().size() + trace->captured.size());
  for (const Input& input : signature_.inputs()) arguments_.push_back(input.argument);
  for (const nb::object& value : trace->captured) {
    if (!add_captured(value)) return false;
  }
  if (!trace->program.accepts(arguments_, symbols_)) return false;
  if (!trace->precondition.is_none()) {
    const nb::object values = checked(PyTuple_New(std::ssize(trace->conditioned)));
    Py_ssize_t index = 0;
    for (const Trace::Output& operand : trace->conditioned) {
      PyTuple_SET_ITEM(values.ptr(), index++, value_of(*trace, operand).release().ptr());
    }
    if (!call(trace->precondition, values).is(Py_True)) return false;
  }
  function_.traces.touch(*trace);
  trace_ = std::move(trace);
  return true;
}

bool MatchedCall::add_captured(nb::handle value) {
  Input& input = captured_.emplace_back(value, 0);
  if (PyFloat_CheckExact(value.ptr())) {
    input.kind = Input::Kind::Float;
    input.argument.real = PyFloat_AS_DOUBLE(value.ptr());
  } else if (PyLong_CheckExact(value.ptr())) {
    input.kind = Input::Kind::Int;
    input.argument.integer = nb::cast<std::int64_t>(value);
  } else {
    // The next trace says why not, at the line that uses it.
    if (!input.array.try_open(value)) return false;
    input.argument.view = &input.array.view();
  }
  arguments_.push_back(input.argument);
  return true;
}

void MatchedCall::undo() noexcept {
  const nb::error_scope raised;
  if (!nb::steal(PyObject_CallNoArgs(undo_.ptr())).is_valid()) PyErr_WriteUnraisable(undo_.ptr());
}

}  // namespace lanewise::bindings
