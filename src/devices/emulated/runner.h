// One emulated core that stays up between launches: its memory, its code, and calls of that code.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "devices/emulated/process.h"
#include "rt/task.h"
#include "runtime/executable.h"
#include "support/scopes.h"

namespace lanewise::devices::emulated {

/// The same bytes, as each side addresses them.
struct Shared {
  std::byte* host = nullptr;
  std::int64_t guest = 0;
  std::size_t bytes = 0;
};

/// Its callers take turns. Once a member has thrown, the runner is of no further use.
class Runner : Immovable {
 public:
  using Image = std::shared_ptr<const std::string>;
  using Reporter = std::function<void(const RtTask& task)>;

  Runner(const Processor& processor, const std::string& program);
  ~Runner();

  /// Memory until `release`. It ends where a guard page begins, so a stray access is a fault.
  /// Throws `std::bad_alloc`.
  Shared borrow(std::size_t bytes);
  void release();

  /// Runs the task's box, and fills in its site and details. `words` hold the guest's addresses.
  RtStatus run(const Image& image, runtime::Words words, std::size_t scratch_bytes, RtTask& task,
               const Reporter& report, runtime::StopFlag& stop);

 private:
  /// A range of the file, mapped on both sides.
  struct Block {
    Shared memory;
    std::int64_t offset = 0;
  };
  struct Code {
    std::int64_t address = 0;
    std::size_t bytes = 0;
  };

  Reply await_brief_reply();
  std::int64_t system_call(SystemCall number, const std::array<std::int64_t, 6>& arguments);
  std::int64_t map_in_guest(const std::array<std::int64_t, 6>& arguments);
  Block map(std::size_t bytes);
  void unmap(Block& block);
  /// Gives the guest's address of the entry.
  std::int64_t load(const Image& image);

  Process process_;
  std::int64_t report_address_ = 0;
  std::int64_t file_bytes_ = 0;
  std::vector<Block> blocks_;
  std::size_t borrowed_ = 0;  ///< How many of the first blocks.
  std::map<std::weak_ptr<const std::string>, Code, std::owner_less<>> loaded_;
};

}  // namespace lanewise::devices::emulated
