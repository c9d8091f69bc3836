#include "calls/kernel_call.h"

#include <algorithm>
#include <bit>

#include "autograd/kernel_launch.h"
#include "autograd/tape.h"
#include "devices/registry.h"
#include "runtime/recording.h"
#include "runtime/running.h"
#include "support/text.h"

namespace lanewise::calls {
namespace {

[[noreturn]] void refuse_device(const KernelParameter& parameter, const runtime::Device& wanted,
                                const std::string& reason, const runtime::Device& found) {
  parameter.refuse(concat("needs a tensor on '", wanted.name(), "', ", reason, ", but got one on '",
                          found.name(), '\''),
                   concat("Move it with .to(\"", wanted.name(), "\")."));
}

}  // namespace

void KernelCall::retype(const KernelParameter& parameter, Array& array) {
  if (parameter.reinterprets) return array.reinterpret(*parameter.dtype);
  throw runtime::UnsuitableArray(concat("a tensor of ", ir::user_name(*parameter.dtype)),
                                 concat("one of ", ir::user_name(array.view().dtype)));
}

void KernelCall::set_pointer(std::size_t index, Array& storage, std::int64_t bytes) {
  set_array(index, storage);
  slots_[index].offset = bytes / ir::byte_size(storage.view().dtype);
  slots_[index].rank = bytes != 0 ? 1 : 0;
}

void KernelCall::refuse_range(std::size_t index, Kind kind) const {
  kernel_.parameters[index].refuse(
      kind == Kind::Float
          ? "needs a float, but got an int too large to become one"
          : "needs an int from -2**63 to 2**63 - 1, but got one outside that range");
}

int KernelCall::choose_config() {
  runtime::Device& device = choose_device();
  runtime::TuningKey key(device);
  for (const Slot& slot : slots_.span()) {
    key.add(static_cast<int>(slot.kind) * ir::kScalarCount + static_cast<int>(slot.dtype));
  }
  std::vector<void*> constants;
  for (const std::size_t at : kernel_.tuning_key) {
    if (slots_[at].kind == Kind::Constant) {
      key.add(static_cast<std::int64_t>(hash_of(constants.emplace_back(slots_[at].constant))));
    } else if (slots_[at].kind == Kind::Tensor) {
      key.add_shape(*arguments_[at].view);
    } else {
      const bool is_real = slots_[at].kind == Kind::Float;
      key.add(is_real ? std::bit_cast<std::int64_t>(arguments_[at].real) : arguments_[at].integer);
    }
  }
  const auto matches = [&](const runtime::Winner& winner) {
    return std::ranges::equal(static_cast<const KernelWinner&>(winner).constants, constants,
                              [&](void* a, void* b) { return is_same(a, b); });
  };
  return kernel_.tuner.choose(std::move(key), matches, [&] {
    std::shared_ptr<KernelWinner> winner = tune(device);
    winner->constants = constants;
    return winner;
  });
}

void KernelCall::resolve(const runtime::Grid& grid) {
  runtime::Device& device = choose_device();
  while (!typed_) find_typed();
  std::size_t count = 0;
  for (std::size_t index = 0; index < slots_.span().size(); ++index) {
    if (slots_[index].kind != Kind::Constant) arguments_[count++] = arguments_[index];
  }
  for (const Slot& slot : kernel_.takes_pointers ? slots_.span() : std::span<Slot>()) {
    if (slot.kind == Kind::Tensor && slot.rank != 0)
      arguments_[count++] = {.view = nullptr, .integer = slot.offset};
  }
  entry_ = &typed_->launches->resolve(device, grid, arguments_.span().first(count), words_);
  choice_ = entry_->executable->choose(words_.span());
}

void KernelCall::find_typed() {
  const std::span<const Slot> types = slots_.span();
  const auto matches = [&](const TypedKernel& typed) {
    return std::equal(types.begin(), types.end(), typed.types.begin(), [&](auto& a, auto& b) {
      return a.kind == b.kind && a.dtype == b.dtype && a.rank == b.rank &&
             (a.constant == b.constant || is_same(a.constant, b.constant));
    });
  };
  const auto hash = [&] {
    std::size_t mixed = 0;
    for (const Slot& type : types) {
      const auto dtype = static_cast<std::size_t>(type.dtype);
      mixed = runtime::mix_hash(mixed, type.constant != nullptr ? hash_of(type.constant) : dtype);
    }
    return mixed;
  };
  std::shared_ptr<TypedKernel>& latest = kernel_.latest;
  if (!latest || !matches(*latest)) latest = kernel_.typed.find(hash(), matches);
  typed_ = latest;
  if (typed_) kernel_.typed.touch(*typed_);
  if (typed_ && typed_->guard->holds()) return;

  typed_ = read();
  if (!typed_) return;
  typed_->types.assign(types.begin(), types.end());
  typed_->hash = hash();
  const std::shared_ptr<TypedKernel> stale = kernel_.typed.find(typed_->hash, matches);
  kernel_.typed.erase(stale);
  latest = typed_;
  kernel_.typed.insert(typed_);
}

runtime::Device& KernelCall::choose_device() const {
  const std::vector<KernelParameter>& parameters = kernel_.parameters;
  runtime::Device* chosen = nullptr;
  std::size_t chooser = 0;
  for (std::size_t index = 0; index < slots_.span().size(); ++index) {
    const Array* array = slots_[index].array;
    runtime::Device* device = array != nullptr ? array->device() : nullptr;
    if (device == nullptr || device == chosen) continue;
    if (chosen != nullptr) {
      refuse_device(parameters[index], *chosen, "like '" + parameters[chooser].name + "'", *device);
    }
    chosen = device;
    chooser = index;
  }
  if (kernel_.asks_for_device) {
    runtime::Device*& own = kernel_.own_device;
    if (own == nullptr) own = &devices::open(name_own_device());
    // A tensor in the host's memory is as good as a NumPy array.
    if (chosen == nullptr || chosen == own || chosen->shares_host_memory()) return *own;
    refuse_device(parameters[chooser], *own, "where the kernel runs", *chosen);
  }
  if (chosen == nullptr) chosen = home_;
  return chosen != nullptr ? *chosen : devices::current();
}

bool KernelCall::writes(std::size_t index) const {
  const auto constants =
      std::ranges::count(slots_.span().first(index), Kind::Constant, &Slot::kind);
  return slots_[index].array != nullptr && typed_->launches->writes(index - constants);
}

void KernelCall::run() {
  if (runtime::is_recording()) return record(bind());
  synchronize(entry_->device->queue());
  if (runtime::is_empty_grid(words_.span())) return;
  const auto moves = [](const Slot& slot) {
    return slot.array != nullptr && slot.array->may_move();
  };
  runtime::Pins pins;
  if (may_move_ && needs_pins(choice_.length)) {
    for (const Slot& slot : slots_.span()) {
      if (moves(slot)) pins.push_back(slot.array->pin());
    }
  }
  // A launch that fails may have written too.
  for (std::size_t index = 0; has_torch_ && index < slots_.span().size(); ++index) {
    const Array* array = slots_[index].array;
    if (array != nullptr && array->has_torch_memory() && writes(index)) array->note_write();
  }
  if (has_torch_ || autograd::is_in_use()) tell_gradients();
  if (may_move_ && pins.empty()) {
    for (const Slot& slot : slots_.span()) {
      if (moves(slot)) slot.array->check_place();
    }
  }
  run_now(entry_->executable, choice_, words_.span());
}

void KernelCall::tell_gradients() {
  const auto requires_gradient = [](const Array* array) {
    if (array == nullptr) return false;
    return (array->has_torch_memory() && array->requires_gradient() &&
            array->records_gradients()) ||
           (autograd::is_tracked(array->tensor()) && autograd::is_enabled());
  };
  if (std::ranges::any_of(slots_.span(), requires_gradient, &Slot::array)) {
    return autograd::note_launch(bind());
  }
  if (!runtime::is_watching()) return;
  for (std::size_t index = 0; index < slots_.span().size(); ++index) {
    if (writes(index)) runtime::note_write(slots_[index].array->view());
  }
}

runtime::Command KernelCall::bind() {
  const runtime::Words words = words_.span();
  runtime::Command command{{entry_->executable, choice_, {words.begin(), words.end()}},
                           entry_->device,
                           entry_->specialization,
                           entry_->configuration,
                           origin(),
                           {typed_, typed_->guard.get()}};
  command.records_gradients = autograd::is_enabled();
  command.launch.owners.reserve(slots_.span().size());
  command.tensors.reserve(slots_.span().size());
  for (std::size_t index = 0; index < slots_.span().size(); ++index) {
    const Array* array = slots_[index].array;
    if (array == nullptr) continue;
    add_operand(command, *array, array->has_torch_memory() && writes(index));
    if (array->library() == Library::Lanewise) command.tensors.push_back(array->tensor());
  }
  return command;
}

void enqueue(runtime::Command command) {
  if (runtime::is_recording()) return record(std::move(command));
  runtime::Queue& queue = command.device->queue();
  submit(queue, autograd::prepare(std::move(command)));
}

double run_timed(runtime::Command command) {
  runtime::refuse_while_recording("a timed launch");
  synchronize(command.device->queue());
  return run_now(autograd::prepare(std::move(command)));
}

}  // namespace lanewise::calls
