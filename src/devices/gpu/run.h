// Launches in order on one device, with as few waits between them as their meaning allows.
#pragma once

#include <memory>
#include <vector>

#include "devices/gpu/context.h"
#include "devices/gpu/definition.h"
#include "support/scopes.h"

namespace lanewise::devices::gpu {

/// What `Choice::variant` points to.
struct LoadedVariant {
  emit::c_family::Variant variant;
  std::shared_ptr<Kernel> kernel;
};

/// The host waits after a launch that may fail, that prints or that uses its arrays. So nothing
/// runs after a failure, as on the CPU.
class Run : Immovable {
 public:
  Run(Context& context, const runtime::StopFlag& stop) : context_(context), stop_(stop) {}
  ~Run();

  /// The grid is not empty. Throws the kernel's `Error`, or the driver's.
  void add(const Definition& definition, const runtime::Choice& choice, runtime::Words words);
  /// Waits for the rest, and gives the seconds that all took on the device.
  double finish();

 private:
  void launch(const Definition& definition, const runtime::Choice& choice, runtime::Words words);
  /// Fills `buffers_`, and turns each address among `words_` into an offset.
  void bind_buffers(const Definition& definition, const emit::c_family::Variant& variant,
                    Address status);
  void dispatch(const Definition& definition, const runtime::Choice& choice);
  Address scratch(std::size_t bytes);
  void wait();
  /// Ends the turn first, because the host program may use the device while it prints.
  void report(const Definition& definition, const emit::c_family::Variant& variant,
              const emit::c_family::Status& status);

  Context& context_;
  const runtime::StopFlag& stop_;
  Context::Turn turn_;
  std::shared_ptr<runtime::DeviceMemory> scratch_;
  double seconds_ = 0;

  // Of the latest launch.
  std::vector<std::int64_t> words_;
  std::vector<Address> buffers_;
};

}  // namespace lanewise::devices::gpu
