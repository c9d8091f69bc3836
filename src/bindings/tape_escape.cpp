#include "bindings/tape_escape.h"

#include <algorithm>
#include <array>
#include <unordered_set>

namespace lanewise::bindings::tape {
namespace {

constinit Imported is_reached_by_number("lanewise._gradients.escapes", "is_reached");
constinit Imported forget_numbers("lanewise._gradients.escapes", "forget");

/// It changes with each backward pass, and so tells the marks of the latest escapes from others.
std::uint64_t escape_round = 1;

/// A leaf on which an escaped value depends.
struct Escape {
  std::weak_ptr<const Leaf> leaf;
  std::uint64_t first_order;  ///< Of the steps that could have used the value.
};
/// Those that no backward pass has dealt with yet.
std::vector<Escape> open_escapes;

/// The orders of the steps that followed the escapes that were dealt with last.
std::uint64_t first_suspect = 1;
std::uint64_t last_suspect = 0;

/// What `float` has given lately, in this round.
std::array<PyObject*, 16> escaped_numbers{};
std::size_t escaped_number_count = 0;

bool is_literal(nb::handle number) {
  PyFrameObject* frame = PyEval_GetFrame();
  if (frame == nullptr) return false;
  const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  const nb::tuple literals = nb::borrow<nb::tuple>(code.attr("co_consts"));
  for (const nb::handle literal : literals) {
    if (literal.is(number)) return true;
  }
  return false;
}

Constants constants_of(const Input& input) {
  if (input.kind == Input::Kind::Array) {
    const bool is_constant =
        ir::is_float(input.array.view().dtype) && !is_tracked(input.array.tensor());
    return is_constant ? Constants::Unknown : Constants::None;
  }
  if (input.kind == Input::Kind::Int || is_literal(input.object)) return Constants::None;
  const bool has_escaped = std::ranges::count(escaped_numbers, input.object.ptr()) != 0;
  return has_escaped ? Constants::Escaped : Constants::Unknown;
}

void begin_round() {
  if (escaped_number_count != 0) forget_numbers();
  ++escape_round;
  escaped_number_count = 0;
  for (PyObject*& number : escaped_numbers) Py_CLEAR(number);
}

}  // namespace

void note_escape(const runtime::Tensor& tensor, bool is_explicit) {
  if (!is_tracked(&tensor) || !is_enabled() || (is_explicit && !Leaf::has_arguments())) return;
  const std::uint64_t mark = 2 * escape_round + (is_explicit ? 0 : 1);
  std::vector<std::shared_ptr<Step>> stack{maker_of(tensor)};
  while (!stack.empty()) {
    const std::shared_ptr<Step> step = std::move(stack.back());
    stack.pop_back();
    if (step->escape_mark >= mark) continue;
    step->escape_mark = mark;
    for (const Edge& edge : step->inputs) stack.push_back(edge.step);
    const auto leaf = std::dynamic_pointer_cast<const Leaf>(step);
    if (leaf && (leaf->is_argument() || !is_explicit)) {
      open_escapes.push_back({leaf, latest_order() + 1});
    }
  }
}

bool note_number(const runtime::Tensor& tensor, nb::handle number) {
  if (!is_tracked(&tensor) || !is_enabled() || maker_of(tensor)->is_freed) return false;
  PyObject*& place = escaped_numbers[escaped_number_count++ % escaped_numbers.size()];
  Py_XDECREF(std::exchange(place, number.inc_ref().ptr()));
  return true;
}

Constants find_constants(std::span<const Input* const> inputs, bool hides_numbers) {
  if (open_escapes.empty() && escaped_number_count == 0) return Constants::Unknown;
  Constants found = hides_numbers ? Constants::Unknown : Constants::None;
  for (const Input* input : inputs) found = std::max(found, constants_of(*input));
  const bool may_have_number = found == Constants::Unknown && escaped_number_count != 0;
  return may_have_number && is_reached_by_number().is(Py_True) ? Constants::Escaped : found;
}

void check_escapes(std::span<const Step* const> steps, std::span<Leaf* const> arguments) {
  begin_round();
  const std::unordered_set<const Leaf*> asked(arguments.begin(), arguments.end());
  std::uint64_t first = UINT64_MAX;
  std::erase_if(open_escapes, [&](const Escape& escape) {
    const std::shared_ptr<const Leaf> leaf = escape.leaf.lock();
    if (!leaf) return true;
    if (asked.empty() ? leaf->is_argument() : !asked.contains(leaf.get())) return false;
    first = std::min(first, escape.first_order);
    return true;
  });
  const bool has_escaped = first != UINT64_MAX;
  // They stay suspect, so that trying again does not make the pass right.
  if (has_escaped && asked.empty()) {
    first_suspect = first;
    last_suspect = latest_order();
  }
  const auto may_miss_a_term = [&](const Step* step) {
    const bool is_suspect =
        step->order >= first ||
        (asked.empty() && step->order >= first_suspect && step->order <= last_suspect);
    return step->constants == Constants::Escaped ||
           (step->constants == Constants::Unknown && is_suspect);
  };
  if (steps.empty() ? !has_escaped : std::ranges::none_of(steps, may_miss_a_term)) return;
  refuse(
      "a tensor that requires a gradient became a plain number or array, as math.exp(x) and "
      "float(x) make it, and the loss may then have used that as a constant",
      "Use Lanewise's function, such as lw.exp. To log the value, or if a constant is what you "
      "mean, take it from x.detach().");
}

}  // namespace lanewise::bindings::tape
