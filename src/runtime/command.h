// A launch that is bound now and run later, with all that it takes for granted.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/tensor.h"

namespace lanewise::runtime {

/// Keeps memory where it is. It may be dropped on any thread.
using Pin = std::shared_ptr<const void>;
using Pins = std::vector<Pin>;

/// A condition on the embedder's state, under which some code was compiled.
struct Guard {
  virtual ~Guard() = default;
  virtual bool holds() = 0;
};

/// A tensor of a library that may move its memory, and that has gradients of its own. Its members
/// may run the embedder's code.
struct ForeignTensor {
  /// `Shared` is a Tensor that shares the memory of a leaf.
  enum class Gradient : std::uint8_t { None, Shared, Own };

  virtual ~ForeignTensor() = default;
  /// Whether it still has the elements of `view`.
  virtual bool is_in_place() const = 0;
  /// Throws a Launch error if it does not.
  virtual Pin pin() const = 0;
  virtual void note_write() const = 0;
  /// `None` also while its library records nothing.
  virtual Gradient gradient() const = 0;
  /// Whether it is a leaf, or a view of one.
  virtual bool is_leaf() const = 0;
  /// Makes its library refuse a backward pass through what the kernel has written to it.
  virtual void make_opaque(std::span<const ForeignTensor* const> sources,
                           const std::string& kernel) const = 0;

  const void* identity = nullptr;
  View view;
  bool is_written = false;
};
using ForeignTensors = std::vector<std::shared_ptr<const ForeignTensor>>;

struct Command;

/// What a kernel's launch was made from.
struct Origin {
  virtual ~Origin() = default;
  /// With the arguments as they are now. `home` stands for the current device.
  virtual Command bind(Device& home) const = 0;
};

struct Command {
  const std::string& name() const { return launch.executable->function().name; }
  /// What the launch does to any byte that the view reaches.
  ir::ParameterUse use_of(const View& view) const;
  /// For a command that is only ever read: lets go of its arguments.
  void release_arguments();

  BoundLaunch launch;
  Device* device;
  ir::Specialization specialization;
  int configuration = 0;

  std::shared_ptr<const Origin> origin;  ///< Null for a stage of an array operation.
  std::shared_ptr<Guard> guard;          ///< It may be null.
  std::vector<const Tensor*> tensors;    ///< Those among the origin's arguments, which it holds.
  /// They are not pinned, so that a graph can follow them from one run to the next.
  ForeignTensors foreign_tensors;

  bool records_gradients = false;  ///< Whether it was bound outside `lw.no_grad`.
  /// Whether a graph has added an owner for each operand, to hold what replaces it.
  bool has_replacements = false;
};

Pins pin_all(const ForeignTensors& tensors);
void note_writes(const ForeignTensors& tensors);

}  // namespace lanewise::runtime
