#include "runtime/tuning.h"

#include <bit>
#include <numeric>

#include "runtime/profile.h"
#include "runtime/running.h"
#include "runtime/thread_count.h"

namespace lanewise::runtime {

TuningKey::TuningKey(Device& device) {
  constexpr std::size_t kUsualNumbers = 32;
  numbers.reserve(kUsualNumbers);
  add(std::bit_cast<std::intptr_t>(&device));
  add(device.configuration());
  add(thread_count());
}

void TuningKey::add_shape(const View& view) {
  add(view.rank);
  for (const std::int64_t extent : view.extents()) add(extent);
}

std::size_t TuningKey::hash() const {
  return std::accumulate(numbers.begin(), numbers.end(), std::size_t{0}, mix_hash);
}

Trial::Trial(const Command& command)
    : queue_(command.device->queue()),
      pins_(pin_all(command.foreign_tensors)),
      copies_(command.launch, command.specialization) {}

double Trial::run() const {
  synchronize(queue_);
  {
    const Unlocked unlocked;
    copies_.reset();
  }
  const SaveAndRestore paused(Profile::is_paused, true);
  return run_now(copies_.batch());
}

}  // namespace lanewise::runtime
