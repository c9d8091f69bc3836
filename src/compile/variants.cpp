#include "compile/variants.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <numeric>
#include <utility>

#include "ir/printer.h"
#include "support/text.h"

namespace lanewise::cpu {
namespace {

/// Vector code does about 16 scalar operations in each cycle of a 3 GHz core.
constexpr double kFirstGuess = 1 / (16 * 3e9);
/// Keeps arithmetic on the estimate finite.
constexpr double kMostOperations = 1e30;
/// The next variant claims nothing, and so serves every launch.
constexpr std::size_t kMostVariantsWithClaims = 6;
/// Operations in a launch that would gain from more claims than any variant has.
constexpr double kWorthCompiling = 1e6;
/// A model launches one kernel on several shapes in turn.
constexpr std::size_t kMemos = 8;

int count_claims(const Claims& claims) {
  int count = 0;
  for (const std::uint64_t word : claims) count += std::popcount(word);
  return count;
}

/// All but addresses and floats.
std::vector<int> words_that_proofs_read(const PreparedKernel& prepared) {
  std::vector<int> positions(prepared.words().count());
  std::iota(positions.begin(), positions.end(), 0);
  const std::vector<ir::Parameter>& parameters = prepared.function().parameters;
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    const ir::Type type = parameters[index].value->type;
    if (type.is_buffer() || ir::is_float(type.scalar)) {
      std::erase(positions, prepared.words().value(index));
    }
  }
  return positions;
}

/// Which ops share a line or a whole location, which is all that passes can make of locations.
void append_location_pattern(std::string& key, const ir::Function& function) {
  std::map<std::array<int, 2>, std::size_t> lines;
  std::map<std::array<int, 4>, std::size_t> spans;
  ir::walk(*function.body, [&](const ir::Op& op) {
    const auto [file, line, column, end_column] = op.location;
    const auto line_entry = lines.try_emplace({file, line}, lines.size()).first;
    const auto span_entry = spans.try_emplace({file, line, column, end_column}, spans.size()).first;
    key += concat(line_entry->second, ':', span_entry->second, ' ');
  });
}

}  // namespace

LoadedVariant::LoadedVariant(Claims claims, MachineCode code)
    : claims(std::move(claims)), code(std::move(code)), seconds_per_operation(kFirstGuess) {}

std::string code_key(const ir::Function& function, const ir::Specialization& specialization,
                     const Target& target) {
  std::string key = ir::print(function, ir::Locations::Omit);
  // The parameters start at the parenthesis after the name, which has as many as the name has.
  for (auto skipped = std::ranges::count(function.name, '('); skipped >= 0; --skipped) {
    key.erase(0, key.find('(') + 1);
  }
  append_location_pattern(key, function);
  key += concat("\ntarget ", target.name, "\nthreads");
  for (const int extent : specialization.threads) key += concat(' ', extent);
  for (const ir::Layout& layout : specialization.layouts) {
    key += concat("\nlayout ", int{layout.strided}, ' ', layout.rank, ' ',
                  layout.overlaps.value_or(-1), ' ', int{layout.overlap_shifted});
  }
  return key;
}

Variants::Variants(std::string key, const ir::Function& function,
                   const ir::Specialization& specialization, const Target& target)
    : key_(std::move(key)),
      target_(target),
      prepared_(function, specialization, target),
      habits_(habits_of(function)),
      proof_words_(words_that_proofs_read(prepared_)) {}

runtime::Choice Variants::choose(runtime::Words words, CodeLoader loader) {
  if (const auto known = recall(words)) return *known;
  ensure(std::ssize(words) == prepared_.words().count(), "a launch has the wrong number of words");
  const Proof proof = prepared_.prove(words);
  const runtime::Choice choice{.variant = &variant_for(proof, loader),
                               .operations = std::min(proof.operations, kMostOperations),
                               .flops = proof.flops,
                               .bytes = proof.bytes};
  remember(words, choice);
  return choice;
}

std::optional<runtime::Choice> Variants::recall(runtime::Words words) {
  const auto word_at = [words](int position) { return words[position]; };
  const std::unique_lock lock(memo_turn_, std::try_to_lock);
  if (!lock) return std::nullopt;
  for (const Memo& memo : memos_) {
    if (std::ranges::equal(memo.words, proof_words_, {}, {}, word_at)) return memo.choice;
  }
  return std::nullopt;
}

void Variants::remember(runtime::Words words, const runtime::Choice& choice) {
  const std::unique_lock lock(memo_turn_, std::try_to_lock);
  if (!lock) return;
  if (memos_.size() < kMemos) memos_.push_back({std::vector<std::int64_t>(proof_words_.size())});
  Memo& memo = memos_[memos_made_++ % kMemos];
  std::ranges::transform(proof_words_, memo.words.begin(), [words](int at) { return words[at]; });
  memo.choice = choice;
}

LoadedVariant& Variants::variant_for(const Proof& proof, CodeLoader loader) {
  Claims claims = proof.claims;
  {
    const std::lock_guard lock(mutex_);
    const bool has_room = loaded_.size() < kMostVariantsWithClaims;
    if (LoadedVariant* allowed = find_allowed(claims)) {
      // Otherwise a first launch that proved little would slow every later one.
      const bool improves = has_room && proof.operations >= kWorthCompiling && is_new(claims);
      if (!improves) return *allowed;
    } else if (!has_room) {
      std::ranges::fill(claims, 0);
    } else if (!loaded_.empty()) {
      std::ranges::transform(claims, loaded_.back().claims, claims.begin(), std::bit_and());
    }
  }
  std::string key = key_ + "\nclaims";
  for (const std::uint64_t word : claims) key += concat(' ', word);
  MachineCode code = loader(key, target_, [&] { return prepared_.lower(claims); });

  const std::lock_guard lock(mutex_);
  // Another thread may have loaded it meanwhile.
  const auto same = std::ranges::find(loaded_, claims, &LoadedVariant::claims);
  return same != loaded_.end() ? *same : loaded_.emplace_back(std::move(claims), std::move(code));
}

bool Variants::is_new(Claims proved) const {
  for (const LoadedVariant& variant : loaded_) {
    for (std::size_t at = 0; at < proved.size(); ++at) proved[at] &= ~variant.claims[at];
  }
  return count_claims(proved) != 0;
}

LoadedVariant* Variants::find_allowed(const Claims& proved) {
  const auto is_within = [](std::uint64_t claimed, std::uint64_t shown) {
    return (claimed & ~shown) == 0;
  };
  LoadedVariant* best = nullptr;
  for (LoadedVariant& variant : loaded_) {
    if (!std::ranges::equal(variant.claims, proved, is_within)) continue;
    if (best == nullptr || count_claims(variant.claims) > count_claims(best->claims))
      best = &variant;
  }
  return best;
}

}  // namespace lanewise::cpu
