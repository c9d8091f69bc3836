#include "devices/gpu/opencl/driver.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "devices/gpu/address_map.h"
#include "devices/gpu/fork.h"
#include "devices/gpu/opencl/program.h"
#include "support/limits.h"
#include "support/text.h"

namespace lanewise::devices::gpu::opencl {
namespace {

constexpr Count kBlocking = 1;

template <typename Answer>
Answer ask_device(Handle device, Query query) {
  return ask<Answer>(Api::get().device_info, device, query);
}

std::string device_text(Handle device, Query query) {
  const std::string bytes = ask_bytes(Api::get().device_info, device, query);
  return bytes.substr(0, bytes.find('\0'));
}

/// Oclgrind claims to be of every type.
bool is_gpu(Handle device) {
  const Bits type = ask_device<Bits>(device, kDeviceType);
  return (type & kDeviceTypeGpu) != 0 && (type & kDeviceTypeCpu) == 0;
}

std::vector<Handle> find_devices() {
  const Api& api = Api::get();
  Count count = 0;
  const Code code = api.get_platforms(0, nullptr, &count);
  if (code == kPlatformNotFound || (code == 0 && count == 0)) {
    throw Error(ErrorKind::Device, "the OpenCL loader knows of no driver", {},
                "Install your GPU's, or Debian's pocl-opencl-icd for the CPU.");
  }
  check(code, api.get_platforms.name());
  gpu::watch_for_fork();
  std::vector<Handle> platforms(count);
  call(api.get_platforms, count, platforms.data(), nullptr);

  std::vector<Handle> devices;
  for (Handle platform : platforms) {
    // A driver whose hardware is absent or broken must not hide the others.
    if (api.get_devices(platform, kDeviceTypeAll, 0, nullptr, &count) != 0 || count == 0) continue;
    devices.resize(devices.size() + count);
    call(api.get_devices, platform, kDeviceTypeAll, count, &*(devices.end() - count), nullptr);
  }
  std::erase_if(devices, [](Handle device) {
    return ask_device<Count>(device, kDeviceAvailable) == 0 ||
           ask_device<Count>(device, kDeviceCompilerAvailable) == 0;
  });
  std::ranges::stable_partition(devices, is_gpu);
  return devices;
}

gpu::Properties describe(Handle device, const std::string& name) {
  const auto size_of = [device](Query query) {
    return static_cast<std::int64_t>(ask_device<Size>(device, query));
  };
  const std::string extensions = concat(' ', device_text(device, kDeviceExtensions), ' ');
  const auto has = [&](const char* extension) {
    return extensions.find(concat(' ', extension, ' ')) != std::string::npos;
  };

  GpuTarget target = GpuTarget::typical(GpuLanguage::OpenCL);
  target.name = name;
  target.is_cpu = (ask_device<Bits>(device, kDeviceType) & kDeviceTypeCpu) != 0;
  // Ctrl-C ends a grid only between dispatches, and a CPU takes long over a large one.
  if (target.is_cpu) target.max_threads_along_axis = 1 << 26;
  target.has_float64 = has("cl_khr_fp64");
  target.has_64_bit_atomics = has("cl_khr_int64_base_atomics");
  target.divides_exactly =
      (ask_device<Bits>(device, kDeviceSingleFpConfig) & kCorrectlyRoundedDivideSqrt) != 0;
  target.compute_units = static_cast<int>(ask_device<Count>(device, kDeviceMaxComputeUnits));
  target.max_threads = static_cast<int>(
      std::min<std::int64_t>(size_of(kDeviceMaxWorkGroupSize), kMaxThreadsPerProgram));
  const std::string sides = ask_bytes(Api::get().device_info, device, kDeviceMaxWorkItemSizes);
  std::array<Size, 3> max_block{1, 1, 1};
  std::memcpy(max_block.data(), sides.data(), std::min(sides.size(), sizeof max_block));
  for (const int axis : {0, 1, 2}) {
    target.max_block.at(axis) =
        static_cast<int>(std::min<Size>(max_block.at(axis), target.max_threads));
  }
  target.max_shared_bytes = ask_device<std::int64_t>(device, kDeviceLocalMemSize);
  target.max_argument_bytes =
      static_cast<int>(std::min<std::int64_t>(size_of(kDeviceMaxParameterSize), 1 << 16));
  const auto max_buffer_bytes = ask_device<std::int64_t>(device, kDeviceMaxMemAllocSize);
  target.max_scratch_bytes = std::min(target.max_scratch_bytes, max_buffer_bytes / 2);
  return {.target = std::move(target),
          .model = device_text(device, kDeviceName),
          .version = concat(device_text(device, kDeviceVersion), ", driver ",
                            device_text(device, kDriverVersion)),
          .memory_bytes = ask_device<std::int64_t>(device, kDeviceGlobalMemSize),
          .max_buffer_bytes = max_buffer_bytes};
}

class Driver final : public gpu::Driver {
 public:
  Driver(Handle device, const std::string& name)
      : device_(device),
        properties_(describe(device, name)),
        context_(create(api_.create_context, nullptr, 1, &device, nullptr, nullptr)),
        queue_(create(api_.create_queue, context_, device, kQueueProfilingEnable)) {}

  const gpu::Properties& properties() const override { return properties_; }

  Address allocate(std::size_t bytes) override {
    return buffers_.add(create(api_.create_buffer, context_, kMemReadWrite, bytes, nullptr), bytes);
  }

  Address allocate_flags(std::size_t bytes) override {
    if (!properties_.target.is_cpu) return allocate(bytes);
    // A CPU has no thread to spare for a second queue, but its kernels can share our memory.
    flags_ = runtime::allocate_host(bytes + kPageBytes, runtime::Contents::Zero);
    const auto start = std::bit_cast<std::uintptr_t>(flags_->address());
    first_flag_ = flags_->address() + (kPageBytes - start % kPageBytes);
    return buffers_.add(
        create(api_.create_buffer, context_, kMemReadWrite | kMemUseHostPtr, bytes, first_flag_),
        bytes);
  }

  void free(Address address) noexcept override { api_.release_buffer(buffers_.remove(address)); }
  Address buffer_of(Address address) override { return address - buffers_.find(address).offset; }

  std::unique_ptr<gpu::Kernel> compile(const emit::c_family::Variant& variant) override {
    return build(variant, nullptr);
  }

  std::unique_ptr<gpu::Kernel> load(const emit::c_family::Variant& variant,
                                    const std::string& binary) override {
    return build(variant, &binary);
  }

  void write(Address to, std::span<const std::byte> from) override {
    const auto [buffer, offset] = buffers_.find(to);
    call(api_.write_buffer, queue_, buffer, kBlocking, offset, from.size(), from.data(), 0, nullptr,
         nullptr);
  }

  void read(std::span<std::byte> to, Address from) override {
    const auto [buffer, offset] = buffers_.find(from);
    call(api_.read_buffer, queue_, buffer, kBlocking, offset, to.size(), to.data(), 0, nullptr,
         nullptr);
  }

  void copy(Address to, Address from, std::size_t bytes) override {
    const gpu::AddressMap::Place target = buffers_.find(to);
    const gpu::AddressMap::Place source = buffers_.find(from);
    call(api_.copy_buffer, queue_, source.handle, target.handle, source.offset, target.offset,
         bytes, 0, nullptr, nullptr);
    call(api_.finish, queue_);
  }

  void zero(Address to, std::size_t bytes) override {
    constexpr std::array<std::byte, 16> kZeros{};
    const auto [buffer, offset] = buffers_.find(to);
    // The pattern's size must divide both, and some drivers copy one pattern at a time.
    const Size multiples = offset | bytes | kZeros.size();
    call(api_.fill_buffer, queue_, buffer, kZeros.data(), Size{1} << std::countr_zero(multiples),
         offset, bytes, 0, nullptr, nullptr);
    call(api_.finish, queue_);
  }

  void launch(gpu::Kernel& loaded, const emit::c_family::Dispatch& dispatch,
              std::span<const std::int64_t> words, std::span<const Address> buffers) override {
    Handle kernel = static_cast<BuiltKernel&>(loaded).kernel();
    call(api_.set_argument, kernel, emit::c_family::kWordsArgument, words.size_bytes(),
         words.data());
    Count position = emit::c_family::kStatusArgument;
    for (const Address address : buffers) {
      Handle buffer = buffers_.find(address).handle;
      call(api_.set_argument, kernel, position++, sizeof buffer, &buffer);
    }
    std::array<Size, 3> local{};
    std::array<Size, 3> global{};
    for (const int axis : {0, 1, 2}) {
      local.at(axis) = dispatch.threads.at(axis);
      global.at(axis) = local.at(axis) * dispatch.blocks.at(axis);
    }
    Handle event = nullptr;
    call(api_.enqueue_kernel, queue_, kernel, 3, nullptr, global.data(), local.data(), 0, nullptr,
         &event);
    Owned owned(event, {&api_.release_event});
    events_.push_back(std::move(owned));
  }

  bool has_finished() override {
    if (events_.empty()) return true;
    call(api_.flush, queue_);
    // Zero is complete, and less is an error.
    return state_of(events_.back()) <= 0;
  }

  void raise_flag(Address flag) override {
    static constexpr std::uint32_t kRaised = 1;
    const auto [buffer, offset] = buffers_.find(flag);
    if (first_flag_ != nullptr) {
      __atomic_store_n(reinterpret_cast<std::uint32_t*>(first_flag_ + offset), kRaised,
                       __ATOMIC_SEQ_CST);
      return;
    }
    if (side_queue_ == nullptr) side_queue_ = create(api_.create_queue, context_, device_, 0);
    call(api_.write_buffer, side_queue_, buffer, 0, offset, sizeof kRaised, &kRaised, 0, nullptr,
         nullptr);
    call(api_.flush, side_queue_);
  }

  double finish() override {
    const std::vector<Owned> events = std::exchange(events_, {});
    // A flag that came late would stop a later launch.
    if (side_queue_ != nullptr) call(api_.finish, side_queue_);
    call(api_.finish, queue_);
    if (events.empty()) return 0;
    for (const Owned& event : events) check(std::min(state_of(event), 0), "the kernel");
    const auto start = ask<Bits>(api_.profiling_info, events.front().get(), kProfilingCommandStart);
    const auto end = ask<Bits>(api_.profiling_info, events.back().get(), kProfilingCommandEnd);
    return static_cast<double>(std::max(start, end) - start) * 1e-9;
  }

 private:
  static constexpr std::size_t kPageBytes = 4096;

  std::unique_ptr<BuiltKernel> build(const emit::c_family::Variant& variant,
                                     const std::string* binary) const {
    auto program = std::make_unique<BuiltKernel>(context_, device_, variant, binary);
    const auto allowed =
        ask<Size>(api_.work_group_info, program->kernel(), device_, kKernelWorkGroupSize);
    program->max_threads = static_cast<std::int64_t>(allowed);
    return program;
  }

  Code state_of(const Owned& event) const {
    return ask<Code>(api_.event_info, event.get(), kEventCommandExecutionStatus);
  }

  const Api& api_ = Api::get();
  Handle device_;
  gpu::Properties properties_;
  Handle context_;
  Handle queue_;
  Handle side_queue_ = nullptr;
  gpu::AddressMap buffers_;
  std::shared_ptr<runtime::DeviceMemory> flags_;
  std::byte* first_flag_ = nullptr;
  std::vector<Owned> events_;  ///< One for each launch of the burst.
};

}  // namespace

int count_devices() {
  return static_cast<int>(find_devices().size());
}

std::unique_ptr<gpu::Driver> open_driver(int index, const std::string& name) {
  return std::make_unique<Driver>(find_devices().at(index), name);
}

}  // namespace lanewise::devices::gpu::opencl
