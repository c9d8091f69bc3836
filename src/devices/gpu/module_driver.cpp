#include "devices/gpu/module_driver.h"

#include <array>
#include <utility>
#include <vector>

#include "devices/gpu/fork.h"
#include "support/scopes.h"
#include "support/text.h"

namespace lanewise::devices::gpu {
namespace {

constexpr std::nullptr_t kDefaultStream = nullptr;
constexpr unsigned kNonBlockingStream = 1;
constexpr int kFunctionMaxThreads = 0;

}  // namespace

void ModuleApi::check(Code code, const std::string& action) const {
  if (code == 0) return;
  const std::string cause = concat(action, " failed with ", explain(code));
  if (code == kOutOfMemory) throw runtime::OutOfMemory(cause);
  throw Error(ErrorKind::Device, cause);
}

int ModuleApi::count_devices() const {
  const Code started = initialize(0);
  if (started == kNoDevice) return 0;
  check(started, initialize.name());
  watch_for_fork();
  int count = 0;
  const Code counted = device_count(&count);
  if (counted == kNoDevice) return 0;
  check(counted, device_count.name());
  return count;
}

int ModuleApi::attribute(int device, int number) const {
  int value = 0;
  call(device_attribute, &value, number, device);
  return value;
}

Properties ModuleApi::describe(int device, GpuTarget target, const Limits& limits) const {
  target.max_threads = attribute(device, limits.threads);
  for (const int axis : {0, 1, 2}) {
    target.max_block.at(axis) = attribute(device, limits.block_x + axis);
    // Some releases of HIP report an unsigned limit as -1.
    const int blocks = attribute(device, limits.grid_x + axis);
    if (blocks > 0) target.max_blocks.at(axis) = blocks;
  }
  target.max_shared_bytes = attribute(device, limits.shared_bytes);
  target.compute_units = attribute(device, limits.compute_units);

  std::array<char, 256> model{};
  call(device_name, model.data(), static_cast<int>(model.size()) - 1, device);
  std::size_t bytes = 0;
  call(total_memory, &bytes, device);
  return {.target = std::move(target),
          .model = model.data(),
          .memory_bytes = static_cast<std::int64_t>(bytes),
          .max_buffer_bytes = static_cast<std::int64_t>(bytes)};
}

/// Other libraries on the thread find their own device current again afterwards.
class ModuleDriver::Current : lanewise::Immovable {
 public:
  explicit Current(ModuleDriver& driver) : driver_(driver), before_(driver.enter()) {}
  ~Current() { driver_.leave(before_); }

 private:
  ModuleDriver& driver_;
  int before_;
};

class ModuleDriver::Module final : public Kernel {
 public:
  Module(ModuleDriver& driver, std::string image) : driver_(driver), image_(std::move(image)) {
    driver_.api_.call(driver_.api_.load_module, &module_, image_.c_str());
  }

  ~Module() override {
    try {
      const Current current(driver_);
      driver_.api_.unload_module(module_);
    } catch (const std::exception&) {
      return;  // The device is lost, and its modules with it.
    }
  }

  void find_entry(const emit::c_family::Variant& variant) {
    driver_.api_.call(driver_.api_.find_function, &function, module_, variant.entry.c_str());
    dynamic_shared_bytes = static_cast<unsigned>(variant.dynamic_shared_bytes);
  }

  std::string binary() const override { return image_; }

  Handle function = nullptr;
  unsigned dynamic_shared_bytes = 0;

 private:
  ModuleDriver& driver_;
  std::string image_;  ///< A library that loads lazily reads it again later.
  Handle module_ = nullptr;
};

ModuleDriver::ModuleDriver(const ModuleApi& api, Properties properties, RuntimeCompiler compiler)
    : api_(api), properties_(std::move(properties)), compiler_(std::move(compiler)) {}

Address ModuleDriver::allocate(std::size_t bytes) {
  const Current current(*this);
  Address address = 0;
  api_.call(api_.allocate, &address, bytes);
  return address;
}

void ModuleDriver::free(Address address) noexcept {
  try {
    const Current current(*this);
    api_.free(address);
  } catch (const std::exception&) {
    return;  // The device is lost, and its memory with it.
  }
}

Address ModuleDriver::buffer_of(Address address) {
  // Any aligned address will do, and none of these is before the start of its allocation.
  constexpr Address kAlignment = 256;
  return address / kAlignment * kAlignment;
}

std::unique_ptr<Kernel> ModuleDriver::compile(const emit::c_family::Variant& variant) {
  const Current current(*this);
  return load(variant, compiler_.compile(variant.source, variant.options));
}

std::unique_ptr<Kernel> ModuleDriver::load(const emit::c_family::Variant& variant,
                                           const std::string& binary) {
  const Current current(*this);
  auto module = std::make_unique<Module>(*this, binary);
  module->find_entry(variant);
  int allowed = 0;
  api_.call(api_.function_attribute, &allowed, kFunctionMaxThreads, module->function);
  module->max_threads = allowed;
  prepare(module->function, variant);
  return module;
}

void ModuleDriver::write(Address to, std::span<const std::byte> from) {
  const Current current(*this);
  api_.call(api_.write, to, from.data(), from.size(), kDefaultStream);
  api_.call(api_.wait_for_stream, kDefaultStream);
}

void ModuleDriver::read(std::span<std::byte> to, Address from) {
  const Current current(*this);
  api_.call(api_.read, to.data(), from, to.size(), kDefaultStream);
  api_.call(api_.wait_for_stream, kDefaultStream);
}

void ModuleDriver::copy(Address to, Address from, std::size_t bytes) {
  const Current current(*this);
  api_.call(api_.copy, to, from, bytes, kDefaultStream);
  api_.call(api_.wait_for_stream, kDefaultStream);
}

void ModuleDriver::zero(Address to, std::size_t bytes) {
  const Current current(*this);
  api_.call(api_.fill, to, 0, bytes, kDefaultStream);
  api_.call(api_.wait_for_stream, kDefaultStream);
}

void ModuleDriver::launch(Kernel& kernel, const emit::c_family::Dispatch& dispatch,
                          std::span<const std::int64_t> words, std::span<const Address> buffers) {
  const Current current(*this);
  if (burst_ == Burst::None) {
    for (Handle* event : {&start_, &end_}) {
      if (*event == nullptr) api_.call(api_.create_event, event, 0);
    }
    api_.call(api_.record_event, start_, kDefaultStream);
    burst_ = Burst::Open;
  }
  // The library copies the arguments, and never writes them.
  std::vector<void*> arguments{const_cast<std::int64_t*>(words.data())};
  arguments.reserve(1 + buffers.size());
  for (const Address& buffer : buffers) arguments.push_back(const_cast<Address*>(&buffer));
  const Module& module = static_cast<Module&>(kernel);
  const auto& [first_program, blocks, threads, scratch_bytes] = dispatch;
  api_.call(api_.launch, module.function, blocks[0], blocks[1], blocks[2], threads[0], threads[1],
            threads[2], module.dynamic_shared_bytes, kDefaultStream, arguments.data(), nullptr);
}

void ModuleDriver::close_burst() {
  if (burst_ != Burst::Open) return;
  api_.call(api_.record_event, end_, kDefaultStream);
  burst_ = Burst::Closed;
}

bool ModuleDriver::has_finished() {
  if (burst_ == Burst::None) return true;
  const Current current(*this);
  close_burst();
  const ModuleApi::Code code = api_.query_event(end_);
  if (code == ModuleApi::kNotReady) return false;
  api_.check(code, "the kernel");
  return true;
}

void ModuleDriver::raise_flag(Address flag) {
  static constexpr std::uint32_t kRaised = 1;
  const Current current(*this);
  if (side_stream_ == nullptr) api_.call(api_.create_stream, &side_stream_, kNonBlockingStream);
  // A copy needs none of the cores that the kernel is holding.
  api_.call(api_.write, flag, &kRaised, sizeof kRaised, side_stream_);
}

double ModuleDriver::finish() {
  const Burst burst = std::exchange(burst_, Burst::None);
  const Current current(*this);
  const ModuleApi::Code recorded =
      burst == Burst::Open ? api_.record_event(end_, kDefaultStream) : 0;
  // A flag that came late would stop a later launch.
  if (side_stream_ != nullptr) api_.wait_for_stream(side_stream_);
  api_.check(api_.wait_for_stream(kDefaultStream), "the kernel");
  api_.check(recorded, api_.record_event.name());
  if (burst == Burst::None) return 0;
  float milliseconds = 0;
  api_.call(api_.elapsed_milliseconds, &milliseconds, start_, end_);
  return milliseconds * 1e-3;
}

}  // namespace lanewise::devices::gpu
