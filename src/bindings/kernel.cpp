#include "bindings/kernel.h"

namespace lanewise::bindings {

Kernel::Kernel(const std::string& title, const nb::sequence& described) : calls::Kernel{title} {
  for (const nb::handle fields : described) {
    signature.emplace_back(fields);
    parameters.push_back(nb::cast<calls::KernelParameter>(fields[1]));
  }
}

void Kernel::for_each_entry(const WatchedCache::Visit& visit) {
  const auto visit_guard = [&](const auto& entry, std::function<void()> drop) {
    const auto& guard = static_cast<const Dependencies&>(*entry->guard);
    visit({guard, [&](Visitor& visitor) { guard.traverse(visitor); }, std::move(drop)});
  };
  typed.for_each([&](const auto& each) {
    visit_guard(each, [this, each] {
      if (latest == each) latest.reset();
      typed.erase(each);
    });
  });
  tuner.winners.for_each(
      [&](const auto& each) { visit_guard(each, [this, each] { tuner.winners.erase(each); }); });
}

void Kernel::tune(std::vector<Config> given, std::vector<std::size_t> key) {
  ensure(configs.empty(), "a kernel was given configs twice");
  configs = std::move(given);
  tuning_key = std::move(key);
  for (const auto& [index, value] : configs.at(0).values) {
    parameters.at(index).is_tuned = true;
    signature[index].default_value = nb::list();
  }
}

void Kernel::traverse(Visitor& visit) const {
  for (const Parameter& parameter : signature) visit(parameter.default_value);
  for (const Config& config : configs) {
    for (const auto& [position, value] : config.values) visit(value);
  }
  const auto of_guard = [&](auto& each) {
    const auto& guard = static_cast<const Dependencies&>(*each->guard);
    if (!guard.is_hidden()) guard.traverse(visit);
  };
  typed.for_each(of_guard);
  tuner.winners.for_each(of_guard);
}

void Kernel::clear() {
  forget();
  tuner.winners.clear();
  const std::vector<Config> dropped = std::exchange(configs, {});
  for (Parameter& parameter : signature) std::exchange(parameter.default_value, {});
}

}  // namespace lanewise::bindings
