// Which config a tuned kernel's launch takes, and the trials that decide it.
#pragma once

#include <memory>
#include <vector>

#include "runtime/bounded_cache.h"
#include "runtime/command.h"
#include "runtime/dry_run.h"

namespace lanewise::runtime {

/// What calls for tuning anew: the device, its settings, and whatever the caller adds.
struct TuningKey {
  explicit TuningKey(Device& device);
  void add(std::int64_t number) { numbers.push_back(number); }
  void add_shape(const View& view);
  std::size_t hash() const;

  std::vector<std::int64_t> numbers;
};

struct Winner : Cached {
  std::vector<std::int64_t> key;
  int config = 0;
  /// Null if the choice is good for one launch alone.
  std::shared_ptr<Guard> guard;
};

class Tuner {
 public:
  /// Gives the config of the key's winner, if its guard holds and `matches` agrees about the parts
  /// of the key that are only hashes. Otherwise `ask()` gives a new winner.
  template <typename Matches, typename Ask>
  int choose(TuningKey key, const Matches& matches, const Ask& ask) {
    const auto is_it = [&](const Winner& each) { return each.key == key.numbers && matches(each); };
    std::shared_ptr<Winner> winner = winners.find(key.hash(), is_it);
    if (winner && winner->guard->holds()) {
      winners.touch(*winner);
    } else if (winner = ask(); winner->guard) {
      winner->hash = key.hash();
      winners.erase(winners.find(winner->hash, is_it));
      winner->key = std::move(key.numbers);
      winners.insert(winner);
    }
    return latest = winner->config;
  }

  BoundedCache<Winner, 4096> winners;
  int latest = -1;  ///< The config that was chosen last.
};

/// Runs a launch on copies of what it writes.
class Trial {
 public:
  explicit Trial(const Command& command);
  /// Gives the seconds that it took. No profile counts it.
  double run() const;
  bool is_empty() const { return is_empty_grid(copies_.batch()->launches[0].words); }

 private:
  Queue& queue_;
  Pins pins_;
  DryRun copies_;
};

}  // namespace lanewise::runtime
