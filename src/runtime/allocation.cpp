#include "runtime/allocation.h"

#include <bit>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>

#include "runtime/remote.h"
#include "support/scopes.h"

namespace lanewise::runtime {
namespace {

/// By the address just past their allocations, which never overlap.
std::map<std::uintptr_t, Watch*> watches;

std::size_t digest_of(std::uintptr_t first_byte, std::uintptr_t end_byte) {
  const std::hash<std::string_view> hash;
  const std::size_t size = end_byte - first_byte;
  const auto* address = std::bit_cast<const std::byte*>(first_byte);
  if (!is_remote(address)) return hash({std::bit_cast<const char*>(first_byte), size});
  std::string copy(size, '\0');
  RemoteDevice::at(address).read(std::as_writable_bytes(std::span(copy)), address);
  return hash(copy);
}

}  // namespace

struct Watch : std::enable_shared_from_this<Watch>, Immovable {
  explicit Watch(const Allocation& allocation)
      : first_byte(allocation.first_byte), end_byte(allocation.end_byte) {
    watches[end_byte] = this;
  }
  ~Watch() { watches.erase(end_byte); }

  void take_digest() {
    const std::size_t now = digest_of(first_byte, end_byte);
    if (digest && digest_version == version && *digest != now) ++version;
    digest = now;
    digest_version = version;
  }

  std::uintptr_t first_byte;
  std::uintptr_t end_byte;
  std::uint64_t version = 0;
  std::optional<std::size_t> digest;
  std::uint64_t digest_version = 0;
  std::weak_ptr<const void> result_token;  ///< It lives while the stamp of some result does.
  std::unordered_set<ExposureListener*> listeners;
};

Stamp::Stamp(const Allocation& allocation) {
  if (allocation.is_borrowed || allocation.first_byte == allocation.end_byte) return;
  const auto known = watches.find(allocation.end_byte);
  watch_ = known != watches.end() ? known->second->shared_from_this()
                                  : std::make_shared<Watch>(allocation);
  version_ = watch_->version;
}

Stamp Stamp::of_result(const Allocation& allocation) {
  Stamp stamp(allocation);
  if (!stamp.watch_) return stamp;
  Watch& watch = *stamp.watch_;
  if (allocation.is_handed_out) watch.take_digest();
  stamp.version_ = watch.version;
  stamp.result_token_ = watch.result_token.lock();
  if (!stamp.result_token_) watch.result_token = stamp.result_token_ = std::make_shared<bool>();
  return stamp;
}

void Stamp::look_for_writes() const {
  if (watch_ && watch_->digest && is_current()) watch_->take_digest();
}

bool Stamp::is_current() const {
  return !watch_ || watch_->version == version_;
}

void Stamp::add_listener(ExposureListener& listener) const {
  if (watch_) watch_->listeners.insert(&listener);
}

void Stamp::remove_listener(ExposureListener& listener) const {
  if (watch_) watch_->listeners.erase(&listener);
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
  for (ExposureListener* listener : found->second->listeners) listener->before_exposure();
}

void note_handing_out(const Allocation& allocation) {
  const auto found = watches.find(allocation.end_byte);
  if (found == watches.end() || allocation.is_borrowed ||
      allocation.first_byte == allocation.end_byte)
    return;
  if (!found->second->result_token.expired()) found->second->take_digest();
}

}  // namespace lanewise::runtime
