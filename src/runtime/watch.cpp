#include "runtime/watch.h"

#include <map>
#include <unordered_set>

namespace lanewise::runtime {
namespace {

/// By the address just past their allocations, which never overlap.
std::map<std::uintptr_t, Watch*> watches;

}  // namespace

struct Watch : std::enable_shared_from_this<Watch> {
  explicit Watch(const Allocation& allocation)
      : first_byte(allocation.first_byte), end_byte(allocation.end_byte) {
    watches[end_byte] = this;
  }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { watches.erase(end_byte); }

  std::uintptr_t first_byte;
  std::uintptr_t end_byte;
  std::uint64_t version = 0;
  std::unordered_set<SavedTensor*> saved;
};

Stamp::Stamp(const Allocation& allocation) {
  if (allocation.is_borrowed || allocation.first_byte == allocation.end_byte) return;
  const auto known = watches.find(allocation.end_byte);
  watch_ = known != watches.end() ? known->second->shared_from_this()
                                  : std::make_shared<Watch>(allocation);
  version_ = watch_->version;
}

bool Stamp::is_current() const {
  return !watch_ || watch_->version == version_;
}

SavedTensor::SavedTensor(const Tensor& tensor)
    : original_(tensor.detached()), stamp_(*tensor.lineage().allocation) {
  if (tensor.lineage().allocation->is_exposed) {
    keep_copy();
  } else if (stamp_.watch_) {
    stamp_.watch_->saved.insert(this);
  }
}

SavedTensor::SavedTensor(Device& device, const View& elements)
    : original_(Tensor::copy_of(device, elements)) {}

SavedTensor::~SavedTensor() {
  if (stamp_.watch_) stamp_.watch_->saved.erase(this);
}

void SavedTensor::keep_copy() {
  if (!copy_ && is_current()) copy_ = Tensor::copy_of(original_.device(), original_.view());
}

bool is_watching() {
  return !watches.empty();
}

void note_write(const View& view) {
  if (watches.empty() || view.size == 0) return;
  const auto found = watches.upper_bound(view.first_byte);
  if (found != watches.end() && found->second->first_byte < view.end_byte) ++found->second->version;
}

void note_exposure(const Allocation& allocation) {
  const auto found = watches.find(allocation.end_byte);
  if (found == watches.end() || allocation.first_byte == allocation.end_byte) return;
  for (SavedTensor* saved : found->second->saved) saved->keep_copy();
}

}  // namespace lanewise::runtime
