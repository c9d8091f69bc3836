// One `kernel[grid](arguments)`, from typed arguments to an executable and its words.
#pragma once

#include "calls/array.h"
#include "calls/kernel.h"
#include "runtime/float_mode.h"

namespace lanewise::calls {

template <typename Element>
using PerParameter = runtime::InlineArray<Element, runtime::kUsualParameters>;

/// The embedder gives each parameter its value, and then resolves the call. For the usual kinds of
/// argument it allocates nothing.
class KernelCall {
 public:
  void run();
  runtime::Command bind();

 protected:
  using Kind = KernelParameter::Kind;
  struct Slot : ArgumentType {
    const Array* array = nullptr;
    std::int64_t offset = 0;  ///< Of a pointer.
  };

  /// `home` stands for the current device, unless it is null.
  KernelCall(Kernel& kernel, runtime::Device* home)
      : kernel_(kernel),
        slots_(kernel.parameters.size()),
        arguments_(kernel.parameters.size() * (kernel.takes_pointers ? 2 : 1)),
        home_(home) {}
  ~KernelCall() = default;

  /// Throws `UnsuitableArray`.
  void set_array(std::size_t index, Array& array) {
    const KernelParameter& parameter = kernel_.parameters[index];
    if (parameter.dtype && *parameter.dtype != array.view().dtype) retype(parameter, array);
    slots_[index] = {{Kind::Tensor, array.view().dtype, array.view().rank}, &array};
    arguments_[index].view = &array.view();
    if (!array.may_move()) return;
    may_move_ = true;
    has_torch_ = has_torch_ || array.has_torch_memory();
  }
  /// The array is a whole storage, and the pointer lies so many bytes into it.
  void set_pointer(std::size_t index, Array& storage, std::int64_t bytes);
  void set_sized_integer(std::size_t index, std::int64_t bits, ir::Scalar type) {
    slots_[index] = {{Kind::Int, type}};
    arguments_[index] = {.view = nullptr, .integer = bits};
  }
  // In these two, the value is null if it is too large.
  void set_integer(std::size_t index, Kind kind, std::optional<std::int64_t> value) {
    if (!value) refuse_range(index, kind);
    slots_[index] = {{kind}};
    arguments_[index] = {.view = nullptr, .integer = *value};
  }
  void set_float(std::size_t index, std::optional<double> value) {
    if (!value) refuse_range(index, Kind::Float);
    slots_[index] = {{Kind::Float}};
    arguments_[index] = {.view = nullptr, .real = *value};
  }
  /// Passes a constant int at run time, or gives false if its parameter does not allow that.
  bool set_within(std::size_t index, std::optional<std::int64_t> value) {
    const auto [least, greatest] = kernel_.parameters[index].at_run_time;
    if (!value || *value < least || *value > greatest) return false;
    set_integer(index, Kind::Int, value);
    return true;
  }

  /// With every value but the tuned ones. Once a key is known, the embedder is not asked to `tune`.
  int choose_config();
  void resolve(const runtime::Grid& grid);

  virtual std::size_t hash_of(void* constant) const = 0;
  virtual bool is_same(void* first, void* second) const = 0;
  /// Its `launches` and `guard`, for the types in `slots_`. Null if it has changed those instead.
  virtual std::shared_ptr<TypedKernel> read() = 0;
  /// Its `config` and `guard`.
  virtual std::shared_ptr<KernelWinner> tune(runtime::Device& device) = 0;
  virtual std::string name_own_device() const = 0;
  virtual std::shared_ptr<const KernelOrigin> origin() const = 0;

  // Constants are folded and scalars are rounded on this thread too.
  runtime::DefaultFloatMode float_mode_;
  Kernel& kernel_;
  PerParameter<Slot> slots_;
  PerParameter<runtime::Argument> arguments_;  ///< In the end, without the constants.

 private:
  static void retype(const KernelParameter& parameter, Array& array);
  [[noreturn]] void refuse_range(std::size_t index, Kind kind) const;
  runtime::Device& choose_device() const;
  void find_typed();
  void tell_gradients();
  bool writes(std::size_t index) const;

  runtime::Device* home_;
  bool may_move_ = false;   ///< Whether any array may.
  bool has_torch_ = false;  ///< Whether any array's memory is PyTorch's.
  std::shared_ptr<TypedKernel> typed_;
  const runtime::LaunchTable::Entry* entry_ = nullptr;
  runtime::WordBuffer words_;
  runtime::Choice choice_;
};

/// Queues a launch, or records it.
void enqueue(runtime::Command command);
/// Gives the seconds that the device took.
double run_timed(runtime::Command command);

}  // namespace lanewise::calls
