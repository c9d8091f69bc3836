#include "bindings/kernel.h"

#include <algorithm>
#include <utility>

#include "bindings/constants.h"
#include "devices/registry.h"

namespace lanewise::bindings {
namespace {

using Kind = KernelParameter::Kind;

/// A constexpr that never repeats must not make a kernel grow for ever.
constexpr std::size_t kMostReadings = 1024;

constinit Imported missing("lanewise._reader", "MISSING");
constinit Imported tensor_type("lanewise._reader", "TensorType");
constinit Imported scalar_type("lanewise._reader", "ScalarType");
constinit Imported constant_type("lanewise._reader", "Constant");
constinit Imported dtypes_by_code("lanewise._dtypes", "BY_CODE");

Kind kind_named(const std::string& name) {
  constexpr std::array<std::string_view, 6> kNames{"bool",   "int",       "float",
                                                   "tensor", "constexpr", "any"};
  const auto* found = std::ranges::find(kNames, name);
  ensure(found != kNames.end(), "a parameter has an unknown kind");
  return static_cast<Kind>(found - kNames.begin());
}

bool is_same_type(const ArgumentType& a, const ArgumentType& b) {
  return a.kind == b.kind && a.dtype == b.dtype && a.rank == b.rank &&
         (a.key.is(b.key) || is_same_constant(a.key, b.key));
}

std::size_t hash_of(std::span<const ArgumentType> types) {
  std::size_t hash = 0;
  for (const ArgumentType& type : types) {
    hash = hash * 1000003 + (type.kind == Kind::Constant ? hash_constant(type.key)
                                                         : static_cast<std::size_t>(type.dtype));
  }
  return hash;
}

/// Kernels that are given one reading, as when a `def` runs again, share what it is compiled to.
std::shared_ptr<runtime::LaunchTable> launches_of(nb::handle reading, runtime::LaunchRules rules) {
  using Shared = std::shared_ptr<runtime::LaunchTable>;
  const auto known = nb::cast<nb::dict>(reading.attr("launches"));
  const nb::tuple key = nb::make_tuple(rules.implicit_barriers, rules.allows_unread_axes);
  if (known.contains(key)) return *static_cast<Shared*>(nb::cast<nb::capsule>(known[key]).data());
  const nb::object function = reading.attr("function");
  const std::shared_ptr<const ir::Function> kept(keep(function),
                                                 nb::cast<const ir::Function*>(function));
  Shared launches = std::make_shared<runtime::LaunchTable>(kept, rules);
  known[key] = nb::capsule(std::make_unique<Shared>(launches).release(), [](void* held) noexcept {
    std::default_delete<Shared>()(static_cast<Shared*>(held));
  });
  return launches;
}

std::shared_ptr<Reading> read(nb::handle kernel, std::span<const ArgumentType> types,
                              runtime::LaunchRules rules) {
  nb::list arguments;
  for (const ArgumentType& type : types) arguments.append(describe_to_reader(type));
  const nb::object result = call(kernel.attr("_read"), arguments);
  if (result.is_none()) return nullptr;

  std::vector<Dependency> dependencies;
  for (const nb::handle triple : result.attr("dependencies")) dependencies.emplace_back(triple);
  return std::make_shared<Reading>(
      Reading{{types.begin(), types.end()}, std::move(dependencies), launches_of(result, rules)});
}

}  // namespace

nb::object describe_to_reader(const ArgumentType& type) {
  const auto scalar = [](PyTypeObject& python_type) {
    return scalar_type(nb::handle(&python_type));
  };
  switch (type.kind) {
    case Kind::Bool: return scalar(PyBool_Type);
    case Kind::Int: return scalar(PyLong_Type);
    case Kind::Float: return scalar(PyFloat_Type);
    case Kind::Constant: return constant_type(type.constant);
    default:
      return tensor_type(dtypes_by_code.get()[static_cast<int>(type.dtype)], nb::int_(type.rank));
  }
}

KernelParameter::KernelParameter(nb::handle parameter)
    : kind(kind_named(to_text(parameter.attr("kind")))),
      default_value(parameter.attr("default")),
      keyword_only(nb::cast<bool>(parameter.attr("keyword_only"))),
      reinterprets(nb::cast<bool>(parameter.attr("reinterprets"))),
      is_optional(kind == Kind::Tensor || kind == Kind::Any || default_value.is_none() ||
                  nb::cast<bool>(parameter.attr("is_optional"))) {
  // Keywords in calls are interned, so comparing addresses nearly always finds them.
  PyObject* text = nb::getattr(parameter, "name").release().ptr();
  PyUnicode_InternInPlace(&text);
  name = nb::steal(text);
  if (const nb::object required = parameter.attr("dtype"); !required.is_none()) {
    dtype = static_cast<ir::Scalar>(nb::cast<int>(required.attr("_code")));
  }
  if (default_value.is(missing.get())) default_value.reset();
}

Kernel::Kernel(const nb::str& name, const nb::sequence& parameters) : name_(to_text(name)) {
  for (const nb::handle parameter : parameters) parameters_.emplace_back(parameter);
}

void Kernel::tune(const nb::sequence& configs, const nb::sequence& key) {
  ensure(!tuning, "a kernel was given configs twice");
  tuning = std::make_unique<Tuning>(configs, key);
  for (const auto& [index, value] : tuning->config(0).values) parameters_.at(index).is_tuned = true;
}

// Python code, and so other threads, may run at any look-up of an attribute or release of an
// object. These functions therefore hold no iterator across one.
std::shared_ptr<Reading> Kernel::reading_for(nb::handle self, std::span<const ArgumentType> types) {
  if (!latest_ || !std::ranges::equal(latest_->types, types, is_same_type)) {
    const auto found = find(types);
    latest_ = found != readings_.end() ? found->second : nullptr;
  }
  if (std::shared_ptr<Reading> known = latest_) {
    known->last_used = ++uses_;
    const auto holds = [](Dependency& dependency) { return dependency.holds(); };
    if (std::ranges::all_of(known->dependencies, holds)) return known;
  }
  std::shared_ptr<Reading> reading = read(self, types, rules);
  if (reading) remember(reading);
  return reading;
}

Kernel::Readings::iterator Kernel::find(std::span<const ArgumentType> types) {
  for (auto [entry, end] = readings_.equal_range(hash_of(types)); entry != end; ++entry) {
    if (std::ranges::equal(entry->second->types, types, is_same_type)) return entry;
  }
  return readings_.end();
}

void Kernel::remember(const std::shared_ptr<Reading>& reading) {
  auto replaced = find(reading->types);
  if (replaced == readings_.end() && readings_.size() >= kMostReadings) {
    replaced = std::ranges::min_element(readings_, {},
                                        [](const auto& entry) { return entry.second->last_used; });
  }
  const auto dropped =
      replaced != readings_.end() ? readings_.extract(replaced) : Readings::node_type();
  reading->last_used = ++uses_;
  readings_.emplace(hash_of(reading->types), reading);
  latest_ = reading;
}

void Kernel::forget() {
  latest_.reset();
  const Readings dropped = std::exchange(readings_, {});
}

void Kernel::pass_at_run_time(std::size_t parameter, std::int64_t least, std::int64_t greatest) {
  parameters_.at(parameter).least_at_run_time = least;
  parameters_.at(parameter).greatest_at_run_time = greatest;
}

runtime::Device* Kernel::own_device(nb::handle self) {
  if (asks_for_device && own_device_ == nullptr) {
    own_device_ = &devices::open(to_text(call(self.attr("_open_device"))));
  }
  return own_device_;
}

int Kernel::traverse(visitproc visit, void* arg) const {
  for (const KernelParameter& parameter : parameters_) Py_VISIT(parameter.default_value.ptr());
  for (const auto& [hash, reading] : readings_) {
    for (const ArgumentType& type : reading->types) {
      Py_VISIT(type.constant.ptr());
      Py_VISIT(type.key.ptr());
    }
    for (const Dependency& dependency : reading->dependencies) {
      if (const int result = dependency.traverse(visit, arg)) return result;
    }
  }
  return tuning ? tuning->traverse(visit, arg) : 0;
}

void Kernel::clear() {
  forget();
  const std::unique_ptr<Tuning> dropped_tuning = std::move(tuning);
  for (KernelParameter& parameter : parameters_) {
    const nb::object dropped = std::move(parameter.default_value);
  }
}

}  // namespace lanewise::bindings
