#include "emit/c_family/names.h"

#include <algorithm>

#include "support/text.h"

namespace lanewise::emit::c_family {
namespace {

constexpr std::size_t kLongestName = 48;
constexpr std::size_t kLongestComment = 88;

/// Keywords, types and lower-case macros of any of the languages, and what a kernel's body calls.
/// Digits at the end of a name are ignored, which covers vector types such as `float4`.
constexpr std::string_view kReserved =
    " alignas alignof and asm auto barrier bfloat bitand bitor blockDim blockIdx bool break case"
    " catch ceil ceilf char class coherent compl complex concept const constant consteval constexpr"
    " constinit continue copysign copysignf cos cosf cosh coshf decltype default defined delete"
    " device dim do double else enum erf erff errno exp expf explicit export extern fabs fabsf "
    "false"
    " float floor floorf fma fmaf fmod fmodf for fragment friend generic global goto gridDim half "
    "if"
    " imaginary inline int kernel linux local log logf long metal mutable namespace new noexcept "
    "not"
    " nullptr operator or pipe precise private protected public quad register requires restrict"
    " return rint rintf rsqrt rsqrtf short signed sin sinf sinh sinhf sizeof sqrt sqrtf static"
    " stderr stdin stdout struct switch tanh tanhf atan atanf template this thread threadIdx"
    " threadgroup throw true trunc truncf try typedef typeid typename typeof uchar uint ulong"
    " uniform union unix unsigned ushort using vertex virtual void volatile warpSize while xor"
    " exp2f log2f log10f atan2f i386 I Status Words exchange scratch status words ";

/// The same for names with an underscore, by how they begin.
constexpr std::string_view kReservedStarts =
    " and as atomic cl cles co const dynamic get lw math mem memory not object or ray read "
    "reinterpret "
    "sa"
    " sched si sigev simd simdgroup st static thread threadgroup vec write xor ";

bool is_upper(char letter) {
  return letter >= 'A' && letter <= 'Z';
}
bool is_listed(std::string_view list, std::string_view word) {
  return list.find(concat(' ', word, ' ')) != std::string_view::npos;
}

bool may_be_taken(std::string_view name) {
  const std::size_t underscore = name.find('_');
  const std::string_view start = name.substr(0, underscore);
  const bool is_capitals = std::ranges::none_of(start, is_lower);
  // Headers define more macros than any list could hold, but nearly all are in capitals.
  if (is_capitals &&
      (start.size() > 2 ||
       (underscore != name.npos && (start.size() > 1 || start == "M" || start == "L" ||
                                    start == "P" || std::ranges::none_of(name, is_lower))))) {
    return true;
  }
  if (name.starts_with("cuda") || name.starts_with("hip") || name.ends_with("_t")) return true;
  if (underscore != name.npos) return is_listed(kReservedStarts, start);
  const std::string_view stem = name.substr(0, name.find_first_of("0123456789"));
  return is_listed(kReserved, name) || is_listed(kReserved, stem);
}

/// Letters, digits, and single underscores between them.
std::string identifier_like(std::string_view wish) {
  std::string name;
  for (const char letter : wish.substr(0, kLongestName)) {
    if (is_upper(letter) || is_lower(letter) || is_digit(letter)) {
      name += letter;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return name.empty() || is_digit(name[0]) || name.starts_with("lw_") ? "v" + name : name;
}

}  // namespace

std::string Names::claim(std::string_view wish) {
  const std::string base = identifier_like(wish);
  while (true) {
    const int repeat = ++repeats_[base];
    std::string name = repeat == 1 ? base : concat(base, '_', repeat);
    if (may_be_taken(name)) name += '_';
    if (taken_.insert(name).second) return name;
  }
}

std::string Names::temporary() {
  while (true) {
    std::string name = concat('t', ++temporaries_);
    if (taken_.insert(name).second) return name;
  }
}

std::string comment_text(std::string_view text) {
  std::string safe;
  for (const char letter : text.substr(0, kLongestComment)) {
    const bool is_plain = letter >= ' ' && letter <= '~' && letter != '\\';
    // Two question marks begin a trigraph, which may stand for a backslash.
    if (letter == '?' && safe.ends_with('?')) safe += ' ';
    safe += is_plain ? letter : '_';
  }
  return text.size() > kLongestComment ? safe + "..." : safe;
}

}  // namespace lanewise::emit::c_family
