#include "devices/gpu/opencl/api.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "runtime/remote.h"
#include "runtime/threads.h"
#include "support/text.h"

namespace lanewise::devices::gpu::opencl {
namespace {

struct KnownCode {
  Code code;
  std::string_view name;
  bool is_lack_of_memory = false;
};

/// Those that the calls in `Api` may give without a fault of ours.
constexpr std::array<KnownCode, 16> kKnownCodes{{
    {-2, "CL_DEVICE_NOT_AVAILABLE"},
    {-3, "CL_COMPILER_NOT_AVAILABLE"},
    {-4, "CL_MEM_OBJECT_ALLOCATION_FAILURE", true},
    {-5, "CL_OUT_OF_RESOURCES"},
    {-6, "CL_OUT_OF_HOST_MEMORY", true},
    {-14, "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"},
    {-30, "CL_INVALID_VALUE"},
    {-36, "CL_INVALID_COMMAND_QUEUE"},
    {-42, "CL_INVALID_BINARY"},
    {-43, "CL_INVALID_BUILD_OPTIONS"},
    {-46, "CL_INVALID_KERNEL_NAME"},
    {-51, "CL_INVALID_ARG_SIZE"},
    {-54, "CL_INVALID_WORK_GROUP_SIZE"},
    {-55, "CL_INVALID_WORK_ITEM_SIZE"},
    {-61, "CL_INVALID_BUFFER_SIZE", true},
    {-63, "CL_INVALID_GLOBAL_WORK_SIZE"},
}};

}  // namespace

const Api& Api::get() {
  return runtime::immortal<Api>();
}

void check(Code code, const std::string& action) {
  if (code == 0) return;
  const auto* known = std::ranges::find(kKnownCodes, code, &KnownCode::code);
  if (known == kKnownCodes.end()) {
    throw Error(ErrorKind::Device, concat(action, " failed with OpenCL error ", code));
  }
  const std::string cause = concat(action, " failed with ", known->name);
  if (known->is_lack_of_memory) throw runtime::OutOfMemory(cause);
  throw Error(ErrorKind::Device, cause);
}

}  // namespace lanewise::devices::gpu::opencl
