#include "runtime/host_access.h"

#include "runtime/recording.h"
#include "runtime/remote.h"
#include "runtime/running.h"
#include "runtime/transfer.h"

namespace lanewise::runtime {
namespace {

/// A GPU counts its own transfers.
void count_transfer(Device& device, std::atomic<std::int64_t> Statistics::* total,
                    const View& view) {
  if (!device.shares_host_memory()) return;
  device.statistics().*total += view.size * ir::byte_size(view.dtype);
}

Tensor transferred(Device& device, const View& source) {
  drain(device.queue());
  Tensor copy = Tensor::allocate(device, source.dtype, source.extents(), Contents::Undefined);
  const View& target = device.shares_host_memory() ? copy.exposed() : copy.view();
  const Unlocked unlocked;
  transfer(target, source);
  return copy;
}

}  // namespace

Tensor allocate_tensor(Device& device, ir::Scalar dtype, Extents shape, bool is_zeroed) {
  // A GPU clears memory between launches. This is the wait that Ctrl-C can end.
  if (is_zeroed && !device.shares_host_memory()) drain(device.queue());
  Tensor made =
      Tensor::allocate(device, dtype, shape, is_zeroed ? Contents::Zero : Contents::Undefined);
  if (is_zeroed) note_host_fill(made);
  return made;
}

void await_elements(const Tensor& tensor) {
  check_host_access(tensor.view(), {.read = true});
  synchronize(tensor.device().queue());
  count_transfer(tensor.device(), &Statistics::fetched, tensor.view());
}

void await_source(const View& source, Device* home, Device& reader) {
  check_host_access(source, {.read = true});
  synchronize((home != nullptr ? *home : reader).queue());
  if (home == &reader) return;
  count_transfer(reader, &Statistics::sent, source);
  if (home != nullptr) count_transfer(*home, &Statistics::fetched, source);
}

Tensor copy_to(Device& device, const View& source) {
  const bool is_local = device.shares_host_memory() && !is_remote(source.address);
  Tensor copy = is_local ? Tensor::copy_of(device, source) : transferred(device, source);
  note_host_fill(copy);
  return copy;
}

}  // namespace lanewise::runtime
