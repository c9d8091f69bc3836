// The part of OpenCL 1.2 that the driver uses, declared here so that a build needs no headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "devices/gpu/library.h"

namespace lanewise::devices::gpu::opencl {

using Code = std::int32_t;
using Count = std::uint32_t;
using Bits = std::uint64_t;
using Size = std::size_t;
/// Any of OpenCL's objects.
using Handle = void*;

inline constexpr Code kBuildProgramFailure = -11;
inline constexpr Code kPlatformNotFound = -1001;

inline constexpr Bits kDeviceTypeGpu = 1 << 2;
inline constexpr Bits kDeviceTypeCpu = 1 << 1;
inline constexpr Bits kDeviceTypeAll = 0xFFFFFFFF;
inline constexpr Bits kCorrectlyRoundedDivideSqrt = 1 << 7;
inline constexpr Bits kQueueProfilingEnable = 1 << 1;
inline constexpr Bits kMemReadWrite = 1 << 0;
inline constexpr Bits kMemUseHostPtr = 1 << 3;

/// What the `clGet...Info` functions can be asked.
enum Query : std::uint32_t {
  kDeviceType = 0x1000,
  kDeviceMaxComputeUnits = 0x1002,
  kDeviceMaxWorkGroupSize = 0x1004,
  kDeviceMaxWorkItemSizes = 0x1005,
  kDeviceMaxMemAllocSize = 0x1010,
  kDeviceMaxParameterSize = 0x1017,
  kDeviceSingleFpConfig = 0x101B,
  kDeviceGlobalMemSize = 0x101F,
  kDeviceLocalMemSize = 0x1023,
  kDeviceAvailable = 0x1027,
  kDeviceCompilerAvailable = 0x1028,
  kDeviceName = 0x102B,
  kDriverVersion = 0x102D,
  kDeviceVersion = 0x102F,
  kDeviceExtensions = 0x1030,
  kProgramBinarySizes = 0x1165,
  kProgramBinaries = 0x1166,
  kProgramBuildLog = 0x1183,
  kKernelWorkGroupSize = 0x11B0,
  kEventCommandExecutionStatus = 0x11D3,
  kProfilingCommandStart = 0x1282,
  kProfilingCommandEnd = 0x1283,
};

struct Api {
  template <typename Signature>
  using Function = gpu::Function<Signature>;
  using Inquiry = Function<Code(Handle, Query, Size, void*, Size*)>;
  using DeviceInquiry = Function<Code(Handle, Handle, Query, Size, void*, Size*)>;
  using Action = Function<Code(Handle)>;

  /// Throws a Device error if there is no loader.
  static const Api& get();

  gpu::Library library{"LANEWISE_OPENCL_LIBRARY",
                       {"libOpenCL.so.1", "/System/Library/Frameworks/OpenCL.framework/OpenCL"},
                       "Install an OpenCL driver, such as Debian's pocl-opencl-icd."};

  Function<Code(Count, Handle*, Count*)> get_platforms{library, "clGetPlatformIDs"};
  Function<Code(Handle, Bits, Count, Handle*, Count*)> get_devices{library, "clGetDeviceIDs"};
  Inquiry device_info{library, "clGetDeviceInfo"};
  Function<Handle(const std::intptr_t*, Count, const Handle*,
                  void (*)(const char*, const void*, Size, void*), void*, Code*)>
      create_context{library, "clCreateContext"};
  Function<Handle(Handle, Handle, Bits, Code*)> create_queue{library, "clCreateCommandQueue"};
  Action flush{library, "clFlush"};
  Action finish{library, "clFinish"};

  Function<Handle(Handle, Bits, Size, void*, Code*)> create_buffer{library, "clCreateBuffer"};
  Action release_buffer{library, "clReleaseMemObject"};
  Function<Code(Handle, Handle, Count, Size, Size, const void*, Count, const Handle*, Handle*)>
      write_buffer{library, "clEnqueueWriteBuffer"};
  Function<Code(Handle, Handle, Count, Size, Size, void*, Count, const Handle*, Handle*)>
      read_buffer{library, "clEnqueueReadBuffer"};
  Function<Code(Handle, Handle, Handle, Size, Size, Size, Count, const Handle*, Handle*)>
      copy_buffer{library, "clEnqueueCopyBuffer"};
  Function<Code(Handle, Handle, const void*, Size, Size, Size, Count, const Handle*, Handle*)>
      fill_buffer{library, "clEnqueueFillBuffer"};

  Function<Handle(Handle, Count, const char**, const Size*, Code*)> program_from_source{
      library, "clCreateProgramWithSource"};
  Function<Handle(Handle, Count, const Handle*, const Size*, const unsigned char**, Code*, Code*)>
      program_from_binary{library, "clCreateProgramWithBinary"};
  Function<Code(Handle, Count, const Handle*, const char*, void (*)(Handle, void*), void*)>
      build_program{library, "clBuildProgram"};
  Inquiry program_info{library, "clGetProgramInfo"};
  DeviceInquiry build_info{library, "clGetProgramBuildInfo"};
  Action release_program{library, "clReleaseProgram"};

  Function<Handle(Handle, const char*, Code*)> create_kernel{library, "clCreateKernel"};
  DeviceInquiry work_group_info{library, "clGetKernelWorkGroupInfo"};
  Function<Code(Handle, Count, Size, const void*)> set_argument{library, "clSetKernelArg"};
  Function<Code(Handle, Handle, Count, const Size*, const Size*, const Size*, Count, const Handle*,
                Handle*)>
      enqueue_kernel{library, "clEnqueueNDRangeKernel"};
  Action release_kernel{library, "clReleaseKernel"};

  Inquiry event_info{library, "clGetEventInfo"};
  Inquiry profiling_info{library, "clGetEventProfilingInfo"};
  Action release_event{library, "clReleaseEvent"};
};

/// Throws a Device error or `OutOfMemory` unless the code is zero. `action` is what gave it.
void check(Code code, const std::string& action);

/// Calls a function that returns a code.
template <typename Function, typename... Arguments>
void call(const Function& function, Arguments... arguments) {
  check(function(arguments...), function.name());
}

/// Calls a function that returns an object, and whose last argument takes a code.
template <typename Function, typename... Arguments>
Handle create(const Function& function, Arguments... arguments) {
  Code code = 0;
  Handle created = function(arguments..., &code);
  check(code, function.name());
  return created;
}

/// Calls a `clGet...Info`, whose arguments before the answer's are `question`.
template <typename Answer, typename Function, typename... Question>
Answer ask(const Function& function, Question... question) {
  Answer answer{};
  call(function, question..., sizeof answer, &answer, nullptr);
  return answer;
}

template <typename Function, typename... Question>
std::string ask_bytes(const Function& function, Question... question) {
  Size size = 0;
  call(function, question..., 0, nullptr, &size);
  std::string answer(size, '\0');
  if (size != 0) call(function, question..., size, answer.data(), nullptr);
  return answer;
}

}  // namespace lanewise::devices::gpu::opencl
