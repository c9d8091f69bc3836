#include "bindings/call.h"

#include <algorithm>
#include <bit>

#include "autograd/kernel_launch.h"
#include "autograd/tape.h"
#include "bindings/arrays.h"
#include "bindings/constants.h"
#include "bindings/devices.h"
#include "bindings/grid.h"
#include "bindings/scalars.h"
#include "bindings/torch.h"
#include "devices/registry.h"
#include "runtime/float_mode.h"
#include "runtime/recording.h"
#include "runtime/running.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

using Kind = KernelParameter::Kind;
template <typename Element>
using PerParameter = runtime::InlineArray<Element, runtime::kUsualParameters>;

constinit Lazy find_caller(hooks, "find_caller");

[[noreturn]] void refuse_launch(const std::string& cause, const std::string& mend = {}) {
  throw Error(ErrorKind::Launch, cause, {}, mend);
}

std::string mention(const KernelParameter& parameter) {
  return concat("parameter '", to_text(parameter.name), '\'');
}

[[noreturn]] void refuse_launch(const KernelParameter& parameter, const std::string& needed,
                                const std::string& found, const std::string& mend = {}) {
  refuse_launch(concat(mention(parameter), " needs ", needed, ", but got ", found), mend);
}

/// It borrows the kernel, the grid and the arguments, and for the usual kinds allocates nothing.
class Call {
 public:
  explicit Call(nb::handle kernel)
      : self_(kernel),
        kernel_(*nb::inst_ptr<Kernel>(kernel)),
        parameters_(kernel_.parameters),
        values_(parameters_.size()),
        types_(parameters_.size()),
        arrays_(parameters_.size()),
        arguments_(parameters_.size()) {}

  void prepare(nb::handle subscript, const CallArguments& arguments) {
    located([&] {
      match(arguments);
      resolve(subscript, nullptr);
    });
  }

  void prepare(const KernelCall& origin, runtime::Device& home, const Config* config) {
    home_ = &home;
    std::ranges::copy(origin.values, values_.span().begin());
    located([&] { resolve(origin.grid, config); });
  }

  void run() {
    synchronize(entry_->device->queue());
    if (runtime::is_empty_grid(words_.span())) return;
    const Pins pins = may_move_ && needs_pins(choice_.length) ? pin_arrays() : Pins();
    // A launch that fails may have written too.
    for (std::size_t index = 0; has_torch_ && index < parameters_.size(); ++index) {
      const nb::handle tensor = arrays_[index].torch_tensor();
      if (tensor.is_valid() && writes(index)) torch::bump_version(tensor);
    }
    if (has_torch_ || autograd::is_in_use()) tell_gradients();
    if (may_move_ && pins.empty()) {
      for (const Array& array : arrays_.span()) {
        if (array.may_move()) array.check_place();
      }
    }
    run_now(entry_->executable, choice_, words_.span());
  }

  runtime::Command bind() {
    const runtime::Words words = words_.span();
    runtime::Command command{{entry_->executable, choice_, {words.begin(), words.end()}},
                             entry_->device,
                             entry_->specialization,
                             entry_->configuration,
                             std::make_shared<KernelCall>(origin()),
                             typed_};
    command.records_gradients = autograd::is_enabled();
    command.launch.owners.reserve(parameters_.size());
    command.tensors.reserve(parameters_.size());
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      const Array& array = arrays_[index];
      if (!array.is_open()) continue;
      command.launch.owners.push_back(array.owner());
      if (Py_IS_TYPE(values_[index].ptr(), tensor_class.type()))
        command.tensors.push_back(array.tensor());
      if (!array.torch_tensor().is_valid()) continue;
      command.foreign_tensors.push_back(array.as_foreign(values_[index], writes(index)));
    }
    return command;
  }

 private:
  Pins pin_arrays() const {
    Pins pins;
    for (const Array& array : arrays_.span()) {
      if (array.may_move()) pins.push_back(array.pin());
    }
    return pins;
  }

  void tell_gradients() {
    const auto requires_gradient = [](const Array& array) {
      if (shares_trained_parameter(array.tensor()) && torch::records_gradients()) return true;
      if (!array.is_torch()) return autograd::is_tracked(array.tensor()) && autograd::is_enabled();
      return torch::requires_gradient(array.torch_tensor()) && torch::records_gradients();
    };
    if (std::ranges::any_of(arrays_.span(), requires_gradient))
      return autograd::note_launch(bind());
    if (!runtime::is_watching()) return;
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      if (arrays_[index].is_open() && writes(index)) runtime::note_write(arrays_[index].view());
    }
  }

  void resolve(nb::handle subscript, const Config* config) {
    follow_environment();
    subscript_ = subscript;
    if (!kernel_.configs.empty()) config = &convert_tuned(config);
    const int warps = config != nullptr ? config->warps : 0;
    const runtime::Grid grid = read_grid(
        subscript, [&] { return make_meta(warps); }, warps != 0 ? warps * kSimdGroupSize : 1);
    for (std::size_t index = 0; config == nullptr && index < parameters_.size(); ++index) {
      convert(index);
    }
    runtime::Device& device = choose_device();
    find_typed();
    std::size_t count = 0;
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      if (types_[index].kind != Kind::Constant) arguments_[count++] = arguments_[index];
    }
    entry_ = &typed_->launches->resolve(device, grid, arguments_.span().first(count), words_);
    choice_ = entry_->executable->choose(words_.span());
  }

  void find_typed() {
    while (true) {
      typed_ = kernel_.typed_for(self_, types_.span());
      if (typed_) return;
      for (std::size_t index = 0; index < parameters_.size(); ++index) {
        if (parameters_[index].kind == Kind::Constant) convert_constant(index);
      }
    }
  }

  /// Converts the caller's arguments, finds the config for them, and then converts its values.
  const Config& convert_tuned(const Config* config) {
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      if (!parameters_[index].is_tuned) convert(index);
    }
    if (config == nullptr) config = &kernel_.configs.at(choose_config());
    for (const auto& [index, value] : config->values) {
      values_[index] = value;
      convert(index);
    }
    return *config;
  }

  /// Once a key is known, this runs no Python.
  int choose_config() {
    runtime::Device& device = choose_device();
    runtime::TuningKey key(device);
    for (const ArgumentType& type : types_.span()) {
      key.add(static_cast<int>(type.kind) * ir::kScalarCount + static_cast<int>(type.dtype));
    }
    std::vector<nb::object> constants;
    for (const std::size_t at : kernel_.tuning_key) {
      if (types_[at].kind == Kind::Constant) {
        key.add(static_cast<std::int64_t>(hash_constant(constants.emplace_back(types_[at].key))));
      } else if (types_[at].kind == Kind::Tensor) {
        key.add_shape(*arguments_[at].view);
      } else {
        const bool is_real = types_[at].kind == Kind::Float;
        key.add(is_real ? std::bit_cast<std::int64_t>(arguments_[at].real)
                        : arguments_[at].integer);
      }
    }
    const auto matches = [&](const runtime::Winner& winner) {
      return std::ranges::equal(static_cast<const KernelWinner&>(winner).constants, constants,
                                is_same_constant);
    };
    return kernel_.tuner.choose(std::move(key), matches, [&] { return tune(device, constants); });
  }

  std::shared_ptr<KernelWinner> tune(runtime::Device& device, std::vector<nb::object> constants) {
    TuningRequest request{origin(), &device};
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      request.types.append(parameters_[index].is_tuned ? nb::none() : types_[index].describe());
    }
    for (const std::size_t at : kernel_.tuning_key) {
      switch (types_[at].kind) {
        case Kind::Constant: request.key.append(types_[at].constant); break;
        case Kind::Tensor: request.key.append(to_tuple(arguments_[at].view->extents())); break;
        case Kind::Float: request.key.append(arguments_[at].real); break;
        default: request.key.append(arguments_[at].integer);
      }
    }
    const nb::object answer = call(self_.attr("_choose"), request);
    auto winner = std::make_shared<KernelWinner>();
    winner->config = nb::cast<int>(answer[0]);
    winner->constants = std::move(constants);
    if (!answer[1].is_none()) winner->guard = std::make_shared<Dependencies>(answer[1]);
    return winner;
  }

  KernelCall origin() const {
    KernelCall origin;
    origin.kernel = nb::borrow(self_);
    origin.grid = nb::borrow(subscript_);
    origin.values.resize(parameters_.size());
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      if (!parameters_[index].is_tuned) origin.values[index] = nb::borrow(values_[index]);
    }
    return origin;
  }

  void match(const CallArguments& arguments) {
    OtherArguments others;
    if (const auto mismatch = match_arguments(parameters_, arguments, values_.span(), others)) {
      refuse_arguments(*mismatch, arguments.positional);
    }
    for (std::size_t index = 0; !kernel_.configs.empty() && index < parameters_.size(); ++index) {
      const KernelParameter& parameter = parameters_[index];
      if (!parameter.is_tuned || values_[index].is(parameter.default_value)) continue;
      refuse_launch(
          concat(mention(parameter), " is tuned, so the launch cannot give it a value"),
          concat("Leave it out, or launch ", kernel_.name, ".kernel, which is not tuned."));
    }
  }

  [[noreturn]] void refuse_arguments(const Mismatch& mismatch, std::size_t given) const {
    if (mismatch.kind == Mismatch::Kind::TooMany) {
      const auto allowed = std::ranges::count_if(parameters_, &Parameter::has_position);
      refuse_launch(concat("the kernel takes ", allowed, " positional argument",
                           allowed == 1 ? "" : "s", ", but got ", given),
                    list_parameters());
    }
    const std::string named = concat("parameter '", to_text(mismatch.name), '\'');
    if (mismatch.kind == Mismatch::Kind::Repeated) refuse_launch(named + " got two values");
    refuse_launch(mismatch.kind == Mismatch::Kind::Unknown ? "the kernel has no " + named
                                                           : named + " got no value",
                  list_parameters());
  }

  std::string list_parameters() const {
    std::string names;
    for (const KernelParameter& parameter : parameters_) {
      names += concat(names.empty() ? "" : ", ", to_text(parameter.name));
    }
    return names.empty() ? "" : concat("Its parameters are: ", names, '.');
  }

  nb::object make_meta(int warps) const {
    nb::dict meta;
    if (warps != 0) meta["num_warps"] = warps;
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      meta[parameters_[index].name] = values_[index];
    }
    return meta;
  }

  void convert(std::size_t index) {
    const Kind kind = parameters_[index].kind;
    if (kind == Kind::Constant || (values_[index].is_none() && parameters_[index].is_optional)) {
      convert_constant(index);
      return;
    }
    const auto scalar = kind == Kind::Tensor ? std::nullopt : scalar_kind(values_[index]);
    if (kind == Kind::Tensor || (kind == Kind::Any && !scalar)) {
      convert_tensor(index);
    } else {
      convert_scalar(index, scalar);
    }
  }

  void convert_constant(std::size_t index) {
    ArgumentType& type = types_[index];
    const std::int64_t least = parameters_[index].least_at_run_time;
    const std::int64_t greatest = parameters_[index].greatest_at_run_time;
    if (least <= greatest && scalar_kind(values_[index]) == ScalarKind::Int) {
      const std::optional<std::int64_t> integer = to_int64(values_[index]);
      if (integer && least <= *integer && *integer <= greatest) {
        type = {.kind = Kind::Int};
        arguments_[index].view = nullptr;
        arguments_[index].integer = *integer;
        return;
      }
    }
    type.kind = Kind::Constant;
    type.constant = nb::borrow(values_[index]);
    type.key = constant_key(type.constant);
    if (type.key.is_valid()) return;
    refuse_launch(parameters_[index], "a constant, such as an int, float, bool, dtype or function",
                  describe_object(type.constant),
                  PyList_Check(type.constant.ptr()) ? "Pass a tuple instead." : "");
  }

  void convert_tensor(std::size_t index) {
    const KernelParameter& parameter = parameters_[index];
    Array& array = arrays_[index];
    try {
      if (!array.open(values_[index])) {
        refuse_launch(parameter, parameter.kind == Kind::Any ? "a tensor or a number" : "a tensor",
                      describe_object(values_[index]),
                      "A tensor is a lw.Tensor, a NumPy array or any object with __dlpack__.");
      }
      if (parameter.reinterprets) array.reinterpret(*parameter.dtype);
    } catch (const UnsuitableArray& error) {
      refuse_launch(concat(mention(parameter), ' ', error.what()));
    }
    const runtime::View& view = array.view();
    if (parameter.dtype && *parameter.dtype != view.dtype) {
      refuse_launch(parameter, concat("a tensor of ", ir::user_name(*parameter.dtype)),
                    concat("one of ", ir::user_name(view.dtype)));
    }
    types_[index].kind = Kind::Tensor;
    types_[index].dtype = view.dtype;
    types_[index].rank = view.rank;
    arguments_[index].view = &view;
    if (array.may_move()) {
      may_move_ = true;
      has_torch_ = has_torch_ || !array.is_numpy();
    }
  }

  void convert_scalar(std::size_t index, std::optional<ScalarKind> found) {
    const KernelParameter& parameter = parameters_[index];
    const nb::handle value = values_[index];
    // As in Python, a bool will do for an int, and either for a float.
    const Kind given = found ? kind_of(*found) : Kind::Tensor;
    const Kind kind = parameter.kind == Kind::Any ? given : parameter.kind;
    if (given > kind) {
      const char* needed = kind == Kind::Bool ? "a bool" : "an int";
      refuse_launch(parameter, kind == Kind::Float ? "a float" : needed, describe_object(value));
    }
    types_[index].kind = kind;
    runtime::Argument& argument = arguments_[index];
    argument.view = nullptr;
    if (kind == Kind::Float) {
      const std::optional<double> real = to_double(value);
      if (!real) refuse_launch(parameter, "a float", "an int too large to become one");
      argument.real = *real;
    } else if (given == Kind::Int) {
      const std::optional<std::int64_t> integer = to_int64(value);
      if (!integer)
        refuse_launch(parameter, "an int from -2**63 to 2**63 - 1", "one outside that range");
      argument.integer = *integer;
    } else {
      argument.integer = PyObject_IsTrue(value.ptr());
    }
  }

  static Kind kind_of(ScalarKind scalar) {
    if (scalar == ScalarKind::Bool) return Kind::Bool;
    return scalar == ScalarKind::Int ? Kind::Int : Kind::Float;
  }

  runtime::Device& choose_device() const {
    runtime::Device* chosen = nullptr;
    std::size_t chooser = 0;
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      runtime::Device* device = arrays_[index].device();
      if (device == nullptr || device == chosen) continue;
      if (chosen != nullptr) {
        refuse_launch(parameters_[index],
                      concat("a tensor on '", chosen->name(), "', like '",
                             to_text(parameters_[chooser].name), '\''),
                      concat("one on '", device->name(), '\''),
                      concat("Move it with .to(\"", chosen->name(), "\")."));
      }
      chosen = device;
      chooser = index;
    }
    if (kernel_.asks_for_device) {
      runtime::Device*& own = kernel_.own_device;
      if (own == nullptr) own = &devices::open(to_text(call(self_.attr("_open_device"))));
      // A tensor in the host's memory is as good as a NumPy array.
      if (chosen == nullptr || chosen == own || chosen->shares_host_memory()) return *own;
      refuse_launch(parameters_[chooser],
                    concat("a tensor on '", own->name(), "', where the kernel runs"),
                    concat("one on '", chosen->name(), '\''),
                    concat("Move it with .to(\"", own->name(), "\")."));
    }
    if (chosen == nullptr) chosen = home_;
    return chosen != nullptr ? *chosen : current_device();
  }

  bool writes(std::size_t index) const {
    const auto constants =
        std::ranges::count(types_.span().first(index), Kind::Constant, &ArgumentType::kind);
    return typed_->launches->writes(index - constants);
  }

  /// Gives the action's errors the kernel's name and the caller's line.
  template <typename Action>
  void located(const Action& action) const {
    try {
      action();
    } catch (Error& error) {
      if (error.kernel.empty()) error.kernel = kernel_.name;
      if (error.span.line == 0) {
        const nb::object caller = find_caller();
        error.span = {to_text(caller[0]), nb::cast<int>(caller[1])};
      }
      throw;
    }
  }

  // Constants are folded and scalars are rounded on this thread too.
  runtime::DefaultFloatMode float_mode_;
  nb::handle self_;
  Kernel& kernel_;
  std::span<const KernelParameter> parameters_;
  PerParameter<nb::handle> values_;
  PerParameter<ArgumentType> types_;
  PerParameter<Array> arrays_;
  PerParameter<runtime::Argument> arguments_;  ///< In the end, without the constants.
  nb::handle subscript_;
  runtime::Device* home_ = nullptr;
  bool may_move_ = false;   ///< Whether any array may.
  bool has_torch_ = false;  ///< Whether any array's memory is PyTorch's.

  std::shared_ptr<TypedKernel> typed_;
  const runtime::LaunchTable::Entry* entry_ = nullptr;
  runtime::WordBuffer words_;
  runtime::Choice choice_;
};

/// Launches on aligned copies of the misaligned arrays. Gives false if those would not do.
bool launch_on_copies(nb::handle kernel, nb::handle grid, const CallArguments& arguments) {
  nb::list positional;
  for (std::size_t at = 0; at < arguments.positional; ++at) {
    positional.append(nb::handle(arguments.values[at]));
  }
  nb::dict keywords;
  for (std::size_t at = 0; at < arguments.keywords.size(); ++at) {
    keywords[nb::handle(arguments.keywords[at])] =
        nb::handle(arguments.values[arguments.positional + at]);
  }
  const nb::object launcher = checked(PyObject_GetItem(kernel.ptr(), grid.ptr()));
  return !call_on_copies(launcher, positional, keywords).is(Py_NotImplemented);
}

}  // namespace

void launch_now(nb::handle kernel, nb::handle grid, const CallArguments& arguments) {
  Call call(kernel);
  try {
    call.prepare(grid, arguments);
  } catch (const Error& error) {
    const bool is_misaligned = std::string_view(error.what()).ends_with("misaligned array");
    if (is_misaligned && !runtime::is_recording() && launch_on_copies(kernel, grid, arguments))
      return;
    throw;
  }
  if (runtime::is_recording()) {
    record(call.bind());
  } else {
    call.run();
  }
}

runtime::Command bind_launch(nb::handle kernel, nb::handle grid, const CallArguments& arguments) {
  Call call(kernel);
  call.prepare(grid, arguments);
  return call.bind();
}

runtime::Command KernelCall::bind(runtime::Device& home, const Config* config) const {
  Call call(kernel);
  call.prepare(*this, home, config);
  return call.bind();
}

}  // namespace lanewise::bindings
