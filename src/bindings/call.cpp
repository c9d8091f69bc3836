#include "bindings/call.h"

#include <algorithm>

#include "bindings/constants.h"
#include "bindings/devices.h"
#include "bindings/grid.h"
#include "bindings/recording.h"
#include "bindings/running.h"
#include "bindings/tape.h"
#include "bindings/tape_launch.h"
#include "bindings/torch.h"
#include "runtime/float_mode.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

using Kind = KernelParameter::Kind;
template <typename Element>
using PerParameter = runtime::InlineArray<Element, runtime::kUsualParameters>;

constinit Imported find_caller("lanewise._kernel", "find_caller");
constinit Imported relaunch_aligned("lanewise._misaligned", "call_on_copies");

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
        parameters_(kernel_.parameters()),
        values_(parameters_.size()),
        types_(parameters_.size()),
        arrays_(parameters_.size()),
        arguments_(parameters_.size()) {}

  void prepare(nb::handle subscript, const CallArguments& arguments) {
    try {
      match(arguments);
      resolve(subscript, nullptr);
    } catch (Error& error) {
      locate(error);
      throw;
    }
  }

  void prepare(const Origin& origin, runtime::Device& home, const Config* config) {
    try {
      home_ = &home;
      std::ranges::copy(origin.values, values_.span().begin());
      resolve(origin.grid, config);
    } catch (Error& error) {
      locate(error);
      throw;
    }
  }

  void run() {
    sync(entry_->device->queue());
    if (runtime::is_empty_grid(words_.span())) return;
    const Pins pins = may_move_ && needs_pins(choice_.length) ? pin_arrays() : Pins();
    // A launch that fails may have written too.
    if (has_torch_) for_each_written_torch_tensor(torch::bump_version);
    if (has_torch_ || tape::is_in_use()) tell_gradients();
    if (may_move_ && pins.empty()) {
      for (const Array& array : arrays_.span()) {
        if (array.may_move()) array.check_place();
      }
    }
    run_now(entry_->executable, choice_, words_.span());
  }

  Binding bind() {
    const runtime::Words words = words_.span();
    Binding binding{{entry_->executable, choice_, {words.begin(), words.end()}},
                    entry_->device,
                    entry_->specialization};
    for (const Array& array : arrays_.span()) {
      if (array.is_open()) binding.launch.owners.push_back(array.owner());
    }
    for_each_written_torch_tensor(
        [&](nb::handle tensor) { binding.written_torch_tensors.push_back(nb::borrow(tensor)); });
    binding.records_gradients = tape::is_enabled();
    binding.origin = origin();
    binding.origin.reading = reading_;
    binding.origin.configuration = entry_->configuration;
    return binding;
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
      if (!array.is_torch()) return tape::is_tracked(array.tensor()) && tape::is_enabled();
      return torch::requires_gradient(array.torch_tensor()) && torch::records_gradients();
    };
    if (std::ranges::any_of(arrays_.span(), requires_gradient)) return tape::note_launch(bind());
    if (!runtime::is_watching()) return;
    for_each_written([](const Array& array) { runtime::note_write(array.view()); });
  }

  void resolve(nb::handle subscript, const Config* config) {
    follow_environment();
    subscript_ = subscript;
    if (kernel_.tuning) config = &convert_tuned(config);
    const runtime::Grid grid = read_grid(
        subscript, [&] { return make_meta(config); }, config != nullptr ? config->threads() : 1);
    for (std::size_t index = 0; config == nullptr && index < parameters_.size(); ++index) {
      convert(index);
    }
    runtime::Device& device = choose_device();
    find_reading();
    std::size_t count = 0;
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      if (types_[index].kind != Kind::Constant) arguments_[count++] = arguments_[index];
    }
    entry_ = &reading_->launches->resolve(device, grid, arguments_.span().first(count), words_);
    choice_ = entry_->executable->choose(words_.span());
  }

  void find_reading() {
    while (true) {
      reading_ = kernel_.reading_for(self_, types_.span());
      if (reading_) return;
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
    if (config == nullptr) {
      const Tuning::Launch launch{types_.span(), arguments_.span(), choose_device()};
      config = &kernel_.tuning->choose(launch, [this] { return origin(); });
    }
    for (const auto& [index, value] : config->values) {
      values_[index] = value;
      convert(index);
    }
    return *config;
  }

  Origin origin() const {
    Origin origin{nb::borrow(self_), nb::borrow(subscript_)};
    origin.values.reserve(parameters_.size());
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      origin.values.push_back(parameters_[index].is_tuned ? nb::object()
                                                          : nb::borrow(values_[index]));
      if (arrays_[index].torch_tensor().is_valid()) {
        origin.torch_tensors.push_back({nb::borrow(values_[index]), arrays_[index].view()});
      }
    }
    return origin;
  }

  void match(const CallArguments& arguments) {
    const std::size_t given = arguments.positional;
    if (given > parameters_.size() || (given > 0 && parameters_[given - 1].keyword_only)) {
      const auto allowed = std::ranges::count(parameters_, false, &KernelParameter::keyword_only);
      refuse_launch(concat("the kernel takes ", allowed, " positional argument",
                           allowed == 1 ? "" : "s", ", but got ", given),
                    list_parameters());
    }
    for (std::size_t index = 0; index < given; ++index) values_[index] = arguments.values[index];

    const Py_ssize_t named =
        arguments.keywords != nullptr ? PyTuple_GET_SIZE(arguments.keywords) : 0;
    for (Py_ssize_t keyword = 0; keyword < named; ++keyword) {
      const std::size_t index = position_of(PyTuple_GET_ITEM(arguments.keywords, keyword));
      if (values_[index].is_valid())
        refuse_launch(concat(mention(parameters_[index]), " got two values"));
      values_[index] = arguments.values[given + keyword];
    }
    if (kernel_.tuning) refuse_tuned_values();
    for (std::size_t index = given; index < parameters_.size(); ++index) {
      if (parameters_[index].is_tuned) continue;
      if (!values_[index].is_valid()) values_[index] = parameters_[index].default_value;
      if (!values_[index].is_valid()) {
        refuse_launch(concat(mention(parameters_[index]), " got no value"), list_parameters());
      }
    }
  }

  void refuse_tuned_values() const {
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      if (!parameters_[index].is_tuned || !values_[index].is_valid()) continue;
      refuse_launch(
          concat(mention(parameters_[index]), " is tuned, so the launch cannot give it a value"),
          concat("Leave it out, or launch ", kernel_.name(), ".kernel, which is not tuned."));
    }
  }

  std::size_t position_of(nb::handle name) const {
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      if (parameters_[index].name.is(name)) return index;
    }
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      if (parameters_[index].name.equal(name)) return index;
    }
    refuse_launch(concat("the kernel has no parameter '", to_text(name), '\''), list_parameters());
  }

  std::string list_parameters() const {
    std::string names;
    for (const KernelParameter& parameter : parameters_) {
      names += concat(names.empty() ? "" : ", ", to_text(parameter.name));
    }
    return names.empty() ? "" : concat("Its parameters are: ", names, '.');
  }

  nb::object make_meta(const Config* config) const {
    nb::dict meta;
    if (config != nullptr && config->warps != 0) meta["num_warps"] = config->warps;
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
    if (runtime::Device* own = kernel_.own_device(self_)) {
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

  template <typename Visit>
  void for_each_written(const Visit& visit) const {
    std::size_t position = 0;
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      if (types_[index].kind == Kind::Constant) continue;
      if (arrays_[index].is_open() && reading_->launches->writes(position)) visit(arrays_[index]);
      ++position;
    }
  }

  template <typename Visit>
  void for_each_written_torch_tensor(const Visit& visit) const {
    for_each_written([&](const Array& array) {
      if (const nb::handle tensor = array.torch_tensor()) visit(tensor);
    });
  }

  void locate(Error& error) const {
    if (error.kernel.empty()) error.kernel = kernel_.name();
    locate_at_caller(error);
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

  std::shared_ptr<Reading> reading_;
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
  if (arguments.keywords != nullptr) {
    std::size_t at = arguments.positional;
    for (const nb::handle name : nb::borrow<nb::tuple>(arguments.keywords)) {
      keywords[name] = nb::handle(arguments.values[at++]);
    }
  }
  const nb::object launcher = checked(PyObject_GetItem(kernel.ptr(), grid.ptr()));
  return !relaunch_aligned(launcher, positional, keywords).is(Py_NotImplemented);
}

}  // namespace

void launch_now(nb::handle kernel, nb::handle grid, const CallArguments& arguments) {
  Call call(kernel);
  try {
    call.prepare(grid, arguments);
  } catch (const Error& error) {
    const bool is_misaligned = std::string_view(error.what()).ends_with("misaligned array");
    if (is_misaligned && !is_recording() && launch_on_copies(kernel, grid, arguments)) return;
    throw;
  }
  if (is_recording()) {
    record(call.bind());
  } else {
    call.run();
  }
}

Binding bind_launch(nb::handle kernel, nb::handle grid, const CallArguments& arguments) {
  Call call(kernel);
  call.prepare(grid, arguments);
  return call.bind();
}

Binding bind_again(const Origin& origin, runtime::Device& home, const Config* config) {
  Call call(origin.kernel);
  call.prepare(origin, home, config);
  return call.bind();
}

Pins pin_torch_tensors(std::span<const Origin::TorchTensor> tensors) {
  Pins pins;
  for (const Origin::TorchTensor& tensor : tensors) {
    // A Tensor has its pin already.
    if (!torch::is_tensor(tensor.object)) continue;
    const TorchStorage storage(tensor.object);
    pins.push_back(storage.pin());
    if (storage.holds(tensor.view)) continue;
    refuse_at_caller("PyTorch has moved a tensor's storage as the launch began");
  }
  return pins;
}

void refuse_at_caller(const std::string& cause, const std::string& mend,
                      const std::string& kernel) {
  Error error(ErrorKind::Launch, cause, {}, mend);
  error.kernel = kernel;
  locate_at_caller(error);
  throw Error(error);
}

void locate_at_caller(Error& error) {
  if (error.span.line != 0) return;
  const nb::object caller = find_caller();
  error.span = {to_text(caller[0]), nb::cast<int>(caller[1])};
}

}  // namespace lanewise::bindings
