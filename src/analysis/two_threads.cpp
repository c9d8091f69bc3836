#include "analysis/two_threads.h"

#include <cmath>

namespace lanewise::analysis {
namespace {

constexpr std::size_t kMostVariables = 64;
constexpr double kLargestBound = 1 << 30;

}  // namespace

Affine TwoThreads::seen_by(int thread, const Affine& form) {
  Affine result{{}, form.constant};
  for (const auto& [number, factor] : form.terms) result.terms[variable(thread, number)] = factor;
  return result;
}

void TwoThreads::require(const Affine& form, bool is_equality) {
  Row row(form.terms.empty() ? 1 : form.terms.rbegin()->first + 1);
  row[0] = form.constant;
  for (const auto& [column, factor] : form.terms) row[column] = factor;
  (is_equality ? system_.zero : system_.not_negative).push_back(std::move(row));
}

bool TwoThreads::allows(const Affine& not_negative) {
  require(not_negative);
  const bool result = may_have_solution(system_);
  system_.not_negative.pop_back();
  return result;
}

int TwoThreads::variable(int thread, int number) {
  const Unknown& unknown = forms_.unknown(number);
  const bool is_common = !unknown.varies && unknown.depth <= depth_;
  const int next = static_cast<int>(columns_.size()) + 1;
  const auto [entry, is_new] = columns_.try_emplace({number, is_common ? 0 : thread}, next);
  if (!is_new || columns_.size() > kMostVariables) return entry->second;

  const Affine own{{{next, 1}}};
  require_within(own, unknown.bounds);
  // This follows from the bounds of each, but stating it saves the solver an inexact step.
  const auto other = columns_.find({number, 1 - thread});
  if (!is_common && other != columns_.end()) {
    const double span = unknown.bounds.high - unknown.bounds.low;
    require_within(own - Affine{{{other->second, 1}}}, {-span, span});
  }
  for (const Constraint& part : unknown.definition) {
    require(seen_by(thread, part.form), part.is_equality);
  }
  return next;
}

void TwoThreads::require_within(const Affine& form, Bounds bounds) {
  if (std::abs(bounds.low) < kLargestBound) require(form + -std::llround(bounds.low));
  if (std::abs(bounds.high) < kLargestBound) require(form * -1 + std::llround(bounds.high));
}

}  // namespace lanewise::analysis
