#include "devices/gpu/metal/driver.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "devices/gpu/address_map.h"
#include "devices/gpu/fork.h"
#include "devices/gpu/library.h"
#include "devices/gpu/metal/pipeline.h"
#include "support/text.h"

namespace lanewise::devices::gpu::metal {
namespace {

constexpr long kFamilyApple7 = 1007;
constexpr Unsigned kStorageModeShared = 0;
constexpr Unsigned kStatusCompleted = 4;  ///< The only later one is an error.
constexpr long kErrorOutOfMemory = 8;

/// `MTLSize`
struct Extents {
  template <typename Integer>
  static Extents of(const std::array<Integer, 3>& sides) {
    return {static_cast<Unsigned>(sides[0]), static_cast<Unsigned>(sides[1]),
            static_cast<Unsigned>(sides[2])};
  }

  Unsigned width;
  Unsigned height;
  Unsigned depth;
};

/// Those that save power come last. `MTLCreateSystemDefaultDevice` would need a window server.
std::vector<Owned> find_devices() {
  const gpu::Library library("LANEWISE_METAL_LIBRARY",
                             {"/System/Library/Frameworks/Metal.framework/Metal"},
                             "Metal needs macOS.");
  const gpu::Function<Object()> copy_all_devices(library, "MTLCopyAllDevices");
  const AutoreleasePool pool;
  gpu::watch_for_fork();
  const Owned all(copy_all_devices());
  std::vector<Owned> devices(all ? send<Unsigned>(all.get(), "count") : 0);
  for (Unsigned index = 0; index < devices.size(); ++index) {
    devices[index].reset(send(send(all.get(), "objectAtIndex:", index), "retain"));
  }
  std::ranges::stable_partition(
      devices, [](const Owned& device) { return !send<bool>(device.get(), "isLowPower"); });
  return devices;
}

gpu::Properties describe(Object device, const std::string& name) {
  const AutoreleasePool pool;
  check_system_version();
  GpuTarget target = GpuTarget::typical(GpuLanguage::Metal);
  target.name = name;
  // Other GPUs vary the width of a SIMD group, or lack the operations on one.
  if (!send<bool>(device, "supportsFamily:", kFamilyApple7)) {
    target.simd_width = 0;
    target.has_matrices = false;
  }
  target.max_block = {target.max_threads, target.max_threads, target.max_threads};
  target.max_shared_bytes = send<std::int64_t>(device, "maxThreadgroupMemoryLength");
  // Metal does not count cores. This is what the smallest of Apple's Macs has.
  target.compute_units = 8;
  return {.target = std::move(target),
          .model = text_of(send(device, "name")),
          .version = "macOS " + system_version(),
          .memory_bytes = send<std::int64_t>(device, "recommendedMaxWorkingSetSize"),
          .max_buffer_bytes = send<std::int64_t>(device, "maxBufferLength")};
}

/// Its buffers are shared with the host, which may use them while no command buffer is running.
class Driver final : public gpu::Driver {
 public:
  Driver(Owned device, const std::string& name)
      : device_(std::move(device)), properties_(describe(device_.get(), name)) {
    const AutoreleasePool pool;
    queue_.reset(send(device_.get(), "newCommandQueue"));
    if (!queue_) throw Error(ErrorKind::Device, "Metal could not make a command queue");
  }

  const gpu::Properties& properties() const override { return properties_; }

  Address allocate(std::size_t bytes) override {
    const AutoreleasePool pool;
    Object buffer =
        send(device_.get(), "newBufferWithLength:options:", Unsigned{bytes}, kStorageModeShared);
    if (buffer == nullptr) {
      throw runtime::OutOfMemory(concat("Metal could not make a buffer of ", bytes, " bytes"));
    }
    return buffers_.add(buffer, bytes);
  }

  void free(Address address) noexcept override {
    const AutoreleasePool pool;
    send<void>(buffers_.remove(address), "release");
  }

  Address buffer_of(Address address) override { return address - buffers_.find(address).offset; }

  std::unique_ptr<gpu::Kernel> compile(const emit::c_family::Variant& variant) override {
    return std::make_unique<Pipeline>(device_.get(), properties_.target, variant);
  }

  std::unique_ptr<gpu::Kernel> load(const emit::c_family::Variant& variant,
                                    const std::string& /*binary*/) override {
    return compile(variant);
  }

  void write(Address to, std::span<const std::byte> from) override {
    std::memcpy(contents(to), from.data(), from.size());
  }

  void read(std::span<std::byte> to, Address from) override {
    std::memcpy(to.data(), contents(from), to.size());
  }

  void copy(Address to, Address from, std::size_t bytes) override {
    std::memcpy(contents(to), contents(from), bytes);
  }

  void zero(Address to, std::size_t bytes) override { std::memset(contents(to), 0, bytes); }

  void launch(gpu::Kernel& kernel, const emit::c_family::Dispatch& dispatch,
              std::span<const std::int64_t> words, std::span<const Address> buffers) override {
    const AutoreleasePool pool;
    if (!encoder_) begin_commands();
    Object encoder = encoder_.get();
    send<void>(encoder, "setComputePipelineState:", static_cast<Pipeline&>(kernel).state());
    send<void>(encoder, "setBytes:length:atIndex:", static_cast<const void*>(words.data()),
               Unsigned{words.size_bytes()}, Unsigned{emit::c_family::kWordsArgument});
    Unsigned position = emit::c_family::kStatusArgument;
    for (const Address address : buffers) {
      send<void>(encoder, "setBuffer:offset:atIndex:", buffers_.find(address).handle, Unsigned{0},
                 position++);
    }
    send<void>(encoder, "dispatchThreadgroups:threadsPerThreadgroup:", Extents::of(dispatch.blocks),
               Extents::of(dispatch.threads));
  }

  bool has_finished() override {
    const AutoreleasePool pool;
    commit();
    return !commands_ || send<Unsigned>(commands_.get(), "status") >= kStatusCompleted;
  }

  void raise_flag(Address flag) override {
    __atomic_store_n(reinterpret_cast<std::uint32_t*>(contents(flag)), 1, __ATOMIC_SEQ_CST);
  }

  double finish() override {
    const AutoreleasePool pool;
    commit();
    const Owned commands = std::move(commands_);
    if (!commands) return 0;
    send<void>(commands.get(), "waitUntilCompleted");
    if (send<Unsigned>(commands.get(), "status") != kStatusCompleted) {
      Object error = send(commands.get(), "error");
      const std::string cause = concat("Metal could not run the kernel: ", describe_error(error));
      if (error != nullptr && send<long>(error, "code") == kErrorOutOfMemory) {
        throw runtime::OutOfMemory(cause);
      }
      throw Error(ErrorKind::Device, cause);
    }
    return send<double>(commands.get(), "GPUEndTime") -
           send<double>(commands.get(), "GPUStartTime");
  }

 private:
  std::byte* contents(Address address) {
    const AutoreleasePool pool;
    const auto [buffer, offset] = buffers_.find(address);
    return send<std::byte*>(buffer, "contents") + offset;
  }

  /// The dispatches of such an encoder run one after another, and see each other's writes.
  void begin_commands() {
    Object commands = send(queue_.get(), "commandBuffer");
    Object encoder = commands != nullptr ? send(commands, "computeCommandEncoder") : nullptr;
    if (encoder == nullptr) throw Error(ErrorKind::Device, "Metal could not make a command buffer");
    commands_.reset(send(commands, "retain"));
    encoder_.reset(send(encoder, "retain"));
  }

  void commit() {
    if (!encoder_) return;
    send<void>(encoder_.get(), "endEncoding");
    encoder_.reset();
    send<void>(commands_.get(), "commit");
  }

  Owned device_;
  gpu::Properties properties_;
  Owned queue_;
  gpu::AddressMap buffers_;
  Owned commands_;  ///< Of the burst.
  Owned encoder_;   ///< Null once the commands have been committed.
};

}  // namespace

int count_devices() {
  return static_cast<int>(find_devices().size());
}

std::unique_ptr<gpu::Driver> open_driver(int index, const std::string& name) {
  return std::make_unique<Driver>(std::move(find_devices().at(index)), name);
}

}  // namespace lanewise::devices::gpu::metal
