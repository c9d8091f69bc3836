#include "autograd/escapes.h"

#include <algorithm>
#include <unordered_set>

namespace lanewise::autograd {
namespace {

/// It changes with each backward pass, and so tells the marks of the latest escapes from others.
std::uint64_t escape_round = 1;

/// A leaf on which an escaped value depends.
struct Escape {
  std::weak_ptr<const Leaf> leaf;
  std::uint64_t first_order;  ///< Of the steps that could have used the value.
  std::shared_ptr<const SourceSpan> span;
};
/// Those that no backward pass has dealt with yet.
std::vector<Escape> open_escapes;

/// The orders of the steps that followed the escapes that were dealt with last.
std::uint64_t first_suspect = 1;
std::uint64_t last_suspect = 0;
std::shared_ptr<const SourceSpan> suspect_span;

}  // namespace

void note_escape(const runtime::Tensor& tensor, bool is_explicit, SourceSpan (*locate)()) {
  if (!is_tracked(&tensor) || !is_enabled() || (is_explicit && !Leaf::has_arguments())) return;
  const auto span = std::make_shared<const SourceSpan>(locate());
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
      open_escapes.push_back({leaf, latest_order() + 1, span});
    }
  }
}

bool has_open_escapes() {
  return !open_escapes.empty();
}

void check_escapes(std::span<const Step* const> steps, std::span<Leaf* const> arguments) {
  ++escape_round;
  const std::unordered_set<const Leaf*> asked(arguments.begin(), arguments.end());
  std::uint64_t first = UINT64_MAX;
  std::shared_ptr<const SourceSpan> span;
  std::erase_if(open_escapes, [&](const Escape& escape) {
    const std::shared_ptr<const Leaf> leaf = escape.leaf.lock();
    if (!leaf) return true;
    if (asked.empty() ? leaf->is_argument() : !asked.contains(leaf.get())) return false;
    if (escape.first_order < first) span = escape.span;
    first = std::min(first, escape.first_order);
    return true;
  });
  const bool has_escaped = first != UINT64_MAX;
  // They stay suspect, so that trying again does not make the pass right.
  if (has_escaped && asked.empty()) {
    first_suspect = first;
    last_suspect = latest_order();
    suspect_span = span;
  }
  const auto may_miss_a_term = [&](const Step* step) {
    const bool is_suspect =
        step->order >= first ||
        (asked.empty() && step->order >= first_suspect && step->order <= last_suspect);
    return step->has_constants && is_suspect;
  };
  if (steps.empty() ? !has_escaped : std::ranges::none_of(steps, may_miss_a_term)) return;
  const std::string for_constant =
      asked.empty() ? "ask for it, as in math.exp(x.item()) or np.mean([x.item(), y.item()])"
                    : "take it from x.detach(), as in math.exp(x.detach())";
  throw EscapeError(
      {"here a tensor that requires a gradient became a plain number or array, and a later loss "
       "may have used that as a constant",
       "To log the value or hold it constant, " + for_constant +
           ". If the gradient should flow, use Lanewise's function, such as lw.exp or lw.stack."},
      has_escaped ? *span : *suspect_span);
}

}  // namespace lanewise::autograd
