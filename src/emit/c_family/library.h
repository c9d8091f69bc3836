// Speaks one dialect, and collects the helper functions that were used.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "emit/c_family/dialects/dialect.h"
#include "emit/c_family/expression.h"
#include "emit/c_family/math_calls.h"

namespace lanewise::emit::c_family {

enum class Space : std::uint8_t { Global, Shared };

/// What a helper or spelling is wanted for.
struct Use {
  /// `$T` and its mnemonic `$t`; `$N` its bits; `$least` and `$greatest`; `$U` the unsigned type of
  /// its size, and `$A` that of at least 32 bits.
  ir::Scalar type = ir::Scalar::Int32;
  ir::Scalar from = ir::Scalar::Int32;  ///< `$F` and `$f`
  std::string_view op;                  ///< `$op`
  Space space = Space::Global;          ///< `$space`, and its qualifier `$in`
  int index = 0;                        ///< `$index`, or as an axis `$axis` and `$axisNumber`
};

class HelperLibrary {
 public:
  /// `threads` and `exchange_word` are for the collectives: `$threads`, `$groups` and `$W`.
  HelperLibrary(const GpuTarget& target, const MathFunctions& math, int threads,
                ir::Scalar exchange_word);

  const GpuTarget& target() const { return target_; }
  const dialects::Dialect& dialect() const { return dialect_; }
  const MathFunctions& math() const { return math_; }

  /// Replaces each `$word` and `@word`. See dialect.h.
  std::string expand(std::string_view text, const Use& use = {});
  bool spells(std::string_view word) const;
  std::string type_name(ir::Scalar type);
  /// The name of a helper, which is now defined.
  std::string helper(std::string_view word, const Use& use);

  bool is_defined(const std::string& name) const { return names_.contains(name); }
  void define(const std::string& name, const std::string& text);
  /// Each comes after those that it calls.
  const std::string& definitions() const { return definitions_; }

  bool uses_doubles() const { return uses_doubles_; }

 private:
  std::string spell(std::string_view word, const Use& use);
  std::string expand_call(std::string_view& rest, const Use& use);

  const GpuTarget& target_;
  const dialects::Dialect& dialect_;
  const MathFunctions& math_;
  int threads_;
  ir::Scalar exchange_word_;
  std::set<std::string> names_;
  std::string definitions_;
  std::string current_name_;
  bool uses_doubles_ = false;
};

Expression literal(HelperLibrary& library, ir::Scalar type, std::uint64_t bits);
/// C's own cast, unless the expression has that type already.
Expression c_cast(HelperLibrary& library, const Expression& operand, ir::Scalar type);

}  // namespace lanewise::emit::c_family
