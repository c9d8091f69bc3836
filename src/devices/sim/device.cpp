#include "devices/sim/device.h"

#include <bit>
#include <map>
#include <mutex>
#include <set>

#include "runtime/threads.h"
#include "support/lists.h"

namespace lanewise::devices::sim {
namespace {

/// What is known of an allocation whose contents began undefined.
struct Record {
  std::size_t bytes = 0;
  std::mutex in_use;  ///< Held by a launch for as long as it runs.
  WrittenBytes written;
};

/// What launches share. Tensors may die after static objects do, so it is never destroyed.
struct Ledger {
  std::mutex mutex;
  std::map<const std::byte*, std::shared_ptr<Record>> records;
  Counts totals;

  static Ledger& get() { return runtime::immortal<Ledger>(); }

  std::shared_ptr<Record> find(const std::byte* address) {
    const std::scoped_lock lock(mutex);
    auto after = records.upper_bound(address);
    if (after == records.begin()) return nullptr;
    const auto& [first, record] = *--after;
    return address < first + record->bytes ? record : nullptr;
  }
};

class UnwrittenBuffer final : public runtime::DeviceMemory {
 public:
  explicit UnwrittenBuffer(std::shared_ptr<runtime::DeviceMemory> memory)
      : runtime::DeviceMemory(memory->address(), memory->bytes()), memory_(std::move(memory)) {
    auto record = std::make_shared<Record>();
    record->bytes = bytes();
    const std::scoped_lock lock(Ledger::get().mutex);
    Ledger::get().records[address()] = std::move(record);
  }
  ~UnwrittenBuffer() override { expose(); }

  /// The host's writes cannot be seen, so from now on all of it counts as written.
  void expose() override {
    const std::scoped_lock lock(Ledger::get().mutex);
    Ledger::get().records.erase(address());
  }

 private:
  std::shared_ptr<runtime::DeviceMemory> memory_;
};

class SimExecutable final : public runtime::Executable {
 public:
  SimExecutable(std::shared_ptr<const ir::Function> function,
                const ir::Specialization& specialization)
      : Executable(std::move(function)), simulator_(*function_, specialization) {}

  void run(const runtime::Choice& /*choice*/, runtime::Words words,
           runtime::StopFlag& stop) override {
    Ledger& ledger = Ledger::get();
    Host host{.stop = &stop,
              .print = runtime::print_line,
              .warn = runtime::warn,
              .written = std::vector<WrittenBytes*>(function_->parameters.size())};
    // A set locks each record once, and in the same order as every other launch.
    std::set<std::shared_ptr<Record>> records;
    for (std::size_t index = 0; index < host.written.size(); ++index) {
      if (!function_->parameters[index].value->type.is_buffer()) continue;
      const auto* address = std::bit_cast<const std::byte*>(words[simulator_.words().value(index)]);
      if (std::shared_ptr<Record> record = ledger.find(address)) {
        host.written[index] = &record->written;
        records.insert(std::move(record));
      }
    }
    const auto locks = mapped(records, [](auto& each) { return std::unique_lock(each->in_use); });

    const Counts counts = simulator_.run(words, host);
    const std::scoped_lock lock(ledger.mutex);
    for (const auto& [name, count] : kCountNames) ledger.totals.*count += counts.*count;
  }

 private:
  Simulator simulator_;
};

class SimDevice final : public runtime::HostDevice {
 public:
  SimDevice() : HostDevice("sim") {}

  std::shared_ptr<runtime::DeviceMemory> allocate(std::size_t bytes,
                                                  runtime::Contents contents) override {
    // Zeros even where undefined, so that a faulty kernel does the same on every run.
    std::shared_ptr<runtime::DeviceMemory> memory =
        HostDevice::allocate(bytes, runtime::Contents::Zero);
    if (contents == runtime::Contents::Zero || bytes == 0) return memory;
    return std::make_shared<UnwrittenBuffer>(std::move(memory));
  }

  std::shared_ptr<runtime::Executable> compile(std::shared_ptr<const ir::Function> function,
                                               const ir::Specialization& specialization) override {
    return std::make_shared<SimExecutable>(std::move(function), specialization);
  }
};

}  // namespace

std::unique_ptr<runtime::Device> make_device() {
  return std::make_unique<SimDevice>();
}

std::vector<std::pair<std::string_view, std::uint64_t>> total_counts() {
  Ledger& ledger = Ledger::get();
  const std::scoped_lock lock(ledger.mutex);
  std::vector<std::pair<std::string_view, std::uint64_t>> named;
  named.reserve(kCountNames.size());
  for (const auto& [name, count] : kCountNames) named.emplace_back(name, ledger.totals.*count);
  return named;
}

}  // namespace lanewise::devices::sim
