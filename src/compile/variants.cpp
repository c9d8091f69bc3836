#include "compile/variants.h"

#include <bit>
#include <numeric>

namespace lanewise::compile {
namespace {

/// The next variant claims nothing, and so serves every launch.
constexpr std::size_t kMostVariantsWithClaims = 6;
/// Operations in a launch that would gain from more claims than any variant has.
constexpr double kWorthCompiling = 1e6;
/// A scalar that keeps changing must not use up the variants.
constexpr std::size_t kMostVariantsWithGuesses = 3;
constexpr double kWorthGuessing = 1e5;
constexpr double kWorthCompilingForGuess = 5e7;

int count_claims(const Claims& claims) {
  int count = 0;
  for (const std::uint64_t word : claims) count += std::popcount(word);
  return count;
}

/// The variant with the most claims, of those that make no others.
const Claims* find_allowed(std::span<const Claims> existing, const Claims& proved) {
  const auto is_within = [](std::uint64_t claimed, std::uint64_t shown) {
    return (claimed & ~shown) == 0;
  };
  const Claims* best = nullptr;
  for (const Claims& claims : existing) {
    if (!std::ranges::equal(claims, proved, is_within)) continue;
    if (best == nullptr || count_claims(claims) > count_claims(*best)) best = &claims;
  }
  return best;
}

/// Whether it has a claim that no variant makes.
bool proves_more(std::span<const Claims> existing, Claims proved) {
  for (const Claims& claims : existing) {
    for (std::size_t at = 0; at < proved.size(); ++at) proved[at] &= ~claims[at];
  }
  return count_claims(proved) != 0;
}

Claims without_guesses(const Proof& proof) {
  Claims claims = proof.claims;
  for (std::size_t at = 0; at < proof.guesses.size(); ++at) claims[at] &= ~proof.guesses[at];
  return claims;
}

}  // namespace

Claims claims_to_use(std::span<const Claims> existing, const Proof& proof) {
  const bool guesses =
      existing.size() < kMostVariantsWithGuesses && proof.operations >= kWorthGuessing;
  Claims claims = guesses ? proof.claims : without_guesses(proof);
  const bool has_room = existing.size() < kMostVariantsWithClaims;
  if (const Claims* allowed = find_allowed(existing, proof.claims)) {
    // Otherwise a first launch that proved little would slow every later one.
    const bool improves =
        has_room && proof.operations >= kWorthCompiling &&
        proves_more(existing,
                    proof.operations >= kWorthCompilingForGuess ? claims : without_guesses(proof));
    return improves ? claims : *allowed;
  }
  if (!has_room) {
    std::ranges::fill(claims, 0);
  } else if (!existing.empty()) {
    std::ranges::transform(claims, existing.back(), claims.begin(), std::bit_and());
  }
  return claims;
}

std::array<Claims, 2> claims_ahead_of_time(const Proof& example) {
  return {Claims(example.claims.size()), without_guesses(example)};
}

std::vector<int> words_that_proofs_read(const ir::Function& function) {
  const ir::ArgumentWords words(function);
  std::vector<int> positions(words.count());
  std::iota(positions.begin(), positions.end(), 0);
  for (std::size_t index = 0; index < function.parameters.size(); ++index) {
    const ir::Type type = function.parameters[index].value->type;
    if (type.is_buffer() || ir::is_float(type.scalar)) std::erase(positions, words.value(index));
  }
  return positions;
}

}  // namespace lanewise::compile
