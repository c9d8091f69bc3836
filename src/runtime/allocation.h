// Notices writes to the memory that a gradient relies on. Its callers take turns.
//
// Memory is watched by address, so a launch reports a write the same way whatever object it was
// given, and pays one test while nothing is watched.
#pragma once

#include <cstdint>
#include <memory>

#include "runtime/view.h"

namespace lanewise::runtime {

/// The memory that a tensor shares with its views and its detached forms.
struct Allocation {
  std::uintptr_t first_byte;
  std::uintptr_t end_byte;
  bool is_borrowed;
  bool is_exposed;             ///< Whether another library has ever been able to write it.
  bool is_handed_out = false;  ///< Whether the user has been given its address.
};

/// Is told before another library is first able to write an allocation.
class ExposureListener {
 public:
  virtual void before_exposure() = 0;

 protected:
  ~ExposureListener() = default;
};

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

  void add_listener(ExposureListener& listener) const;
  void remove_listener(ExposureListener& listener) const;

 private:
  std::shared_ptr<Watch> watch_;
  std::uint64_t version_ = 0;
  std::shared_ptr<const void> result_token_;
};

bool is_watching();
void note_write(const View& view);
/// Before another library is first given the allocation's address.
void note_exposure(const Allocation& allocation);
/// Before the user first is.
void note_handing_out(const Allocation& allocation);

}  // namespace lanewise::runtime
