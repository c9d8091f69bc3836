#include "runtime/build_id.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <cstring>
#include <span>

#include "support/text.h"

#ifdef __linux__
#include <link.h>
#endif

namespace lanewise::runtime {
namespace {

#ifdef __linux__
std::string find_in_notes(std::span<const unsigned char> notes) {
  const auto padded = [](std::size_t size) { return (size + 3) / 4 * 4; };
  for (ElfW(Nhdr) note{}; notes.size() >= sizeof note;) {
    std::memcpy(&note, notes.data(), sizeof note);
    const std::size_t start = sizeof note + padded(note.n_namesz);
    if (start + padded(note.n_descsz) > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID) {
      std::string text;
      for (const unsigned byte : notes.subspan(start, note.n_descsz)) text += concat(byte, '.');
      return text;
    }
    notes = notes.subspan(start + padded(note.n_descsz));
  }
  return {};
}

/// Reads the image in memory, which stays the same if an upgrade replaces the file.
std::string linker_hash(const void* image) {
  const auto* bytes = static_cast<const unsigned char*>(image);
  const auto* header = static_cast<const ElfW(Ehdr)*>(image);
  if (header->e_type != ET_DYN) return {};
  const auto* segments = reinterpret_cast<const ElfW(Phdr)*>(bytes + header->e_phoff);
  for (const auto& segment : std::span(segments, header->e_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    std::string found = find_in_notes({bytes + segment.p_vaddr, segment.p_memsz});
    if (!found.empty()) return found;
  }
  return {};
}
#else
std::string linker_hash(const void* /*image*/) {
  return {};
}
#endif

}  // namespace

std::string build_id() {
  Dl_info binary{};
  if (dladdr(reinterpret_cast<const void*>(&build_id), &binary) == 0) return {};
  if (std::string hash = linker_hash(binary.dli_fbase); !hash.empty()) return hash;
  struct stat status{};
  if (stat(binary.dli_fname, &status) != 0) return {};
  return concat(binary.dli_fname, ' ', status.st_ino, ' ', status.st_size, ' ', status.st_ctime);
}

}  // namespace lanewise::runtime
