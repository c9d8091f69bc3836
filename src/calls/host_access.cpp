#include "calls/host_access.h"

#include <algorithm>

#include "devices/registry.h"
#include "runtime/recording.h"
#include "runtime/running.h"
#include "runtime/saved_tensor.h"
#include "runtime/transfer.h"

namespace lanewise::calls {
namespace {

using namespace runtime;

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

void await_source(const Array& source, Device& reader) {
  Device* home = source.device();
  check_host_access(source.view(), {.read = true});
  synchronize((home != nullptr ? *home : reader).queue());
  if (home == &reader) return;
  count_transfer(reader, &Statistics::sent, source.view());
  if (home != nullptr) count_transfer(*home, &Statistics::fetched, source.view());
}

}  // namespace

Tensor allocate(Extents shape, ir::Scalar dtype, const std::string& device, bool is_zeroed) {
  Device& home = devices::open(device);
  // A GPU clears memory between launches. This is the wait that Ctrl-C can end.
  if (is_zeroed && !home.shares_host_memory()) drain(home.queue());
  Tensor made =
      Tensor::allocate(home, dtype, shape, is_zeroed ? Contents::Zero : Contents::Undefined);
  if (is_zeroed) note_host_fill(made);
  return made;
}

Tensor copy_to(Device& device, const Array& source) {
  const Pin pin = source.pin();
  await_source(source, device);
  const View& view = source.view();
  const bool is_local = device.shares_host_memory() && !is_remote(view.address);
  Tensor copy = is_local ? Tensor::copy_of(device, view) : transferred(device, view);
  note_host_fill(copy);
  return copy;
}

Tensor share(Device& named, const Array& source, const Pin& loan) {
  Device& device = is_remote(source.view().address) ? *source.device() : named;
  if (const Tensor* tensor = source.tensor()) {
    if (source.device() == &device) return *tensor;
    return Tensor::borrow(device, tensor->handed_out(), source.owner(), tensor->loan());
  }
  if (!loan) return Tensor::borrow(device, source.view(), source.owner());
  source.check_place();
  return Tensor::borrow(device, source.view(), loan, loan.get());
}

void await_elements(const Array& tensor) {
  check_host_access(tensor.view(), {.read = true});
  synchronize(tensor.device()->queue());
  count_transfer(*tensor.device(), &Statistics::fetched, tensor.view());
  tensor.check_place();
}

void assign(const Array& tensor, const Array& source) {
  const Pin pin = source.pin();
  await_source(source, *tensor.device());
  check_host_access(tensor.view(), {.written = true});
  synchronize(tensor.device()->queue());
  tensor.check_place();
  if (tensor.is_loan()) tensor.note_write();
  note_write(tensor.view());
  tensor.tensor()->assign(source.view());
  note_host_fill(*tensor.tensor());
}

void fetch(const Array& tensor, const Array& destination) {
  ensure(destination.view().dtype == tensor.view().dtype &&
             std::ranges::equal(destination.view().extents(), tensor.view().extents()),
         "a tensor is fetched into an array that is unlike it");
  await_elements(tensor);
  const Unlocked unlocked;
  transfer(destination.view(), tensor.view());
}

std::uintptr_t host_address(const Array& tensor, bool is_for_user) {
  ensure(!is_remote(tensor.view().address), "the host reached into a GPU");
  await_elements(tensor);
  const View& view = is_for_user ? tensor.tensor()->handed_out() : tensor.tensor()->exposed();
  return reinterpret_cast<std::uintptr_t>(view.address);
}

}  // namespace lanewise::calls
