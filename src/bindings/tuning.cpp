#include "bindings/tuning.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "bindings/call.h"
#include "bindings/constants.h"
#include "bindings/module.h"
#include "bindings/running.h"
#include "runtime/profile.h"
#include "runtime/rehearsal.h"
#include "runtime/thread_pool.h"

namespace lanewise::bindings {
namespace {

using Kind = KernelParameter::Kind;

/// A key that never repeats must not make a kernel grow for ever.
constexpr std::size_t kMostWinners = 4096;

/// A launch that needs a config. Python knows it as `_core.TuningRequest`.
struct Request {
  Origin origin;
  runtime::Device* device;
  nb::list types;  ///< What the reader would be told, and None for a tuned parameter.
  nb::list key;

  Binding bind(std::size_t config) const {
    return bind_again(origin, *device,
                      &nb::inst_ptr<Kernel>(origin.kernel)->tuning->config(config));
  }
};

/// Runs a launch on copies of what it writes.
class Trial {
 public:
  explicit Trial(const Binding& binding)
      : queue_(binding.device->queue()),
        pins_(pin_torch_tensors(binding.origin.torch_tensors)),
        rehearsal_(binding.launch, binding.specialization) {}

  double run() const {
    sync(queue_);
    {
      const WithoutGil released;
      rehearsal_.reset();
    }
    const runtime::Profile::Pause pause;
    return run_now(rehearsal_.batch());
  }

  bool is_empty() const { return runtime::is_empty_grid(rehearsal_.batch()->launches[0].words); }

 private:
  runtime::Queue& queue_;
  Pins pins_;
  runtime::Rehearsal rehearsal_;
};

nb::object key_value(const ArgumentType& type, const runtime::Argument& argument) {
  switch (type.kind) {
    case Kind::Constant: return type.constant;
    case Kind::Float: return nb::float_(argument.real);
    case Kind::Tensor: {
      nb::list shape;
      for (const std::int64_t extent : argument.view->extents()) shape.append(extent);
      return nb::tuple(shape);
    }
    default: return nb::int_(argument.integer);
  }
}

}  // namespace

Tuning::Tuning(const nb::sequence& configs, const nb::sequence& key) {
  for (const nb::handle config : configs) {
    configs_.push_back({.warps = nb::cast<int>(config[1])});
    for (const auto [position, value] : nb::cast<nb::dict>(config[0])) {
      configs_.back().values.emplace_back(nb::cast<std::size_t>(position), nb::borrow(value));
    }
  }
  for (const nb::handle position : key) key_.push_back(nb::cast<std::size_t>(position));
}

bool Tuning::Key::operator==(const Key& other) const {
  return numbers == other.numbers &&
         std::ranges::equal(constants, other.constants, is_same_constant);
}

Tuning::Key Tuning::key_of(const Launch& launch) const {
  constexpr std::size_t kUsualNumbers = 32;
  Key key;
  std::vector<std::int64_t>& numbers = key.numbers;
  numbers.reserve(kUsualNumbers);
  numbers.push_back(std::bit_cast<std::intptr_t>(&launch.device));
  numbers.push_back(launch.device.configuration());
  numbers.push_back(runtime::thread_count());
  for (const ArgumentType& type : launch.types) {
    numbers.push_back(static_cast<int>(type.kind) * ir::kScalarCount +
                      static_cast<int>(type.dtype));
  }
  for (const std::size_t position : key_) {
    const ArgumentType& type = launch.types[position];
    const runtime::Argument& argument = launch.arguments[position];
    if (type.kind == Kind::Constant) {
      key.constants.push_back(type.key);
      key.hash = key.hash * 1000003 + hash_constant(type.key);
    } else if (type.kind == Kind::Tensor) {
      numbers.push_back(type.rank);
      std::ranges::copy(argument.view->extents(), std::back_inserter(numbers));
    } else {
      const bool is_real = type.kind == Kind::Float;
      numbers.push_back(is_real ? std::bit_cast<std::int64_t>(argument.real) : argument.integer);
    }
  }
  for (const std::int64_t number : numbers) key.hash = key.hash * 1000003 + number;
  return key;
}

Tuning::Winners::iterator Tuning::find(const Key& key) {
  for (auto [entry, end] = winners_.equal_range(key.hash); entry != end; ++entry) {
    if (entry->second->key == key) return entry;
  }
  return winners_.end();
}

// Other threads may run at any check of a dependency, so no iterator is held across one.
const Config& Tuning::choose(const Launch& launch, const std::function<Origin()>& make_origin) {
  Key key = key_of(launch);
  const auto found = find(key);
  const std::shared_ptr<Winner> winner = found != winners_.end() ? found->second : nullptr;
  const bool is_known = winner && std::ranges::all_of(winner->dependencies, &Dependency::holds);
  latest_ = is_known ? winner->config : ask(launch, make_origin(), std::move(key));
  return config(latest_);
}

int Tuning::ask(const Launch& launch, Origin origin, Key key) {
  const nb::object kernel = origin.kernel;
  Request request{std::move(origin), &launch.device};
  for (std::size_t index = 0; index < launch.types.size(); ++index) {
    const bool is_given = request.origin.values[index].is_valid();
    request.types.append(is_given ? describe_to_reader(launch.types[index]) : nb::none());
  }
  for (const std::size_t position : key_) {
    request.key.append(key_value(launch.types[position], launch.arguments[position]));
  }
  const nb::object answer = call(kernel.attr("_choose"), nb::cast(std::move(request)));
  const int config = nb::cast<int>(answer[0]);
  const nb::object dependencies = answer[1];
  if (dependencies.is_none()) return config;  // The choice is good for this launch alone.

  const auto winner = std::make_shared<Winner>(Winner{std::move(key), config});
  for (const nb::handle triple : dependencies) winner->dependencies.emplace_back(triple);
  if (winners_.size() >= kMostWinners) forget();
  const auto stale = find(winner->key);
  const auto dropped = stale != winners_.end() ? winners_.extract(stale) : Winners::node_type();
  winners_.emplace(winner->key.hash, winner);
  return config;
}

void Tuning::forget() {
  const Winners dropped = std::exchange(winners_, {});
}

int Tuning::traverse(visitproc visit, void* arg) const {
  for (const Config& config : configs_) {
    for (const auto& [position, value] : config.values) Py_VISIT(value.ptr());
  }
  for (const auto& [hash, winner] : winners_) {
    for (const nb::object& constant : winner->key.constants) Py_VISIT(constant.ptr());
    for (const Dependency& dependency : winner->dependencies) {
      if (const int result = dependency.traverse(visit, arg)) return result;
    }
  }
  return 0;
}

void bind_tuning(nb::module_& module) {
  nb::class_<Request>(module, "TuningRequest")
      .def_ro("types", &Request::types)
      .def_ro("key", &Request::key)
      .def_prop_ro("device", [](const Request& self) { return self.device->name(); })
      .def("bind", &Request::bind);
  nb::class_<Trial>(module, "Trial")
      .def(nb::init<const Binding&>())
      .def("run", &Trial::run)
      .def("is_empty", &Trial::is_empty);
  module.def("latest_config",
             [](const Kernel& kernel) { return kernel.tuning ? kernel.tuning->latest() : -1; });
  module.def("forget_winners", [](Kernel& kernel) {
    if (kernel.tuning) kernel.tuning->forget();
  });
}

}  // namespace lanewise::bindings
