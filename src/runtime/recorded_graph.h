// Launches that are bound once and run many times. Its callers hold the embedder's lock.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/command.h"
#include "runtime/queue.h"

namespace lanewise::runtime {

/// It is never changed, so code that lets other threads run may go on using one.
using SharedCommand = std::shared_ptr<const Command>;

class RecordedGraph {
 public:
  /// Gives a command's new form, or nothing if it stays as it is.
  using Revision = std::function<std::optional<Command>(const Command&, std::size_t position)>;

  const std::vector<SharedCommand>& commands() const { return commands_; }
  /// Null for a graph with no commands.
  Queue* queue() const { return commands_.empty() ? nullptr : &commands_[0]->device->queue(); }
  void append(SharedCommand command);
  void clear();
  /// Changes every command that the revision asks to, or none if it throws.
  void revise(const Revision& revision);

  /// Binds a launch again wherever a guard fails, or a device's settings or the storage of a
  /// foreign tensor have changed. Gives the foreign tensors, each once.
  std::shared_ptr<const ForeignTensors> refresh();
  /// The launches, after `refresh`. The caller must go on to run them, or to queue them.
  std::shared_ptr<const Batch> batch(std::int64_t repeats, bool is_queued);

 private:
  /// Each thing that some command relies on, once.
  struct Assumptions {
    struct Code {
      std::shared_ptr<Guard> guard;
      Device* device;
      int configuration;
      bool is_of_kernel;
    };
    std::vector<Code> code;
    ForeignTensors foreign_tensors;
  };

  using Revised = std::vector<std::pair<std::size_t, SharedCommand>>;
  Revised work_out(const Revision& revision);
  const std::shared_ptr<const Assumptions>& assumptions() {
    if (!assumptions_) find_assumptions();
    return assumptions_;
  }
  void find_assumptions();

  std::vector<SharedCommand> commands_;
  std::uint64_t changes_ = 0;
  // Both follow from the commands, and are null until they are needed.
  std::shared_ptr<Batch> batch_;
  std::shared_ptr<const Assumptions> assumptions_;
};

/// Throws a Launch error that names the command's kernel.
[[noreturn]] void refuse_command(const Command& command, const std::string& cause,
                                 const std::string& mend = {});

}  // namespace lanewise::runtime
