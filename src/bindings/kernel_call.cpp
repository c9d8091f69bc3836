#include "bindings/kernel_call.h"

#include <utility>

#include "bindings/array_function.h"
#include "bindings/grid.h"
#include "bindings/module.h"
#include "calls/kernel_call.h"
#include "interpreter/arrays.h"
#include "interpreter/constants.h"
#include "interpreter/scalars.h"
#include "runtime/recording.h"

namespace lanewise::bindings {
namespace {

/// It borrows the kernel, the grid and the arguments.
class KernelCall final : public calls::KernelCall {
 public:
  KernelCall(nb::handle kernel, nb::handle grid, runtime::Device* home = nullptr)
      : calls::KernelCall(*nb::inst_ptr<Kernel>(kernel), home), self_(kernel), grid_(grid) {}

  void match(const CallArguments& arguments) {
    OtherArguments none;
    bool fits = match_arguments(kernel().signature, arguments, values_.span(), none);
    for (std::size_t index = 0; fits && !kernel().configs.empty() && index < count_; ++index) {
      fits = !is_tuned(index) || values_[index].is(kernel().signature[index].default_value);
    }
    if (!fits) call(self_.attr("_refuse_call"), arguments.positional, tuple_of(arguments.keywords));
    ensure(fits, "Python accepts arguments that a kernel does not");
    prepare(nullptr);
  }

  void match(const Origin& origin, const Config* config) {
    std::ranges::copy(origin.values, values_.span().begin());
    prepare(config);
  }

 private:
  struct Held {
    PythonArray array;
    nb::object key;  ///< A constant's `constant_key`.
  };

  const Kernel& kernel() const { return static_cast<const Kernel&>(kernel_); }
  bool is_tuned(std::size_t index) const { return kernel_.parameters[index].is_tuned; }

  void prepare(const Config* config) try {
    follow_environment();
    if (!kernel().configs.empty()) config = &convert_tuned(config);
    const int warps = config != nullptr ? config->warps : 0;
    const runtime::Grid grid =
        read_grid(grid_, [&] { return make_meta(warps); }, warps != 0 ? warps * kSimdGroupSize : 1);
    for (std::size_t index = 0; config == nullptr && index < count_; ++index) convert(index);
    resolve(grid);
  } catch (Error& error) {
    if (error.kernel.empty()) error.kernel = kernel_.name;
    if (error.span.line == 0) error.span = nb::cast<SourceSpan>(hooks.ask("find_caller"));
    throw;
  }

  /// Converts the caller's arguments, finds the config for them, and then converts its values.
  const Config& convert_tuned(const Config* config) {
    for (std::size_t index = 0; index < count_; ++index) {
      if (!is_tuned(index)) convert(index);
    }
    if (config == nullptr) config = &kernel().configs.at(choose_config());
    for (const auto& [index, value] : config->values) {
      values_[index] = value;
      convert(index);
    }
    return *config;
  }

  nb::object make_meta(int warps) const {
    nb::dict meta;
    if (warps != 0) meta["num_warps"] = warps;
    for (std::size_t at = 0; at < count_; ++at) meta[kernel().signature[at].name] = values_[at];
    return meta;
  }

  void convert(std::size_t index) {
    const calls::KernelParameter& parameter = kernel_.parameters[index];
    const nb::handle value = values_[index];
    const bool is_constant = parameter.kind == Kind::Constant ||
                             (value.is_none() && parameter.is_optional) ||
                             (parameter.is_constant_if_one &&
                              scalar_kind(value) == ScalarKind::Int && to_int64(value) == 1);
    const bool fits = is_constant ? convert_constant(index, parameter.at_run_time)
                                  : convert_variable(index, parameter.kind);
    if (!fits) parameter.refuse_kind(describe_object(value), PyList_Check(value.ptr()));
  }

  bool convert_constant(std::size_t index, std::pair<std::int64_t, std::int64_t> at_run_time) {
    const bool may_vary = at_run_time.first <= at_run_time.second;
    if (may_vary && scalar_kind(values_[index]) == ScalarKind::Int &&
        set_within(index, to_int64(values_[index])))
      return true;
    held_[index].key = constant_key(values_[index]);
    slots_[index] = {{.kind = Kind::Constant, .constant = held_[index].key.ptr()}};
    return held_[index].key.is_valid();
  }

  bool convert_variable(std::size_t index, Kind wanted) try {
    const nb::handle value = values_[index];
    const auto scalar = wanted == Kind::Tensor ? std::nullopt : scalar_kind(value);
    const Kind given = scalar ? static_cast<Kind>(*scalar) : Kind::Tensor;
    if (given > wanted) return false;
    const Kind kind = wanted == Kind::Any ? given : wanted;
    if (kind == Kind::Tensor) {
      PythonArray& array = held_[index].array;
      if (!array.open(value)) return false;
      if (kernel_.takes_pointers) {
        set_pointer(index, array, array.widen_to_storage());
      } else {
        set_array(index, array);
      }
    } else if (kernel_.takes_pointers && given == Kind::Int && kind == Kind::Int) {
      convert_sized_integer(index);
    } else if (kind == Kind::Float) {
      set_float(index, to_double(value));
    } else {
      set_integer(index, kind, given == Kind::Int ? to_int64(value) : PyObject_IsTrue(value.ptr()));
    }
    return true;
  } catch (const UnsuitableArray& error) {
    calls::refuse_argument(kernel_.parameters[index].name, error);
  }

  void convert_sized_integer(std::size_t index) {
    if (const auto value = to_int64(values_[index])) {
      const bool is_short = std::in_range<std::int32_t>(*value);
      return set_sized_integer(index, *value, is_short ? ir::Scalar::Int32 : ir::Scalar::Int64);
    }
    std::uint64_t bits = 0;
    if (!nb::try_cast(values_[index], bits)) return set_integer(index, Kind::Int, std::nullopt);
    set_sized_integer(index, static_cast<std::int64_t>(bits), ir::Scalar::UInt64);
  }

  /// For each parameter: its kind, dtype and rank, and its value or shape.
  nb::list describe() const {
    nb::list described;
    for (std::size_t index = 0; index < count_; ++index) {
      const Slot& slot = slots_[index];
      nb::object value = slot.kind == Kind::Any ? nb::none() : nb::borrow(values_[index]);
      if (slot.kind == Kind::Tensor) value = nb::cast(slot.array->view().extents());
      if (slot.kind == Kind::Float) value = nb::cast(arguments_[index].real);
      if (slot.kind <= Kind::Int) value = nb::cast(arguments_[index].integer);
      described.append(nb::make_tuple(slot.kind, slot.dtype, slot.rank, value));
    }
    return described;
  }

  std::shared_ptr<Dependencies> make_guard(nb::handle dependencies) const {
    auto guard = std::make_shared<Dependencies>(dependencies);
    std::vector<nb::handle> keys;
    for (std::size_t index = 0; index < count_; ++index) {
      if (slots_[index].kind != Kind::Constant) continue;
      guard->kept.insert(guard->kept.end(), {nb::borrow(values_[index]), held_[index].key});
      keys.push_back(held_[index].key);
    }
    // A new model may replace an old one long before the next full collection.
    if (anchor(*guard, keys, nb::type<ArrayFunction>())) drop_orphans();
    return guard;
  }

  std::shared_ptr<calls::TypedKernel> read() override {
    const nb::object read = call(self_.attr("_read_described"), describe());
    if (!read.is_none()) {
      return std::make_shared<calls::TypedKernel>(calls::TypedKernel{
          .launches = keep_as<runtime::LaunchTable>(read[0]), .guard = make_guard(read[1])});
    }
    for (std::size_t index = 0; index < count_; ++index) {
      if (kernel_.parameters[index].kind == Kind::Constant) convert(index);
    }
    return nullptr;
  }

  std::shared_ptr<calls::KernelWinner> tune(runtime::Device& device) override {
    const Origin from = static_cast<const Origin&>(*origin());
    const nb::object answer = call(self_.attr("_choose"), from, device.name(), describe());
    auto winner = std::make_shared<calls::KernelWinner>();
    winner->config = nb::cast<int>(answer[0]);
    if (!answer[1].is_none()) winner->guard = make_guard(answer[1]);
    return winner;
  }

  std::shared_ptr<const calls::KernelOrigin> origin() const override {
    auto origin = std::make_shared<Origin>();
    origin->kernel = &kernel_;
    origin->self = nb::borrow(self_);
    origin->grid = nb::borrow(grid_);
    origin->values.resize(count_);
    for (std::size_t index = 0; index < count_; ++index) {
      if (!is_tuned(index)) origin->values[index] = nb::borrow(values_[index]);
    }
    return origin;
  }

  std::size_t hash_of(void* key) const override {
    return hash_constant(static_cast<PyObject*>(key));
  }
  bool is_same(void* first, void* second) const override {
    return is_same_constant(static_cast<PyObject*>(first), static_cast<PyObject*>(second));
  }
  std::string name_own_device() const override { return to_text(call(self_.attr("_open_device"))); }

  nb::handle self_;
  nb::handle grid_;
  std::size_t count_ = kernel_.parameters.size();
  calls::PerParameter<nb::handle> values_{count_};
  calls::PerParameter<Held> held_{count_};
};

}  // namespace

void launch_now(nb::handle kernel, nb::handle grid, const CallArguments& arguments) {
  KernelCall launch(kernel, grid);
  try {
    launch.match(arguments);
  } catch (const calls::MisalignedArgument&) {
    if (runtime::is_recording()) throw;
    const std::span values(arguments.values, arguments.positional + arguments.keywords.size());
    const nb::object retry = kernel.attr("_launch_on_copies");
    if (call(retry, grid, tuple_of(values), tuple_of(arguments.keywords)).is(Py_True)) return;
    throw;
  }
  launch.run();
}

runtime::Command bind_launch(nb::handle kernel, nb::handle grid, const CallArguments& arguments) {
  KernelCall launch(kernel, grid);
  launch.match(arguments);
  return launch.bind();
}

runtime::Command Origin::bind(runtime::Device& home, const Config* config) const {
  KernelCall launch(self, grid, &home);
  launch.match(*this, config);
  return launch.bind();
}

}  // namespace lanewise::bindings
