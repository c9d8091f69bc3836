#include "bindings/kernel.h"

#include <algorithm>
#include <utility>

#include "bindings/constants.h"

namespace lanewise::bindings {
namespace {

constinit Lazy describe_parameter(hooks, "describe_parameter");
constinit Lazy describe_argument(hooks, "describe_argument");

std::size_t hash_of(std::span<const ArgumentType> types) {
  std::size_t hash = 0;
  for (const ArgumentType& type : types) {
    hash = runtime::mix_hash(hash, type.kind == KernelParameter::Kind::Constant
                                       ? hash_constant(type.key)
                                       : static_cast<std::size_t>(type.dtype));
  }
  return hash;
}

/// Kernels that are given the same IR, as when a `def` runs again, share what it is compiled to.
std::shared_ptr<runtime::LaunchTable> launches_of(nb::handle read, runtime::LaunchRules rules) {
  using Shared = std::shared_ptr<runtime::LaunchTable>;
  const auto known = nb::cast<nb::dict>(read.attr("launches"));
  const nb::tuple key = nb::make_tuple(rules.implicit_barriers, rules.allows_unread_axes);
  if (!known.contains(key)) {
    const nb::object function = read.attr("function");
    const std::shared_ptr<const ir::Function> kept(keep(function),
                                                   nb::cast<const ir::Function*>(function));
    known[key] = capsule_of(std::make_shared<runtime::LaunchTable>(kept, rules));
  }
  return *static_cast<Shared*>(nb::cast<nb::capsule>(known[key]).data());
}

}  // namespace

KernelParameter::KernelParameter(nb::handle fields)
    : Parameter(fields),
      kind(static_cast<Kind>(nb::cast<int>(fields[1]))),
      dtype(nb::cast<std::optional<ir::Scalar>>(fields[4])),
      reinterprets(nb::cast<bool>(fields[5])),
      is_optional(nb::cast<bool>(fields[6])) {}

nb::object ArgumentType::describe() const {
  return describe_argument(static_cast<int>(kind), dtype, rank, constant ? constant : nb::none());
}

Kernel::Kernel(std::string name, const nb::sequence& described) : name(std::move(name)) {
  for (const nb::handle each : described) parameters.emplace_back(describe_parameter(each));
}

void Kernel::tune(const std::vector<std::pair<nb::dict, int>>& given,
                  std::vector<std::size_t> key) {
  ensure(configs.empty(), "a kernel was given configs twice");
  for (const auto& [values, warps] : given) {
    configs.push_back({.warps = warps});
    for (const auto [position, value] : values) {
      configs.back().values.emplace_back(nb::cast<std::size_t>(position), nb::borrow(value));
    }
  }
  for (const auto& [index, value] : configs.at(0).values) {
    parameters.at(index).is_tuned = true;
    parameters[index].default_value = nb::list();
  }
  tuning_key = std::move(key);
}

std::shared_ptr<TypedKernel> Kernel::typed_for(nb::handle self,
                                               std::span<const ArgumentType> types) {
  const auto matches = [&](const TypedKernel& typed) {
    return std::equal(types.begin(), types.end(), typed.types.begin(), [](auto& a, auto& b) {
      return a.kind == b.kind && a.dtype == b.dtype && a.rank == b.rank &&
             (a.key.is(b.key) || is_same_constant(a.key, b.key));
    });
  };
  if (!latest_ || !matches(*latest_)) latest_ = typed_.find(hash_of(types), matches);
  if (std::shared_ptr<TypedKernel> known = latest_) {
    typed_.touch(*known);
    if (known->holds()) return known;
  }

  nb::list arguments;
  for (const ArgumentType& type : types) arguments.append(type.describe());
  const nb::object read = call(self.attr("_read"), arguments);
  if (read.is_none()) return nullptr;
  auto typed = std::make_shared<TypedKernel>(read.attr("dependencies"));
  typed->types.assign(types.begin(), types.end());
  typed->hash = hash_of(types);
  typed->launches = launches_of(read, rules);
  const std::shared_ptr<TypedKernel> stale = typed_.find(typed->hash, matches);
  typed_.erase(stale);
  latest_ = typed;
  typed_.insert(typed);
  return typed;
}

void Kernel::forget() {
  latest_.reset();
  typed_.clear();
}

void Kernel::traverse(Visitor& visit) const {
  for (const KernelParameter& parameter : parameters) visit(parameter.default_value);
  typed_.for_each([&](const auto& typed) {
    for (const ArgumentType& type : typed->types) {
      visit(type.constant);
      visit(type.key);
    }
    typed->traverse(visit);
  });
  for (const Config& config : configs) {
    for (const auto& [position, value] : config.values) visit(value);
  }
  tuner.winners.for_each([&](const auto& winner) {
    for (const nb::object& key : static_cast<const KernelWinner&>(*winner).constants) visit(key);
    static_cast<const Dependencies&>(*winner->guard).traverse(visit);
  });
}

void Kernel::clear() {
  forget();
  tuner.winners.clear();
  const std::vector<Config> dropped_configs = std::exchange(configs, {});
  for (KernelParameter& parameter : parameters) {
    const nb::object dropped = std::move(parameter.default_value);
  }
}

}  // namespace lanewise::bindings
