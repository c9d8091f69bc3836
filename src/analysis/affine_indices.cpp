#include "analysis/affine_indices.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "analysis/comparisons.h"
#include "analysis/interval.h"
#include "support/limits.h"
#include "support/lists.h"

namespace lanewise::analysis {

using namespace ir;
using enum Opcode;

namespace {

Bounds bounds_of_type(Scalar scalar) {
  if (byte_size(scalar) == 8) return {};
  const Interval range = Interval::of(scalar);
  return {static_cast<double>(range.low), static_cast<double>(range.high)};
}

}  // namespace

AffineIndices::AffineIndices(const Function& function, std::array<int, 3> threads)
    : polynomials_(function, threads, IndexPolynomials::Arguments::Data) {
  thread_ = linearize(polynomials_.thread_index());
  simd_group_ = divide(thread_, kSimdGroupSize)[0];
}

Affine AffineIndices::fresh(Unknown unknown) {
  unknowns_.push_back(std::move(unknown));
  return {{{static_cast<int>(unknowns_.size()) - 1, 1}}};
}

Bounds AffineIndices::bounds(const Affine& form) const {
  Bounds sum{static_cast<double>(form.constant), static_cast<double>(form.constant)};
  for (const auto& [number, factor] : form.terms) {
    const Bounds term = unknowns_[number].bounds;
    sum.low += static_cast<double>(factor) * (factor > 0 ? term.low : term.high);
    sum.high += static_cast<double>(factor) * (factor > 0 ? term.high : term.low);
  }
  return sum;
}

Affine AffineIndices::linearize(const Polynomial& polynomial) {
  Affine sum;
  for (const auto& [product, factor] : polynomial.terms) {
    if (!is_modest(Affine{{}, factor})) return as_unknown(polynomial);
    Affine term{{}, 1};
    if (product.size() == 1) term = of_symbol(product[0]);
    if (product.size() > 1) term = as_unknown({{{product, 1}}});
    sum = sum + term * factor;
  }
  return is_modest(sum) ? sum : as_unknown(polynomial);
}

Affine AffineIndices::as_unknown(const Polynomial& polynomial) {
  if (const auto known = named_.find(polynomial); known != named_.end()) return known->second;
  std::vector<Affine> symbols;
  bool only_adds = true;
  double reach = 0;  // Of the factors that have an upper bound.
  for (const auto& [product, factor] : polynomial.terms) {
    only_adds &= factor > 0;
    auto term = static_cast<double>(factor);
    for (const int number : product) {
      symbols.push_back(of_symbol(number));
      if (const double most = bounds(symbols.back()).high; std::isfinite(most)) term *= most;
    }
    reach += term;
  }
  Unknown unknown = depending_on(symbols);
  if (only_adds && reach < 0x1p63 && are_natural(symbols)) unknown.bounds.low = 0;
  return named_[polynomial] = fresh(unknown);
}

Affine AffineIndices::of_symbol(int number) {
  const Polynomial key = Polynomial::symbol(number);
  if (const auto known = named_.find(key); known != named_.end()) return known->second;
  const Symbol& symbol = polynomials_.symbol(number);
  return named_[key] =
             symbol.kind == Symbol::Kind::Function ? of_function(symbol) : of_free(symbol);
}

Affine AffineIndices::of_free(const Symbol& symbol) {
  Unknown unknown{bounds_of_type(symbol.scalar),
                  symbol.differs_by_thread || symbol.differs_by_lane,
                  symbol.depth,
                  {},
                  symbol.role};
  for (const Polynomial& end : symbol.at_least) {
    if (const auto least = end.as_constant()) unknown.bounds.low = static_cast<double>(*least);
  }
  for (const Polynomial& end : symbol.at_most) {
    if (const auto most = end.as_constant()) unknown.bounds.high = static_cast<double>(*most);
  }
  if (const Op* loop = symbol.loop; loop != nullptr && loop->is(For)) {
    const Affine step = of(loop->step());
    const Affine start = of(loop->start());
    Bounds distance = bounds(of(loop->stop()) - start);
    // Ends that wrap only shorten a loop that runs toward its stop.
    if (step.constant > 0 ? distance.low < 0 : distance.high > 0) {
      const Affine first = compared(loop->start());
      distance = bounds(compared(loop->stop()) - first);
    }
    if (step.terms.empty() && step.constant != 0) {
      const double length = step.constant > 0 ? distance.high : distance.low;
      unknown.bounds.high =
          std::max(0.0, std::ceil(length / static_cast<double>(step.constant)) - 1);
    }
  }
  return fresh(unknown);
}

Affine AffineIndices::of_function(const Symbol& symbol) {
  const auto operands = mapped(symbol.arguments, [&](const auto& each) { return linearize(each); });
  const Opcode opcode = symbol.opcode;
  Unknown unknown = depending_on(operands);
  unknown.bounds = bounds_of_type(symbol.scalar);
  if (opcode == Load) return fresh(unknown);

  const Affine& left = operands.front();
  const Affine& right = operands.back();
  if (opcode == Cast) {
    const bool fits =
        unknown.bounds.low <= bounds(left).low && bounds(left).high <= unknown.bounds.high;
    return fits ? left : fresh(unknown);
  }
  const bool floors = opcode == FloorDiv || opcode == Mod || are_natural({left});
  if (has(opcode, kDivides) && floors && right.terms.empty() && right.constant > 0) {
    return divide(left, right.constant)[opcode == Mod || opcode == TruncRem ? 1 : 0];
  }
  const bool may_wrap = opcode == Pow || (opcode == Shl && bounds(right).high > 62);
  if (!may_wrap && are_natural(operands)) unknown.bounds.low = 0;
  Affine result = fresh(unknown);
  if (opcode != Min && opcode != Max) return result;
  for (const Affine& operand : operands) {
    unknowns_.back().definition.push_back({(operand - result) * (opcode == Min ? 1 : -1)});
  }
  return result;
}

bool AffineIndices::are_natural(const std::vector<Affine>& forms) const {
  return std::ranges::all_of(forms, [&](const Affine& form) { return bounds(form).low >= 0; });
}

Unknown AffineIndices::depending_on(const std::vector<Affine>& forms) const {
  Unknown result{.varies = false};
  for (const Affine& form : forms) {
    for (const auto& [number, factor] : form.terms) {
      result.varies |= unknowns_[number].varies;
      result.depth = std::max(result.depth, unknowns_[number].depth);
    }
  }
  return result;
}

std::array<Affine, 2> AffineIndices::divide(const Affine& dividend, std::int64_t divisor) {
  // Whole multiples pass straight through, so that `(t + 256 * k) % 32` is seen to be `t % 32`.
  Affine whole{{}, dividend.constant / divisor};
  for (const auto& [number, factor] : dividend.terms) {
    if (factor % divisor == 0) whole.terms[number] = factor / divisor;
  }
  const Affine rest = dividend - whole * divisor;
  const Bounds range = bounds(rest);
  const auto size = static_cast<double>(divisor);
  if (range.low >= 0 && range.high < size) return {whole, rest};

  const auto [entry, is_new] = divisions_.try_emplace({rest, divisor});
  auto& [quotient, remainder] = entry->second;
  if (is_new) {
    Unknown unknown = depending_on({rest});
    unknown.bounds = {std::floor(range.low / size), std::floor(range.high / size)};
    quotient = fresh(unknown);
    unknown.bounds = {0, size - 1};
    remainder = fresh(unknown);
    const Constraint definition{rest - quotient * divisor - remainder, true};
    unknowns_.back().definition = unknowns_[unknowns_.size() - 2].definition = {definition};
  }
  return {whole + quotient, remainder};
}

bool AffineIndices::assume(const Value* condition, bool holds, Constraints& known) {
  auto [comparisons, is_exact] = comparisons_in(condition, holds);
  for (const auto& [op, is_true] : comparisons) {
    const Affine left = compared(op->operands[0]);
    const Affine rise = compared(op->operands[1]) - left;
    if (op->is(Lt) || op->is(Le)) {
      known.push_back({(is_true ? rise : rise * -1) + (op->is(Lt) == is_true ? -1 : 0)});
    } else if (op->is(Eq) == is_true) {
      known.push_back({rise, true});
    } else if (const Bounds range = bounds(rise); range.low == 0 || range.high == 0) {
      known.push_back({(range.low == 0 ? rise : rise * -1) + -1});
    } else {
      is_exact = false;
    }
  }
  return is_exact;
}

bool AffineIndices::enter(const Op& loop, Constraints& known) {
  if (loop.is(While)) {
    assume(loop.regions[0]->yields[0], true, known);
    return false;
  }
  const Bounds step = bounds(compared(loop.step()));
  if (step.low < 0 && step.high > 0) return false;
  const int sign = step.low >= 0 ? 1 : -1;
  const Affine index = linearize(polynomials_.compared_index(loop));
  known.push_back({(index - compared(loop.start())) * sign});
  known.push_back({(compared(loop.stop()) - index) * sign + -1});
  return step.low == step.high && step.low != 0;
}

Affine AffineIndices::of_index(const Value* index) {
  // One term of data can wrap an index only far out of bounds. More can bring it back.
  double terms = 0;
  for (const auto& [product, factor] : polynomials_.of(index).terms) {
    const bool is_data = product.size() == 1 && polynomials_.symbol(product[0]).is_data;
    if (is_data) terms += std::abs(static_cast<double>(factor));
  }
  return terms > 1 ? compared(index) : of(index);
}

Affine AffineIndices::index_of(const Op& access) {
  if (access.form() != Form::MatrixAccess) return of_index(access.index());
  // Any lane may move any element.
  const Affine stride = of(access.operands[2]);
  const Unknown coordinate{.bounds = {0, kMatrixSide - 1}, .role = Symbol::Role::Lane};
  const Affine row = stride.terms.empty() ? fresh(coordinate) * stride.constant : fresh({});
  return row + fresh(coordinate) + of_index(access.operands[1]);
}

}  // namespace lanewise::analysis
