// Notices writes to the memory that a gradient relies on. Its callers take turns.
//
// Memory is watched by address, so a launch reports a write the same way whatever object it was
// given, and pays one test while nothing is watched.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "runtime/tensor.h"

namespace lanewise::runtime {

struct Watch;

/// The state of an allocation at one moment. The allocation must outlive it.
class Stamp {
 public:
  /// It is always current, as is that of borrowed memory, which is copied and not watched.
  Stamp() = default;
  explicit Stamp(const Allocation& allocation);
  /// Of a result that has just been written. If the user has its address, or is given it later,
  /// the watch keeps a digest of its bytes. The device's queue must be idle.
  static Stamp of_result(const Allocation& allocation);

  /// Counts a change since the digest was taken as a write. It reads the whole allocation.
  void look_for_writes() const;
  /// Whether no part of the allocation has been written since.
  bool is_current() const;

 private:
  friend class SavedTensor;
  std::shared_ptr<Watch> watch_;
  std::uint64_t version_ = 0;
  std::shared_ptr<const void> result_token_;
};

/// Elements that a backward pass will read. They are copied if another library can write them, and
/// otherwise only at the moment when it first can. The device's queue must be idle.
class SavedTensor {
 public:
  explicit SavedTensor(const Tensor& tensor);
  /// A copy, made at once.
  SavedTensor(Device& device, const View& elements);
  SavedTensor(const SavedTensor&) = delete;
  SavedTensor& operator=(const SavedTensor&) = delete;
  ~SavedTensor();

  bool is_current() const { return stamp_.is_current(); }
  const Tensor& tensor() const { return copy_ ? *copy_ : original_; }
  void keep_copy();

 private:
  Tensor original_;
  std::optional<Tensor> copy_;
  Stamp stamp_;
};

bool is_watching();
void note_write(const View& view);
/// Before another library is first given the allocation's address.
void note_exposure(const Allocation& allocation);
/// Before the user first is.
void note_handing_out(const Allocation& allocation);

}  // namespace lanewise::runtime
