#include "compile/cpu_variants.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/printer.h"
#include "support/text.h"

namespace lanewise::compile {
namespace {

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

std::string code_key(const ir::Function& function, const ir::Specialization& specialization,
                     const Target& target) {
  std::string key = ir::print(function, ir::Locations::Omit);
  // The parameters start at the parenthesis after the name, which has as many as the name has.
  for (auto skipped = std::ranges::count(function.name, '('); skipped >= 0; --skipped) {
    key.erase(0, key.find('(') + 1);
  }
  append_location_pattern(key, function);
  key += concat("\ntarget ", target.full_name(), "\nthreads");
  for (const int extent : specialization.threads) key += concat(' ', extent);
  for (const ir::Layout& layout : specialization.layouts) {
    key += concat("\nlayout ", int{layout.strided}, ' ', layout.rank, ' ',
                  layout.overlaps.value_or(-1), ' ', int{layout.overlap_shifted});
  }
  return key;
}

CpuVariants::CpuVariants(std::string key, const ir::Function& function,
                         const ir::Specialization& specialization, const Target& target,
                         CodeLoader loader)
    : key_(std::move(key)),
      target_(target),
      loader_(loader),
      prepared_(function, specialization, target),
      traits_(traits_of(function)) {}

CpuVariants::Selection CpuVariants::choose(std::span<const std::int64_t> words) {
  return variants_.choose(prepared_, words, [this](const Claims& claims) {
    std::string key = key_ + "\nclaims";
    for (const std::uint64_t word : claims) key += concat(' ', word);
    return LoadedCpuVariant{claims, loader_(key, target_, [&] { return prepared_.lower(claims); })};
  });
}

}  // namespace lanewise::compile
