// Which claims a kernel is compiled for, and which of its variants serves a launch. It is one
// policy for every device and for exports.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

#include "compile/proof.h"
#include "ir/signature.h"

namespace lanewise::compile {

/// The claims of the variant that should serve a launch: one of `existing`, or else one to compile.
Claims claims_to_use(std::span<const Claims> existing, const Proof& proof);

/// For code that must run without the compiler: the variant that serves every launch, and the one
/// for launches that prove all that the example does.
std::array<Claims, 2> claims_ahead_of_time(const Proof& example);

/// The positions of all words but addresses and floats.
std::vector<int> words_that_proofs_read(const ir::Function& function);

/// The variants of one prepared kernel, as a device's `Code`. Any thread may call `choose`.
template <typename Code>
class VariantSet {
 public:
  struct Selection {
    Code* code = nullptr;  ///< It lives as long as the set.
    double operations = 0;
    double flops = 0;
    double bytes = 0;
  };

  explicit VariantSet(const ir::Function& prepared)
      : proof_words_(words_that_proofs_read(prepared)) {}

  /// `load` makes the code for some claims, and no lock is held meanwhile. The grid is not empty,
  /// since what an empty one proves says nothing of the launches that would inherit its variant.
  template <typename Prepared, typename Load>
  Selection choose(const Prepared& prepared, std::span<const std::int64_t> words,
                   const Load& load) {
    Selection selection;
    if (recall(words, selection)) return selection;
    ensure(std::ssize(words) == prepared.words().count(), "a launch has the wrong number of words");
    const Proof proof = prepared.prove(words);
    selection = {&code_for(proof, load), std::min(proof.operations, kMostOperations), proof.flops,
                 proof.bytes};
    remember(words, selection);
    return selection;
  }

 private:
  /// Keeps arithmetic on the estimate finite.
  static constexpr double kMostOperations = 1e30;
  /// A model launches one kernel on several shapes in turn.
  static constexpr std::size_t kMemos = 8;

  /// A lock for which nobody waits, at half the cost of a mutex. A launch can do without a memo.
  class TryLock {
   public:
    bool try_lock() { return !is_taken_.test_and_set(std::memory_order_acquire); }
    void unlock() { is_taken_.clear(std::memory_order_release); }

   private:
    std::atomic_flag is_taken_;
  };

  struct Memo {
    std::vector<std::int64_t> words;  ///< Those at `proof_words_`.
    Selection selection;
  };

  bool recall(std::span<const std::int64_t> words, Selection& selection) {
    const auto word_at = [words](int position) { return words[position]; };
    const std::unique_lock lock(memo_lock_, std::try_to_lock);
    if (!lock) return false;
    for (const Memo& memo : memos_) {
      if (!std::ranges::equal(memo.words, proof_words_, {}, {}, word_at)) continue;
      selection = memo.selection;
      return true;
    }
    return false;
  }

  void remember(std::span<const std::int64_t> words, const Selection& selection) {
    const std::unique_lock lock(memo_lock_, std::try_to_lock);
    if (!lock) return;
    if (memos_.size() < kMemos) memos_.push_back({std::vector<std::int64_t>(proof_words_.size())});
    Memo& memo = memos_[memos_made_++ % kMemos];
    std::ranges::transform(proof_words_, memo.words.begin(), [words](int at) { return words[at]; });
    memo.selection = selection;
  }

  template <typename Load>
  Code& code_for(const Proof& proof, const Load& load) {
    Claims claims;
    {
      const std::lock_guard lock(mutex_);
      claims = claims_to_use(claims_, proof);
      if (Code* known = find(claims)) return *known;
    }
    Code made = load(claims);
    const std::lock_guard lock(mutex_);
    // Another thread may have loaded it meanwhile.
    if (Code* known = find(claims)) return *known;
    claims_.reserve(claims_.size() + 1);
    codes_.push_back(std::move(made));
    claims_.push_back(std::move(claims));
    return codes_.back();
  }

  Code* find(const Claims& claims) {
    const auto found = std::ranges::find(claims_, claims);
    return found != claims_.end() ? &codes_[found - claims_.begin()] : nullptr;
  }

  std::vector<int> proof_words_;

  std::mutex mutex_;
  std::vector<Claims> claims_;  ///< One for each of `codes_`.
  std::deque<Code> codes_;
  TryLock memo_lock_;
  std::vector<Memo> memos_;
  std::size_t memos_made_ = 0;
};

}  // namespace lanewise::compile
