// The machine code of one kernel, which all definitions with equal IR share.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>

#include "compile/habits.h"
#include "devices/cpu/code_loader.h"
#include "runtime/executable.h"

namespace lanewise::cpu {

struct LoadedVariant {
  LoadedVariant(Claims claims, MachineCode code);

  Claims claims;
  MachineCode code;
  /// On one thread, for each of `Proof::operations`. A guess until a launch has been timed.
  std::atomic<double> seconds_per_operation;
};

/// Text that is equal for two kernels only if they compile to the same code and number their sites
/// alike. The kernel's name, its files and its line numbers play no part.
std::string code_key(const ir::Function& function, const ir::Specialization& specialization,
                     const Target& target);

/// Any thread may call any member.
class Variants {
 public:
  Variants(std::string key, const ir::Function& function, const ir::Specialization& specialization,
           const Target& target);

  const std::string& key() const { return key_; }
  const Target& target() const { return target_; }
  /// Its locations are those of the first definition, so they must not reach the user.
  const PreparedKernel& prepared() const { return prepared_; }
  const Habits& habits() const { return habits_; }

  /// Fills in all but the length. The variant is a `LoadedVariant`.
  runtime::Choice choose(runtime::Words words, CodeLoader loader);

 private:
  /// A lock for which nobody waits, at half the cost of a mutex. A launch can do without a memo.
  class Turn {
   public:
    bool try_lock() { return !is_taken_.test_and_set(std::memory_order_acquire); }
    void unlock() { is_taken_.clear(std::memory_order_release); }

   private:
    std::atomic_flag is_taken_;
  };

  struct Memo {
    std::vector<std::int64_t> words;  ///< Those at `proof_words_`.
    runtime::Choice choice;
  };

  std::optional<runtime::Choice> recall(runtime::Words words);
  void remember(runtime::Words words, const runtime::Choice& choice);
  LoadedVariant& variant_for(const Proof& proof, CodeLoader loader);
  /// Whether it has a claim that no variant makes.
  bool is_new(Claims proved) const;
  /// The variant with the most claims, of those that make no others.
  LoadedVariant* find_allowed(const Claims& proved);

  std::string key_;
  Target target_;
  PreparedKernel prepared_;
  Habits habits_;
  std::vector<int> proof_words_;

  std::mutex mutex_;
  std::deque<LoadedVariant> loaded_;
  Turn memo_turn_;
  std::vector<Memo> memos_;
  std::size_t memos_made_ = 0;
};

}  // namespace lanewise::cpu
