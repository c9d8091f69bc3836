// What CUDA's driver API and HIP's module API have in common, which is all but names and compilers.
#pragma once

#include <functional>
#include <string>

#include "devices/gpu/driver.h"
#include "devices/gpu/library.h"
#include "devices/gpu/runtime_compiler.h"

namespace lanewise::devices::gpu {

/// The functions that both have. A device's pointer is 64 bits, which one spells as an integer.
struct ModuleApi {
  using Code = int;
  using Handle = void*;
  /// Gives a function's name, from its names in CUDA and in HIP.
  using Namer = const char* (*)(const char* in_cuda, const char* in_hip);

  /// The numbers of a device's attributes. Those for the axes y and z follow those for x.
  struct Limits {
    int threads;
    int block_x;
    int grid_x;
    int shared_bytes;
    int compute_units;
  };

  static constexpr Code kOutOfMemory = 2;
  static constexpr Code kNoDevice = 100;
  static constexpr Code kNotReady = 600;

  /// Throws a Device error or `OutOfMemory` unless the code is zero. `action` is what gave it.
  void check(Code code, const std::string& action) const;

  template <typename Function, typename... Arguments>
  void call(const Function& function, Arguments... arguments) const {
    check(function(arguments...), function.name());
  }

  /// Starts the library, and gives how many devices it has.
  int count_devices() const;
  int attribute(int device, int number) const;
  /// Fills in the limits, the model and the sizes of memory.
  Properties describe(int device, GpuTarget target, const Limits& limits) const;

  Library library;
  Namer name;
  /// A code's name and meaning.
  std::function<std::string(Code)> explain;

  Function<Code(unsigned)> initialize{library, name("cuInit", "hipInit")};
  Function<Code(int*)> device_count{library, name("cuDeviceGetCount", "hipGetDeviceCount")};
  Function<Code(int*, int)> device_at{library, name("cuDeviceGet", "hipDeviceGet")};
  Function<Code(char*, int, int)> device_name{library, name("cuDeviceGetName", "hipDeviceGetName")};
  Function<Code(int*, int, int)> device_attribute{
      library, name("cuDeviceGetAttribute", "hipDeviceGetAttribute")};
  Function<Code(std::size_t*, int)> total_memory{library,
                                                 name("cuDeviceTotalMem_v2", "hipDeviceTotalMem")};

  Function<Code(Address*, std::size_t)> allocate{library, name("cuMemAlloc_v2", "hipMalloc")};
  Function<Code(Address)> free{library, name("cuMemFree_v2", "hipFree")};
  Function<Code(Address, const void*, std::size_t, Handle)> write{
      library, name("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync")};
  Function<Code(void*, Address, std::size_t, Handle)> read{
      library, name("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync")};
  Function<Code(Address, Address, std::size_t, Handle)> copy{
      library, name("cuMemcpyDtoDAsync_v2", "hipMemcpyDtoDAsync")};
  Function<Code(Address, unsigned char, std::size_t, Handle)> fill{
      library, name("cuMemsetD8Async", "hipMemsetD8Async")};

  Function<Code(Handle*, unsigned)> create_stream{
      library, name("cuStreamCreate", "hipStreamCreateWithFlags")};
  Function<Code(Handle)> wait_for_stream{library,
                                         name("cuStreamSynchronize", "hipStreamSynchronize")};

  Function<Code(Handle*, const void*)> load_module{library,
                                                   name("cuModuleLoadData", "hipModuleLoadData")};
  Function<Code(Handle)> unload_module{library, name("cuModuleUnload", "hipModuleUnload")};
  Function<Code(Handle*, Handle, const char*)> find_function{
      library, name("cuModuleGetFunction", "hipModuleGetFunction")};
  Function<Code(int*, int, Handle)> function_attribute{
      library, name("cuFuncGetAttribute", "hipFuncGetAttribute")};
  Function<Code(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                Handle, void**, void**)>
      launch{library, name("cuLaunchKernel", "hipModuleLaunchKernel")};

  Function<Code(Handle*, unsigned)> create_event{library,
                                                 name("cuEventCreate", "hipEventCreateWithFlags")};
  Function<Code(Handle, Handle)> record_event{library, name("cuEventRecord", "hipEventRecord")};
  Function<Code(Handle)> query_event{library, name("cuEventQuery", "hipEventQuery")};
  Function<Code(float*, Handle, Handle)> elapsed_milliseconds{
      library, name("cuEventElapsedTime", "hipEventElapsedTime")};
};

/// It works in the default stream, so that it keeps order with libraries that share its memory.
class ModuleDriver : public Driver {
 public:
  const Properties& properties() const final { return properties_; }

  Address allocate(std::size_t bytes) final;
  void free(Address address) noexcept final;
  Address buffer_of(Address address) final;
  std::unique_ptr<Kernel> compile(const emit::c_family::Variant& variant) final;
  std::unique_ptr<Kernel> load(const emit::c_family::Variant& variant,
                               const std::string& binary) final;

  void write(Address to, std::span<const std::byte> from) final;
  void read(std::span<std::byte> to, Address from) final;
  void copy(Address to, Address from, std::size_t bytes) final;
  void zero(Address to, std::size_t bytes) final;

  void launch(Kernel& kernel, const emit::c_family::Dispatch& dispatch,
              std::span<const std::int64_t> words, std::span<const Address> buffers) final;
  bool has_finished() final;
  void raise_flag(Address flag) final;
  double finish() final;

 protected:
  using Handle = ModuleApi::Handle;

  ModuleDriver(const ModuleApi& api, Properties properties, RuntimeCompiler compiler);

  /// Makes the device current on this thread. Gives what `leave` needs to undo that.
  virtual int enter() = 0;
  virtual void leave(int before) noexcept = 0;
  /// The device is current.
  virtual void prepare(Handle /*function*/, const emit::c_family::Variant& /*variant*/) {}

 private:
  class Current;
  class Module;
  enum class Burst : std::uint8_t { None, Open, Closed };

  void close_burst();

  const ModuleApi& api_;
  Properties properties_;
  RuntimeCompiler compiler_;
  Burst burst_ = Burst::None;
  // Each is made when it is first needed.
  Handle start_ = nullptr;
  Handle end_ = nullptr;
  Handle side_stream_ = nullptr;
};

}  // namespace lanewise::devices::gpu
